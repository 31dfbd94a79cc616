from mad_store.db.handle import Handle
from mad_store.generators.recording import events as recording
from mad_store.schemas.events import Seat
from tests.debates import record, widest


def planned(run, turns, **tags):
    """The events of a solo run that has some of its four turns."""
    start = recording.start_run(run, "solo", [Seat(model="m")], 1, planned=4, task="sums")
    problems = recording.pose_problems(start, [recording.Problem(id=str(n), gold="1") for n in range(4)])
    taken = [recording.take_turn(start, problem, 0, 1, "Answer: 1") for problem in problems[:turns]]
    return [start, *problems, *recording.tag_run(run, tags)], taken


def test_rows_carry_the_shape_and_the_tags(mad, store):
    record(store, "b", {"p": [[1, 2], [1, 1]]}, tags={"arm": "debate"})
    record(store, "a", {"p": [[1]]}, protocol="solo")
    names = ("run", "protocol", "agents", "rounds", "problems", "turns", "status", "tags")
    assert [[row[name] for name in names] for row in mad("runs", "--format", "json").rows] == [
        ["a", "solo", 1, 1, 1, 1, "complete", {}],
        ["b", "debate", 2, 2, 1, 4, "complete", {"arm": "debate"}],
    ]
    assert [row["run"] for row in mad("runs", "arm=debate", "--format", "json").rows] == ["b"]


def test_unfinished_runs_show_their_progress(mad, store):
    starts, turns = planned("r", 3)
    with Handle(store.path).writer(starts, ["r"]) as writer:
        for turn in turns:
            writer.append(turn)
        writer.flush()
        assert "live 75%" in mad("runs").out
    out = mad("runs").out
    assert "partial 75%" in out
    assert "1 run · 3 turns · 1 partial · 1 turn to go" in out


def test_a_long_list_says_how_to_narrow_it_and_width_adds_columns(mad, store, monkeypatch):
    runs = [planned(f"a-rather-long-name-{n:02}", 4, arm="ab"[n % 2], draw=n) for n in range(40)]
    Handle(store.path).ingest(event for starts, turns in runs for event in (*starts, *turns))
    for width in (80, 160):
        monkeypatch.setenv("COLUMNS", str(width))
        out = mad("runs").out
        assert widest(out) <= width
        assert out.startswith("40 runs · 160 turns\n")
        assert "  arm = a, b\n  draw = 0, 1, 2, 3 and 36 more\n" in out
        assert sum(line.startswith("a-rather") and "complete" in line for line in out.splitlines()) == 40
        assert ("arm=b,draw=39" in out) == (width == 160)


def test_a_pipe_gets_no_extra_column_past_80(mad, store, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    record(store, "r", {"p": [[1]]}, models=["some-organisation/a-model-with-a-long-name"])
    out = mad("runs").out
    assert "sums" in out
    assert widest(out) <= 80

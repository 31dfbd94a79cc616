import pytest
from msgspec.structs import replace

from mad_store import MadError, Store
from mad_store.db.handle import Handle, fetch_all
from mad_store.generators.recording.events import Problem, pose_problems, start_run, tag_run, take_turn
from mad_store.log import manifest
from mad_store.schemas.events import RunAmended, Seat, TurnParsed
from tests.transcripts import expected, fill, recording, stored, write


def runs(store, *columns):
    return [
        tuple(row.values()) for row in fetch_all(store.scope().runs.select("run", *columns).order_by("run"))
    ]


def imported(name, answers, tags=None):
    run = start_run(name, "solo", [Seat()], 1, source="turns")
    problems = pose_problems(run, [Problem(id=str(place), gold="1") for place in range(len(answers))])
    turns = [take_turn(run, problem, 0, 1, answer) for problem, answer in zip(problems, answers, strict=True)]
    return [run, *problems, *turns, *tag_run(name, tags or {}), RunAmended(run=name, kind="finished")]


def reading(run, answer, parser="mine", problem="p", agents=1):
    return [
        TurnParsed(run=run, problem=problem, agent=agent, round=1, parser=parser, answer=answer)
        for agent in range(agents)
    ]


def test_tags_are_set_replaced_and_removed(store, mad):
    write(store, "a")
    write(store, "b")
    assert mad("tag", "*", "--tag", "pilot=yes", "--tag", "arm=it's").code == 0
    assert mad("tag", "b", "--remove", "pilot", "--format", "json").rows == [
        {"run": "b", "tags": {"arm": "it's"}}
    ]
    write(store, "a")  # Resuming repeats the first tags, which must not undo the later ones.
    assert runs(store, "tags") == [("a", {"arm": "it's", "pilot": "yes"}), ("b", {"arm": "it's"})]
    assert "UTF-8" in mad("tag", "a", "--tag", "k=\udcff").err
    assert "column" in mad("tag", "a", "--tag", "Model=x").err


def test_a_retraction_hides_a_run_everywhere_and_can_be_undone(store, mad):
    kept, withdrawn = write(store, "a"), write(store, "b", [7])
    assert mad("retract", "b", "--reason", "typo", "--format", "json").rows == [
        {"run": "b", "reason": "typo"}
    ]
    assert stored(store) == expected(kept)
    assert (store.problems.count().execute(), store.seats.count().execute()) == (3, 2)
    assert "retracted" in mad("tag", "b", "--tag", "k=v").err
    with pytest.raises(MadError, match="retracted"):
        write(store, "b")
    assert mad("retract", "arm=debate", "--undo", "--format", "json").rows == []
    assert stored(store) == expected(kept + withdrawn)


def test_an_import_lands_whole_or_not_at_all(store):
    def broken():
        yield from imported("a", "12")
        raise MadError("row 3")

    with pytest.raises(MadError, match="row 3"):
        Handle(store.path).ingest(broken())
    assert not store.path.exists()
    assert Handle(store.path).ingest(imported("a", "12")) == {"a": True}
    listed = manifest.load(store.path)
    assert Handle(store.path).ingest(imported("a", "12")) == {"a": False}
    for other in ("13", "1", "123"):
        with pytest.raises(MadError, match="Nothing was added"):
            Handle(store.path).ingest(imported("b", "1") + imported("a", other))
    assert manifest.load(store.path) == listed
    Handle(store.path).ingest(imported("a", "12", {"arm": "solo"}))
    assert runs(store, "tags", "turns") == [("a", {"arm": "solo"}, 2)]


def shard(path, index, ids="0123"):
    run = start_run("run", "solo", [Seat(model="m")], 1, planned=4)
    problems = pose_problems(run, [Problem(id=problem, gold="1") for problem in ids])
    with Handle(path).writer(
        [run, *problems, *tag_run("run", {"k": "v"})], ["run"], shard=(index, 2)
    ) as writer:
        for problem in problems[index::2]:
            writer.append(take_turn(run, problem, 0, 1, "1"))
    return path


def test_merge_unites_shards_and_is_harmless_to_repeat(store, tmp_path, mad):
    halves = [shard(tmp_path / str(index), index) for index in range(2)]
    assert runs(Store(halves[0]), "status") == [("run", "partial")]
    assert [row["turns_added"] for row in mad("merge", *halves, "--format", "json").rows] == [4]
    assert runs(store, "status", "problems", "turns", "tags") == [("run", "complete", 4, 4, {"k": "v"})]
    listed = manifest.load(store.path)
    store.merge(*halves, store.path)
    assert manifest.load(store.path) == listed


def test_merge_refuses_another_transcript_or_other_settings(store, tmp_path):
    keys = write(store, "run")
    Handle(store.path).ingest(imported("import", "12"))
    listed = manifest.load(store.path)
    others = [Store(tmp_path / name) for name in "xyz"]
    write(others[0], "fine")
    write(others[0], "run", text=lambda *_: "Answer: 9")
    start, *rest = imported("import", "12")
    Handle(others[1].path).ingest([replace(start, seed=1), *rest])
    Handle(others[2].path).ingest(imported("import", "123"))
    for other, cause in zip(others, ("completion differs", "seed", "only one"), strict=True):
        with pytest.raises(MadError, match=cause):
            store.merge(other.path)
    assert manifest.load(store.path) == listed
    assert stored(store).items() >= expected(keys).items()


def test_merge_takes_live_turns_and_does_not_call_them_complete(store, tmp_path):
    write(store, "run", [0])
    other = Store(tmp_path / "other")
    with recording(other, "run") as recorder:
        next(fill(recorder, "run", [1]))
        recorder.flush()
        store.merge(other.path)
        with pytest.raises(MadError, match="is writing"):
            other.merge(store.path)
    assert runs(store, "status", "turns") == [("run", "partial", 5)]


@pytest.mark.parametrize("command", [["verify"], ["compact"], ["retract"], ["tag", "a", "--tag", "k=v"]])
def test_a_missing_store_is_told_and_not_created(store, mad, command):
    result = mad(*command)
    assert (result.code, "no store" in result.err, store.path.exists()) == (2, True, False)


def test_merge_refuses_shards_of_different_task_files(store, tmp_path):
    halves = [shard(tmp_path / "0", 0), shard(tmp_path / "1", 1, ids="abcd")]
    with pytest.raises(MadError, match="only one"):
        store.merge(*halves)
    assert not store.path.exists()


def test_merge_refuses_one_question_under_two_ids(store, tmp_path):
    other = Store(tmp_path / "other")
    for side, problem in ((store, "1"), (other, "q1")):
        with recording(side, "run") as recorder:
            recorder.problem(problem, question="What is 1 + 2?", gold=3)
    with pytest.raises(MadError, match='same question as problem "1"'):
        store.merge(other.path)


def test_merge_tells_when_a_later_amendment_overrides_one(store, tmp_path, mad):
    other = Store(tmp_path / "other")
    for name in "abc":
        write(store, name)
    other.merge(store.path)
    other.tag("a", {"arm": "solo", "new": "yes"})
    other.retract("b")
    store.tag("c", {"arm": "mine"})
    notes = " ".join(mad("merge", other.path).err.split())
    assert 'tag "arm" of a.' in notes
    assert "retraction of b." in notes
    assert '"new"' not in notes
    assert runs(store, "tags") == [("a", {"arm": "solo", "new": "yes"}), ("c", {"arm": "mine"})]
    assert mad("merge", other.path).err == ""


def test_merge_carries_readings_to_a_run_and_its_ensemble(store, tmp_path):
    other = Store(tmp_path / "other")
    with store.record("run", models=["m"] * 3, protocol="sample") as recorder:
        recorder.problem("p", gold=7)
        for agent in range(3):
            recorder.turn("p", agent, 1, "Answer: 4")
    other.merge(store.path)
    store.assemble("run", name="pair", models=["m", "m"])
    Handle(other.path).amend(
        [*reading("run", "7", agents=3), RunAmended(run="run", kind="reparsed", value="mine")]
    )
    store.merge(other.path)
    other.merge(store.path)
    for side in (store, other):
        assert side.turns.answer.to_list() == ["7"] * 5
        assert side.verify().count().execute() == 0


@pytest.mark.parametrize(
    ("place", "change"),
    [(1, {"reference": "A life."}), (1, {"meta": {"level": "5"}}), (2, {"confidence": 0.5})],
)
def test_an_import_with_any_other_fact_is_not_called_the_same(store, place, change):
    events = imported("a", "1")
    events[1] = replace(events[1], meta={"level": "1"})
    Handle(store.path).ingest(events)
    events[place] = replace(events[place], **change)
    with pytest.raises(MadError, match=f"{next(iter(change))} differs"):
        Handle(store.path).ingest(events)


def test_an_import_is_compared_with_its_own_answers_and_not_with_later_readings(store):
    events = imported("a", "1")
    Handle(store.path).ingest([*events, *reading("a", "1", "source", "0")])
    Handle(store.path).amend(reading("a", "9", "mine", "0"))
    assert Handle(store.path).ingest([*events, *reading("a", "1", "source", "0")]) == {"a": False}
    with pytest.raises(MadError, match="answer differs"):
        Handle(store.path).ingest([*events, *reading("a", "2", "source", "0")])


def test_tagging_an_empty_list_of_runs_does_not_tag_them_all(store):
    write(store, "a")
    with pytest.raises(MadError, match="Name the runs"):
        store.tag([], {"arm": "solo"})
    assert runs(store, "tags") == [("a", {"arm": "debate"})]


@pytest.mark.parametrize(("reparsed", "answers"), [("p", ["4", "4"]), ("pq", ["7", "7"])])
def test_merge_keeps_a_reading_in_force_only_if_it_covers_every_turn(store, tmp_path, mad, reparsed, answers):
    for problem in "qp":
        side = Store(tmp_path / problem)
        with side.record("run", models=["m"], protocol="solo") as recorder:
            recorder.problem(problem, gold=7)
            recorder.turn(problem, 0, 1, "Answer: 4")
        if problem in reparsed:
            Handle(side.path).amend(
                [*reading("run", "7", problem=problem), RunAmended(run="run", kind="reparsed", value="mine")]
            )
    notes = mad("merge", tmp_path / "p", tmp_path / "q").err
    assert store.turns.answer.to_list() == answers
    assert ("Only some turns" in notes) == (reparsed == "p")
    assert runs(store, "status") == [("run", "complete")]
    assert mad("merge", tmp_path / "p", tmp_path / "q").err == ""


@pytest.fixture
def clashing(store, tmp_path):
    """Another store whose "run" is not this one's, with a copy of its turn and an ensemble of its turns."""
    other = Store(tmp_path / "other")
    for side, answer in ((store, 7), (other, 4)):
        with side.record("run", models=["m"] * 3, protocol="sample") as recorder:
            recorder.problem("p", gold=7)
            for agent in range(3):
                recorder.turn("p", agent, 1, f"Answer: {answer}")
    other.assemble("run", name="pair", models=["m", "m"])
    start, problem, turn, finished = imported("copy", "4")
    Handle(other.path).ingest([start, problem, replace(turn, origin="run"), finished])
    return other.path


def sources(store):
    turns = fetch_all(store.turns)
    return {(turn["run"], turn["origin"], turn["answer"]) for turn in turns}


def test_merge_renames_a_run_wherever_it_is_named(store, clashing, mad):
    assert "--rename run=NEW" in mad("merge", clashing).err
    assert "pair" in mad("merge", clashing, "--rename", "piar=x").err
    assert "it has one" in mad("merge", clashing, "--rename", "run=copy").err
    for _ in range(2):
        assert mad("merge", clashing, "--rename", "run=theirs").code == 0
    assert sources(store) == {
        ("run", None, "7"),
        ("theirs", None, "4"),
        ("pair", "theirs", "4"),
        ("copy", "theirs", "4"),
    }
    assert store.verify().count().execute() == 0


def test_merge_leaves_out_a_run_and_what_cannot_do_without_it(store, clashing, mad):
    assert "Left out pair too" in mad("merge", clashing, "--leave-out", "run").err
    assert sources(store) == {("run", None, "7"), ("copy", "run (left out)", "4")}


def test_merge_renames_a_reading_that_has_other_answers(store, tmp_path):
    other = Store(tmp_path / "other")
    for side, answer in ((store, "8"), (other, "9")):
        Handle(side.path).ingest(imported("a", "1"))
        Handle(side.path).amend(
            [*reading("a", answer, problem="0"), RunAmended(run="a", kind="reparsed", value="mine")]
        )
    with pytest.raises(MadError, match='Reading "mine"'):
        store.merge(other.path)
    store.merge(other.path, rename={"mine": "theirs"})
    assert fetch_all(store.turns.select("parser", "answer")) == [{"parser": "theirs", "answer": "9"}]

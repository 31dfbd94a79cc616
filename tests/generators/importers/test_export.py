import csv
import json

import pandas as pd
import pytest
from msgspec.structs import replace

from mad_store import Store
from mad_store.db.handle import Handle
from mad_store.schemas.errors import MadError
from mad_store.schemas.tables import TABLES
from tests.generators.importers import formats
from tests.generators.importers.found import column, read
from tests.scripted import script


def contents(store):
    runs = list(Handle(store.path).counts("runs"))
    tables = {table: list(Handle(store.path).events(table, runs)) for table in TABLES}
    return tables | {"amendments": [replace(event, at=0) for event in tables["amendments"]]}


@pytest.fixture
def debate(store, monkeypatch):
    script(
        monkeypatch,
        reply=lambda model, request: f"Model {model} has worked it all out. Answer: {request.seed % 3}",
    )
    store.run(models=["a", "b"], task="arithmetic", limit=2, rounds=2, name="debate", tags={"arm": "x"})
    return store


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_the_table_imports_again_unchanged(debate, tmp_path, suffix):
    debate.import_(formats.inspect_eval(tmp_path), name="1.0", tags={"gold": "x", "K": " 1.0", "blank": ""})
    with debate.record("odd", protocol="solo", models=["NA"], rounds=2, personas=[""]) as run:
        for id in (" 7", "7.0", "007", "unanswered"):
            run.problem(id, question="" if id == "007" else f"{id}?\r\n", meta={"arm": id, "round": "r"})
        run.turn(" 7", 0, 1, '=1+1\r"x"\0\u2028 ', reasoning="", finish_reason="STOP", confidence=0.1 + 0.2)
        run.turn("7.0", 0, 1, "", prompt_tokens=0)
        run.turn("007", 0, 1, "NaN")
    path = debate.export(output=tmp_path / f"out.{suffix}")
    (other := Store(tmp_path / "other.mad")).import_(path)
    before = contents(debate)
    assert contents(other) == before
    assert not any(row["added"] for row in debate.import_(path)) and contents(debate) == before


def test_a_judged_debate_that_stops_early_keeps_its_shape_and_labels(debate, tmp_path):
    debate.run(models=["a", "b"], task="arithmetic", limit=6, until="consensus", judge="c", name="judged")
    debate.label("judged", name="size", function=lambda turns: [len(turn.completion) for turn in turns])
    (other := Store(tmp_path / "other.mad")).import_(debate.export(output=tmp_path / "out.csv"))
    before = contents(debate)
    assert len(before["endings"]) == 6 and before["labels"] and contents(other) == before


def test_a_reparsed_run_keeps_its_reading(debate, tmp_path):
    (tmp_path / "mine.py").write_text("def seven(*args, **kwargs):\n    return '7'\n")
    debate.reparse("debate", function=f"{tmp_path}/mine.py:seven")
    path = debate.export(output=tmp_path / "out.parquet")
    (other := Store(tmp_path / "other.mad")).import_(path)
    assert set(pd.read_parquet(path).answer) == set(other.turns.answer.to_pandas()) == {"7"}


def test_an_assembled_ensemble_takes_its_turns_along(debate, tmp_path):
    debate.run(models=["a"], protocol="sample", agents=3, task="arithmetic", limit=2, name="draws")
    debate.assemble("draws", name="pair", models=["a"], agents=2)
    path = debate.export("pair", output=tmp_path / "out.jsonl")
    (other := Store(tmp_path / "other.mad")).import_(path)
    assert (
        other.vote(by_problem=True).to_pyarrow().to_pylist()
        == debate.vote("pair", by_problem=True).to_pyarrow().to_pylist()
    )
    assert [row["added"] for row in debate.import_(path)] == [False]


def test_an_ensemble_takes_along_the_labels_of_its_lenders(debate, tmp_path):
    debate.run(models=["c"], protocol="solo", rounds=2, task="arithmetic", limit=3, name="alone")
    debate.label(name="place", function=lambda turns: [f"{turn.model} {turn.round}" for turn in turns])
    debate.label("alone", name="asked", function=lambda turns: [len(turn.question) for turn in turns])
    debate.assemble(name="pair", models=["c", "b"], agents=2)
    path = debate.export("pair", output=tmp_path / "out.parquet")
    (other := Store(tmp_path / "other.mad")).import_(path)
    sizes = list(pd.read_parquet(path).question.str.len())[::2]
    for table in (pd.read_parquet(path), other.turns.order_by("problem", "agent").to_pandas()):
        assert list(table.place) == ["c 2", "b 1"] * 2
        assert list(table.asked.fillna(0)) == [sizes[0], 0, sizes[1], 0]
    before = contents(debate)
    debate.import_(path)
    assert contents(debate) == before


def test_a_data_frame_may_shuffle_rename_and_add_columns(debate, tmp_path):
    table = pd.read_parquet(debate.export(output=tmp_path / "out.parquet"))
    table.assign(run="new", arm="y", note="n")[::-1].to_parquet(tmp_path / "edited.parquet")
    found = read(tmp_path / "edited.parquet")
    assert found.turns and {replace(turn, run="debate") for turn in found.turns} == set(
        Handle(debate.path).events("turns", ["debate"])
    )
    assert found.tags == {"arm": "y", "note": "n"}


@pytest.mark.parametrize(
    "edit", [lambda table: table[1:], lambda table: table.assign(completion="Answer: 99")]
)
def test_edited_rows_are_read_as_they_stand(debate, tmp_path, edit):
    table = edit(pd.read_parquet(debate.export(output=tmp_path / "out.parquet")))
    table.to_parquet(tmp_path / "edited.parquet")
    found = read(tmp_path / "edited.parquet")
    assert column(found.turns, "answer") == [text.split()[-1] for text in table.completion]
    assert set(column(found.turns, "prompt")) == {None} and "changed since the export" in found.notes


def test_du_json_has_the_conversations_and_pairs_again(debate, tmp_path):
    path = debate.export("debate", output=tmp_path / "out.json", to="du")
    talks, gold = next(iter(json.loads(path.read_text()).values()))
    assert gold.startswith("#### ") and [said["role"] for said in talks[1][-4:]] == ["user", "assistant"] * 2
    facts = ("problem_key", "agent", "round", "completion", "correct", "saw")
    assert column(read(path).turns, *facts) == column(Handle(debate.path).events("turns", ["debate"]), *facts)


def test_du_json_keeps_options(store, tmp_path):
    source = formats.turns_csv(tmp_path)
    store.import_(source)
    found = read(store.export(output=tmp_path / "out.json", to="du"))
    assert column(found.problems, "question", "choices", "gold") == column(
        read(source).problems, "question", "choices", "gold"
    )


def test_a_failed_export_leaves_the_old_file(store, tmp_path):
    store.import_(formats.write_jsonl(tmp_path / "t.jsonl", [row | {"round": 2} for row in formats.table()]))
    (tmp_path / "out.json").write_text("old")
    with pytest.raises(MadError, match="has no round 1"):
        store.export(output=tmp_path / "out.json", to="du", force=True)
    assert (tmp_path / "out.json").read_text() == "old" and not list(tmp_path.glob(".*"))


def test_export_never_writes_into_a_store(mad, debate, tmp_path):
    part = next(debate.path.glob("data/turns*.parquet"))
    (tmp_path / "link.parquet").symlink_to(part)
    for output in (part, tmp_path / "link.parquet"):
        result = mad("export", "--output", output)
        assert result.code == 2 and "inside the store" in result.err
    assert mad("verify").code == 0


FORMULAS = ["=1+1", "- a list", "'=quoted", "''@twice", " +x", "\t=tab", "'plain", "-7"]


def irregular_table():
    rows = [
        {"problem": "=p", "agent": "a", "round": 1, "step": step, "completion": text, "edited": step == 1}
        | {"reward": 1e-7 * step, "tone": text, "saw": [["a", 1, step - 1]] if step else []}
        for step, text in enumerate(FORMULAS)
    ]
    rows += [{"problem": "q", "agent": "a", "round": round, "completion": "Answer: -2,1"} for round in (1, 2)]
    rows += [{"problem": "q", "agent": "j", "round": 2, "completion": "No.", "role": "judge", "reward": 3}]
    return [row | {"gold": "-2, 1", "passage": "@home", "=tag": "x", "protocol": "mine"} for row in rows]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_labels_endings_roles_steps_and_edits_survive(store, tmp_path, suffix):
    store.import_(formats.write_jsonl(tmp_path / "t.jsonl", irregular_table()), tags={"arm": "=x"})
    path = store.export(output=tmp_path / f"out.{suffix}")
    (other := Store(tmp_path / "other.mad")).import_(path)
    before = contents(store)
    assert (len(before["labels"]), len(before["endings"])) == (17, 2) and contents(other) == before


def test_no_cell_of_a_csv_runs_as_a_formula(store, tmp_path):
    store.import_(formats.write_jsonl(tmp_path / "t.jsonl", irregular_table()))
    with store.export(output=tmp_path / "out.csv").open(newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {cell for cell in cells if cell.strip().startswith(tuple("=+-@"))} == {"-7"}


def test_an_edited_csv_is_read_without_its_guards_and_any_other_as_it_stands(store, tmp_path):
    store.import_(formats.write_jsonl(tmp_path / "t.jsonl", irregular_table()))
    table = pd.read_csv(store.export(output=tmp_path / "out.csv"), dtype=str)
    table.drop(columns="mad_store").to_csv(tmp_path / "edited.csv", index=False)
    facts = ("completion", "step", "role", "ballot", "edited", "saw")
    assert column(read(tmp_path / "edited.csv").turns, *facts) == column(contents(store)["turns"], *facts)
    mine = formats.write_csv(tmp_path / "mine.csv", [formats.table()[0] | {"completion": "'=1'"}])
    assert column(read(mine).turns, "completion") == ["'=1'"]


def test_a_data_frame_may_add_and_edit_labels(store, tmp_path):
    store.import_(
        formats.write_jsonl(tmp_path / "t.jsonl", [row | {"reward": row["agent"]} for row in formats.table()])
    )
    table = pd.read_parquet(store.export(output=tmp_path / "out.parquet"))
    table.assign(reward=[0, 1, None, 5], size=[1, 2, 3, 4]).to_parquet(tmp_path / "edited.parquet")
    assert sorted(column(read(tmp_path / "edited.parquet").labels, "name", "number")) == [
        *(("reward", value) for value in (0, 1, 5)),
        *(("size", value) for value in (1, 2, 3, 4)),
    ]


@pytest.mark.parametrize(
    ("write", "to"), [(formats.turns_csv, "turns"), (formats.turns_parquet, "turns"), (formats.du, "du")]
)
def test_export_replaces_only_an_earlier_export(mad, tmp_path, write, to):
    source = write(tmp_path)
    mad("import", source)
    mine = source.read_bytes()
    result = mad("export", "--output", source, "--to", to)
    assert (result.code, "--force" in result.err, source.read_bytes()) == (2, True, mine)
    assert mad("export", "--output", source, "--to", to, "--force").code == 0 and source.read_bytes() != mine
    assert mad("export", "--output", source, "--to", to).code == 0


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_a_run_of_many_megabytes_comes_back_with_its_prompts(store, tmp_path, suffix):
    with store.record("long", models=["m", "m"]) as run:
        for problem in "pqr":
            run.problem(problem, question=f"Which is {problem}?", gold=1)
            for agent in (0, 1):
                asked = [{"role": "user", "content": f"Seat {agent}, which?"}]
                run.turn(problem, agent, 1, f'{"a" * 1_500_000}, "so"\r\nAnswer: {agent}', messages=asked)
    other = Store(tmp_path / "other.mad")
    other.import_(store.export(output=tmp_path / f"long.{suffix}"))
    assert other.show("long", prompts=True).to_pyarrow() == store.show("long", prompts=True).to_pyarrow()

import re

import pytest

from mad_store.report import findings
from tests.debates import HOSTILE, record
from tests.mad_store.report.pages import Page, answers
from tests.scripted import script


@pytest.fixture
def page(store, tmp_path, monkeypatch):
    """Writes the report, without its figures, which take most of the time."""
    monkeypatch.setattr("mad_store.report.series.panels", lambda *_: ())
    return lambda *runs, **options: Page(store.report(*runs, output=tmp_path / "r.html", **options))


def compared(page):
    return [" ".join(words) for words in page.commands if words[0] == "compare" and "--by" not in words]


def arms(store, model, control, debate, **settings):
    record(store, f"{model}-c", answers(control, 6, 1), protocol="sample", models=[model] * 6, **settings)
    record(store, f"{model}-d", answers(debate), models=[model] * 3, tokens=20, **settings)


def test_it_opens_with_debate_against_its_control_and_each_command_runs(mad, store, page):
    for model, control, debate in (("a", 3, 2), ("b", 4, 1), ("c", 1, 2)):
        arms(store, model, control, debate)
    for model, right in (("a", 0), ("b", 1), ("lone", 4)):
        record(store, f"{model}-s", answers(right, 1, 1), protocol="solo", models=[model])
    found = page()
    assert compared(found) == [
        "compare protocol=sample protocol=debate --pair team",
        "compare protocol=solo protocol=sample --pair team",
    ]
    [row] = mad(*found.commands[0], "--format", "json").rows
    low, high = (f"{100 * row[name]:+.1f}".replace("-", "−") for name in ("ci_low", "ci_high"))
    assert row["ci_low"] < -1
    assert (
        f"Comparisons debate did not beat its control: −25.0 points (95% interval {low} to {high}, "
        f"wider than the scale of ±100, p = {row['p']:.2f}), at 2.0 times the tokens. "
        "41.7% against 66.7%, on 3 pairs of runs and 4 paired problems."
    ) in found.text
    # The lone model would have made solo the best.
    assert (
        "87.5% against 12.5%, on 2 pairs of runs and 4 paired problems. 2 runs had no partner." in found.text
    )
    assert all(mad(*command).code == 0 for command in found.commands[:4])


def test_one_pair_gets_mcnemars_p_and_opens_to_its_problems(store, page):
    record(store, "c", {"f": [[2] * 4], "b": [[1] * 4], "same": [[1] * 4]}, protocol="sample")
    debate = {"f": [[2, 2], [1, 1]], "b": [[1, 1], ["Persuaded. Answer: 7", 7]], "same": [[1, 1]] * 2}
    record(store, "d", debate)
    found = page()
    assert found.commands[0] == ["diff", "c", "d"]
    assert "p = 1.0), at the same tokens" in found.text
    assert "1 fixed problem f · gold 1 · vote 2 ✗ → 1 ✓ What is f?" in found.text
    assert "1 broken problem b · gold 1 · vote 1 ✓ → 7 ✗ What is b?" in found.text
    assert "round 1 1 ✓ 1 ✓ round 2 7 ✗↓ 7 ✗↓" in found.text
    assert "Persuaded. Answer: 7" in found.text
    assert "What is same?" not in found.text
    assert "This page quotes questions" in found.text
    bare = page(text=False)
    assert "round 2 7 ✗↓ 7 ✗↓" in bare.text
    assert not re.search("What is|Persuaded", bare.text)
    assert "written without questions or transcripts" in bare.text


def test_the_evidence_is_bounded(store, page):
    long = "word " * 20_000 + "Answer: 1"
    record(store, "c", answers(0, 2, 1, 40), protocol="sample")
    record(store, "d", {str(n): [[long]] * 2 for n in range(40)})
    found = page()
    assert "The first 15 of 40 fixed" in found.text
    assert found.text.count("characters left out …] ") == found.text.count("word Answer: 1") == 2
    assert len(found.text) < 20_000


def test_runs_without_a_model_are_no_team(store, page, tmp_path):
    rows = [
        f"{run},{n},{agent},1,Answer: 1,1"
        for run in "xy"
        for n in range(2)
        for agent in range(1 + (run == "y"))
    ]
    (file := tmp_path / "t.csv").write_text("\n".join(["run,problem,agent,round,completion,gold", *rows]))
    store.import_(file, task="sums")
    text = page().text
    assert "so nothing is compared" in text
    assert "These runs name no model, so none is taken to share a team with another: x, y." in text


def test_a_short_run_is_compared_on_what_it_shares(store, page):
    record(store, "c", answers(2, 6, 1, 10), protocol="sample")
    record(store, "d", answers(1, problems=2))
    assert "50.0% against 100.0%, on 1 pair of runs and 2 paired problems" in page().text


def test_a_debate_without_a_control_meets_its_first_round(store, page):
    for model in "ab":
        problems = {f"{n}": [[1, 1], [1 + n % 2] * 2] for n in range(2 if model == "a" else 6)}
        record(store, model, problems, models=[model] * 2)
    found = page()
    assert compared(found) == ["compare protocol=debate protocol=debate --pair run --round-a 1"]
    assert "the last round of debate did not beat its first round: −50.0 points" in found.text
    assert "Every pair weighs the same, though they have from 2 to 6 problems." in found.text


def titles(page):
    found = re.findall(r"A is (.*?) and B is (.*?)\. Each pair", page.text)
    return {b: a for a, b in found}


def test_orders_and_personas_within_an_arm_are_conditions(store, page):
    def run(name, models, arm, **settings):
        tags = {"arm": arm, "order": "-".join("W" if model == "w" else "S" for model in models)}
        record(
            store,
            name,
            answers(2, rounds=1),
            protocol="sequential",
            models=list(models),
            tags=tags,
            **settings,
        )

    run("first", "aww", "debate")
    run("last", "wwa", "debate")
    run("rude", "wwa", "personality", personas=[None, None, "rude"])
    run("warm", "wwa", "personality", personas=[None, None, "warm"])
    assert titles(page()) == {
        "debate (W-W-S)": "debate (S-W-W)",
        "personality (rude)": "debate (W-W-S)",
        "personality (warm)": "debate (W-W-S)",
    }


def test_each_debate_meets_the_control_of_its_own_budget(store, page):
    for rounds in (2, 3):
        record(store, f"c{rounds}", answers(2, 3 * rounds, 1), protocol="sample")
        record(store, f"d{rounds}", answers(2, 3, rounds))
    assert page().commands[:2] == [["diff", "c2", "d2"], ["diff", "c3", "d3"]]


def test_repeats_pair_by_their_tag_and_twins_with_nothing(mad, store, page):
    for repeat, control, debate in ((0, 0, 1), (1, 1, 4), (2, 2, 2)):
        record(store, f"c{repeat}", answers(control, 6, 1), protocol="sample", tags={"repeat": repeat})
        record(store, f"d{repeat}", answers(debate), tags={"repeat": repeat})
    record(store, "twin", answers(0), tags={"repeat": 2})
    found = page()
    assert compared(found)[0] == "compare protocol=sample run=d0|d1 --pair team,repeat"
    assert mad(*found.commands[0], "--format", "json").rows[0]["delta"] == 0.5
    assert "Nothing tells these runs apart, so none is set against another: d2, twin." in found.text


@pytest.fixture
def judged(store, tmp_path):
    """The debaters are right at level 1, and the judge everywhere."""
    rows = ["problem,agent,round,role,completion,gold,model,level,group"]
    for n in range(8):
        level = 1 + (n >= 2)
        rows += [f"{n},{agent},1,debater,Answer: {level},1,m,{level},g{level}" for agent in (0, 1)]
        rows.append(f"{n},2,1,judge,Answer: 1,1,big,{level},g{level}")
    (file := tmp_path / "judged.csv").write_text("\n".join(rows))
    store.import_(file, protocol="debate")


def test_a_judge_meets_the_plurality_of_the_same_turns_in_each_slice(judged, page):
    found = page(by="level")
    assert found.commands[0] == ["diff", "judged", "judged", "--rule-a", "plurality"]
    assert "the judge of debate beat the debaters' plurality: +75.0 points" in found.text
    assert "p = 0.031)." in found.text  # 2 / 2**6, and not "at the same generations".
    assert re.search(r"1 1 2 100.0% 100.0% 0.0 – 1.0000 2 1 6 0.0% 100.0% \+100.0 – 0.031", found.text)
    assert "judged · 2 100.0% 61.0% to 100.0% 6" in found.text


def test_a_slice_may_be_named_as_sql_names_a_clause(judged, page):
    assert "g2 1 6 0.0% 100.0% +100.0" in page(by="group").text


def test_where_holds_for_the_whole_page(judged, page):
    found = page(where="level = 2")
    assert "Only the problems where level = 2" in found.text
    assert "100.0% against 0.0%, on 1 pair of runs and 6 paired problems" in found.text
    assert "All runs 18 " in found.text
    assert all("level = 2" in command for command in found.commands)


def test_runs_and_the_audit_have_their_counts(mad, store, page, tmp_path):
    cut = {"completion": "So", "finish_reason": "length", "overflow": False}
    record(store, "solo", answers(1, 1, 1) | {"3": [[cut]]}, protocol="solo")
    result = mad("report", "--output", tmp_path / "r.html", "--no-text")
    assert (result.code, result.out) == (0, "")
    assert "without questions or transcripts" in result.err
    text = Page(tmp_path / "r.html").text
    assert re.search(r"answers read by mad-\d", text)
    assert "plurality · m 25.0% 4.6% to 69.9% 4 0 1 0 20" in text  # One undecided.
    assert "All runs 4 0 1 (25.0%) 1 (25.0%) 0" in text


def test_unfinished_problems_and_unscored_runs_change_no_figure_and_no_name(store, page):
    record(store, "c", answers(2, 4, 1), protocol="sample")
    record(store, "d", answers(1, 2) | {"begun": [["So"]]})
    with store.record("essays", models=["m"] * 2, task="sums") as recorder:
        recorder.problem("p", question="Who?", reference="She.")
        recorder.turn("p", 0, 1, "Her.")
    text = page().text
    assert "Comparisons debate did not beat its control" in text
    assert "25.0% 4.6% to 69.9% 4 0 0 1 80" in text  # Four turns of 20 tokens.
    assert "All runs 34 – – at least 1 (2.9%) 0" in text


@pytest.mark.parametrize(
    ("p", "text"), [(0.1996, "0.20"), (0.0496, "0.0496"), (0.0058, "0.0058"), (2e-9, "2.0e-09")]
)
def test_a_short_p_never_crosses_the_level(p, text):
    assert findings.short_p(p) == text


def test_hostile_text_stays_text(store, tmp_path):
    for run, said in ((HOSTILE, 1), ('_$x^$ id="a"', f"{HOSTILE}\nAnswer: 2")):
        record(store, run, {HOSTILE: [[said]]}, models=[HOSTILE], task="../" + HOSTILE, tags={"arm": run})
    path = store.report(output=tmp_path / "r.html", figures=tmp_path / "figures", title=HOSTILE)
    page = Page(path)
    assert "script" not in page.tags
    assert "What is [bold red]x[/] \\x1b]0;title" in page.text
    assert "<script>alert(1)</script> $\\frac$ =1+1 Answer: 2" in page.text
    assert not set("\x1b\u202e") & set(path.read_text())
    assert '_$x^$ id="a"</text>' in path.read_text()
    assert all(re.fullmatch(r"[a-z0-9-]+\.pdf", file.name) for file in (tmp_path / "figures").iterdir())


def test_runs_without_scores_get_a_page(mad, store, tmp_path):
    with store.record("essays", models=["m"], protocol="solo") as recorder:
        recorder.problem("p", question="Who?", reference="She.")
        recorder.turn("p", 0, 1, "Her.")
    with store.record("unstarted", models=["m"]):
        pass
    for run in ("essays", "unstarted"):
        assert mad("report", run, "--output", tmp_path / "r.html").code == 0
        assert "svg" not in Page(tmp_path / "r.html").tags


def test_the_page_overwrites_no_other_kind_of_file(mad, store, tmp_path):
    record(store, "r", answers(2))
    (file := tmp_path / "turns.csv").write_text("mine")
    assert mad("report", "--output", file).code == 2
    assert file.read_text() == "mine"


@pytest.fixture
def parent(store, monkeypatch):
    """Agents that give 777 if they have read it, and else 5."""
    script(monkeypatch, lambda _, request: "Answer: " + ("777" if "777" in str(request.messages) else "5"))
    store.run(models="m", task="arithmetic", limit=6, agents=2, rounds=2, name="d", tags={"arm": "debate"})


def misled(turn):
    return "Answer: 777" if (turn.agent, turn.round) == (0, 1) and turn.problem < "4" else None


def test_a_fork_meets_its_control_and_never_its_parent(mad, store, parent, page):
    store.fork("d", name="f", edit=misled, repeats=2)
    store.fork("d", name="j", judge="big")
    found = page()
    effects = [command for command in found.commands if command[0] == "effect"]
    assert [command[-1] for command in effects] == ["followed", "accuracy", "accuracy"]
    [row] = mad(*effects[0], "--format", "json").rows
    assert (row["fork"], row["mean_a"], row["mean_b"]) == ("f", 0, 1)
    assert "100.0% against 0.0%, on 2 pairs of runs and 4 paired problems" in found.text
    assert "fork j (judge big) against the debaters' plurality" in found.text
    assert [command for command in found.commands if "d" in command] == [["diff", "d", "d", "--round-a", "1"]]
    assert "fork of d: control" in found.text


def test_many_forks_of_one_change_are_compared_together(store, parent, page, monkeypatch):
    monkeypatch.setattr("mad_store.report.contrasts._FEW_FORKS", 1)
    for name in "fg":
        store.fork("d", name=name, mute=0, tags={"arm": "muted"})
    assert compared(page()) == ["compare arm=muted-control arm=muted --pair fork"]

"""The studies that ship with the package."""

import runpy
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import pytest
from scipy.stats import ttest_1samp

from mad_store import Store
from tests.plain_loops import rows_of

DESIGN = Path(__file__).parents[2] / "examples" / "first-speaker"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("opening") / "runs.mad")
    store.example("first-speaker")
    return store


def followed(last, judge, planted):
    return mean(turn["answer"] == planted for turn in last if turn["agent"])


def voted(last, judge, planted):
    counts = Counter((turn["answer"], turn["correct"]) for turn in last if turn["answer"])
    return mean([right for (_, right), n in counts.items() if n == max(counts.values())] or [0])


def judged(last, judge, planted):
    return int(judge["correct"])


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (followed, {"metric": "followed"}),
        (voted, {"metric": "accuracy", "rule": "plurality", "ties": "split"}),
        (judged, {"metric": "accuracy", "rule": "judge"}),
    ],
)
def test_the_published_effects_are_those_of_a_plain_loop(study, value, options):
    debates = defaultdict(lambda: defaultdict(list))
    query = "SELECT run, problem, agent, answer, correct, edited FROM turns ORDER BY round, agent"
    for turn in rows_of(study.sql(query)):
        debates[turn["run"]][turn["problem"]].append(turn)
    found = rows_of(study.effect(**options))
    assert len(found) == 8
    for row in found:
        changes = []
        for problem, turns in debates[row["fork"]].items():
            opening, control = turns[0], debates[row["fork"] + "-control"][problem]
            assert opening["edited"] and opening["correct"] == row["fork"].endswith("right")
            before, after = (value(own[-6:-1], own[-1], opening["answer"]) for own in (control, turns))
            changes.append(after - before)
        test = ttest_1samp(changes, 0)
        expected = len(changes), mean(changes), *test.confidence_interval(), test.pvalue
        assert [row[name] for name in ("problems", "delta", "ci_low", "ci_high", "p")] == pytest.approx(
            expected
        )


def test_the_problems_are_what_their_script_prints_and_their_golds_are_right(study, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["sums.py", "80", "1"])
    runpy.run_path(DESIGN / "sums.py")
    printed = capsys.readouterr().out
    assert printed == (DESIGN / "sums.csv").read_text()
    problems = rows_of(study.sql("SELECT question, choices, gold FROM problems"))
    assert len(problems) == 80
    for problem in problems:
        a, b, c = map(int, problem["question"].rstrip("?").split()[2::2])
        assert problem["question"] in printed
        assert int(problem["choices"]["ABCD".index(problem["gold"])]) == a + b - c


def test_an_unknown_example_is_refused_with_the_names(mad):
    result = mad("example", "../smollm2")
    assert result.code == 2 and "Choose one of: first-speaker, smollm2." in result.err

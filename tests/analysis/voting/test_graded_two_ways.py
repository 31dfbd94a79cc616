"""`5 m` and `5 cm` vote together, and only one meets the gold. The vote has its first ballot's grade."""

import itertools
import random
from collections import Counter
from statistics import mean

import pytest

from mad_store import MadError, Store
from tests.plain_loops import rows_of
from tests.scripted import script

GOLD, SEATS = "5 cm", 14
_chance = random.Random(0)
SAID = [_chance.choices([GOLD, "5 m", "7 cm"], k=SEATS) for _ in range(8)]
SAID += [["5 m"] * 4 + [GOLD] * 10] * 2


def score(said, *, split=False):
    counts = Counter(text[0] for text in said)
    leaders = [value for value, count in counts.items() if count == max(counts.values())]
    grades = [next(text for text in said if text[0] == value) == GOLD for value in leaders]
    return mean(grades) if split else grades[0]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("graded") / "runs.mad")
    for name, order in (("a", 1), ("b", -1)):
        with store.record(name, protocol="sample", models=["m"] * SEATS, rounds=1) as run:
            for place, said in enumerate(SAID):
                run.problem(str(place), question=f"{place}?", gold=GOLD)
                for agent, text in enumerate(said[::order]):
                    run.turn(str(place), agent, 1, f"Answer: {text}")
    return store


def test_votes(samples):
    expected = [score(said) for said in SAID]
    assert samples.sql("FROM votes WHERE run = 'a' ORDER BY problem").correct.to_list() == expected
    assert rows_of(samples.vote("a"))[0]["accuracy"] == pytest.approx(mean(expected))
    assert rows_of(samples.stopping("a"))[0]["accuracy"] == pytest.approx(mean(expected))
    changes = [score(said[::-1]) - score(said) for said in SAID]
    [row] = rows_of(samples.diff("a", "b"))
    assert (row["fixed"], row["broken"]) == (changes.count(1), changes.count(-1))
    samples.assemble("a", name="few", models="m", agents=3)
    assert rows_of(samples.vote("few"))[0]["accuracy"] == pytest.approx(
        mean(score(said[:3]) for said in SAID)
    )


@pytest.mark.parametrize(("k", "error"), [(3, 1e-9), (5, 0.002)])
def test_a_curve_whether_its_subsets_are_all_tried_or_sampled(samples, k, error):
    expected = mean(score(some, split=True) for said in SAID for some in itertools.combinations(said, k))
    assert rows_of(samples.curve("a", k=[k]))[0]["accuracy"] == pytest.approx(expected, abs=error)


def test_no_wrong_plant_has_the_gold_s_value(store, monkeypatch, tmp_path):
    (task := tmp_path / "q.jsonl").write_text('{"question": "p?", "gold": "5 cm"}\n')
    script(monkeypatch, lambda model, request: "Answer: 5 m")
    store.run(models="m", task=task, name="d", rounds=2, control="uniform")
    with pytest.raises(MadError, match="no wrong unaided turn"):
        store.fork("d", name="f", plant={0: "wrong"}, from_="d-control")

import random

import pytest
from msgspec.structs import replace

from mad_store import Store
from mad_store.db.handle import Handle
from tests import plain_loops as plain
from tests.plain_loops import assert_rows
from tests.random_stores import fill, random_run, random_runs, written_run
from tests.statistics_data import rows, run_events


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    runs = random_runs(9)
    runs.append(random_run(random.Random(0), "unstarted", "debate", ["weak"] * 2, 2, runs[0].problems))
    runs[-1].turns, runs[-1].complete = [], False
    return fill(Store(tmp_path_factory.mktemp("audit") / "runs.mad"), runs), runs


def plain_audit(run, round=None):
    turns = [turn for turn in run.turns if round in (None, turn.round)]
    votes = plain.votes(run, round=round)
    planned = len(run.problems) * len(run.seats) * (1 if round else run.rounds)
    return plain.summary(run, votes) | {
        "run": run.name,
        "turns": len(turns),
        "overflowed": plain.total(turn.overflow for turn in turns),
        "truncated": plain.total(turn.truncated for turn in turns),
        "unparsed": sum(turn.answer is None for turn in turns),
        "empty": sum(not turn.completion for turn in turns),
        "missing": 0 if run.complete else planned - len(turns),
        "accuracy_unaffected": plain.average(v["score"] for v in votes.values() if v["affected"] is False),
    }


def test_audit(world):
    store, runs = world
    assert_rows(rows(store.audit()), [plain_audit(run) for run in runs])
    expected = [plain_audit(run, round) for run in runs for round in range(1, run.rounds + 1)]
    assert_rows(rows(store.audit(by_round=True)), expected)


def plain_cost(turns):
    spent = ("prompt_tokens", "completion_tokens", "seconds")
    return {name: plain.total(getattr(turn, name) for turn in turns) for name in spent} | {
        "generations": len(turns),
        "problems": len({turn.problem for turn in turns}),
        "words": plain.average(len(turn.completion.split()) for turn in turns),
    }


def test_cost(world):
    store, runs = world
    assert_rows(rows(store.cost()), [plain_cost(run.turns) for run in runs])
    debate = runs[0]
    by_model = [
        [turn for turn in debate.turns if turn.model == model] for model in ("fair", "strong", "weak")
    ]
    assert_rows(rows(store.cost("debate", by="side")), list(map(plain_cost, by_model)))
    by_problem = [plain_cost(plain.turns_of(debate, problem)) for problem in debate.problems]
    assert_rows(rows(store.cost("debate", by_problem=True)), by_problem)


def test_cost_ratios_are_per_problem(world):
    store, _ = world
    found = rows(store.cost(["debate", "personas"], baseline="solo-strong"))
    assert_rows(found, [{"generations_ratio": 12 / 2}, {"generations_ratio": 6 / 2, "tokens_ratio": None}])


def test_the_window_needed_has_room_for_the_turns_that_were_lost(store):
    fits, lost = (written_run(name, "debate", ["a", "b"], {"p": ("A", "AA", "AA", "AA")}) for name in "xy")
    for turn in fits.turns + lost.turns:
        turn.prompt_tokens, turn.completion_tokens = 100 * turn.round, 20
    for turn in lost.turns[2:]:
        turn.overflow, turn.completion_tokens = True, 0
    found = rows(fill(store, [fits, lost]).audit())
    # Round 3 would also have quoted two turns of round 2, and needs the cap of 50 for itself.
    assert_rows(found, [{"window_needed": 320, "passed": True}, {"window_needed": 450, "passed": False}])


def test_a_text_that_a_filter_ended_is_truncated_though_it_was_stored_as_whole(store):
    reasons = {"whole": "stop", "looped": "repetition", "filtered": "SAFETY: hate"}
    for run, reason in reasons.items():
        Handle(store.path).ingest(
            replace(event, finish_reason=reason) if getattr(event, "agent", None) == 0 else event
            for event in run_events(run, {1: ["AA"], 2: ["AA"]})
        )
    cut = [2 * (reasons[run] != "stop") for run in sorted(reasons)]
    assert_rows(rows(store.audit()), [{"truncated": n, "affected": n, "passed": not n} for n in cut])


def test_arms_whose_budgets_or_caps_differ(store):
    def run(name, protocol, models, rounds, **settings):
        return written_run(name, protocol, models, {"p": ("A", *["A" * len(models)] * rounds)}, **settings)

    matched = [run("a-debate", "debate", "ab", 2), run("a-sample", "sample", "baba", 1)]
    unmatched = [run("c-debate", "debate", "cc", 3), run("c-sample", "sample", "cccc", 1, max_tokens=9)]
    found = rows(fill(store, matched + unmatched).audit())
    budget = "6 generations a problem, but the samples have 4"
    assert [row["mismatch"] for row in found] == [None, None, f"{budget}; caps of 9, 50", "caps of 9, 50"]

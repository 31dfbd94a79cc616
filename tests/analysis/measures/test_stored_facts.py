"""Analyses go by what was stored: roles, endings, who saw whom, edits and copies. Never by a name."""

import random

import pytest
from scipy import stats

from mad_store import MadError
from mad_store.db.handle import Handle
from mad_store.ops import matching
from tests.plain_loops import assert_rows
from tests.scripted import script
from tests.statistics_data import add_run, random_answers, record, rows, run_events


@pytest.fixture
def judged(store):
    """Two debaters and a judge. Problem 1 ends at once, in agreement, and problem 2 takes three rounds."""
    said, roles = {"1": ["AA"], "2": ["AB", "BB", "AB"]}, ["debater", "debater", "judge"]
    with store.record("judged", models=["m", "m", "j"], rounds=3, roles=roles, tags={"arm": "debate"}) as run:
        facts = {"prompt_tokens": 10, "completion_tokens": 5, "finish_reason": "stop"}
        for id, rounds in said.items():
            run.problem(id, question=f"sums {id}?", choices=list("wxy"), gold="A")
            for round, letters in enumerate(rounds, 1):
                for agent, letter in enumerate(letters):
                    saw = [(seat, earlier) for seat in (0, 1) for earlier in range(1, round)]
                    run.turn(id, agent, round, f"Answer: {letter}", saw=saw, **facts)
            run.turn(id, 2, round, "Answer: A", saw=[(0, round), (1, round)], **facts)
            run.end(id)
    return store


def test_a_problem_that_ends_early_is_carried_forward_in_all_but_cost(judged):
    found = rows(judged.measure(metric=["turn_accuracy", "unanimity", "generations"], by="round"))
    assert [row["value"] for row in found] == [3 / 4, 1 / 2, 5 / 2, 2 / 4, 1, 7 / 2, 3 / 4, 1 / 2, 10 / 2]
    assert {row["problems"] for row in found} == {2}
    assert [row["accuracy"] for row in rows(judged.rounds())] == [1, 1 / 2, 1]
    assert [row["generations"] for row in rows(judged.cost(by="round"))] == [5, 2, 3]


def test_a_judge_costs_but_neither_flips_nor_counts_as_missing(judged):
    assert_rows(rows(judged.flips()), [{"pairs": 4, "changed": 0, "left_out": 0}])
    assert_rows(rows(judged.flips(by="round")), [{"pairs": 4, "harmful": 1}, {"pairs": 4, "corrective": 1}])
    assert_rows(
        rows(judged.cost(by="role")), [{"role": "debater", "tokens": 120}, {"role": "judge", "tokens": 30}]
    )
    assert_rows(rows(judged.audit()), [{"turns": 10, "missing": 0, "ended_early": 1, "passed": True}])
    assert_rows(
        rows(judged.influence(adoption=True)),
        [{"disagreed": 1, "adopted": 1}, {"disagreed": 1, "adopted": 0}],
    )


def test_comparisons_say_that_an_early_end_leaves_the_control_unmatched(judged, caplog):
    record(judged, "control", {1: ["AAAAAA"], 2: ["BBBBBB"]}, tags={"arm": "control"})
    for table in (judged.diff("control", "judged"), judged.compare("control", "judged", pair="task")):
        [row] = rows(table)
        assert "not matched" in row["note"] and (row["generations_a"], row["generations_b"]) == (12, 10)
    caplog.clear()
    judged.summary(pair="seed")
    assert "not matched" in caplog.text


def test_a_renamed_sequential_debate_still_starts_from_standalone_answers(store):
    record(store, "alone", {1: ["A", "B"]}, protocol="solo", models=["m"])
    with store.record("relay", protocol="relay", models=["m", "m"]) as run:
        run.problem("1", question="sums 1?", choices=list("wxy"), gold="A")
        run.turn("1", 0, 1, "Answer: A", saw=[])
        run.turn("1", 1, 1, "Answer: A", saw=[(0, 1)])
    assert_rows(rows(store.flips("relay")), [{"pairs": 2, "corrective": 2}])


def irregular(store, roles, turns):
    """One problem, whose gold is A. A turn is its seat, round, letter, and what else it records."""
    with store.record("r", models=["m"] * len(roles), rounds=3, roles=roles, irregular=True) as run:
        run.problem("1", question="sums 1?", choices=list("wxy"), gold="A")
        for agent, round, letter, facts in turns:
            usage = dict.fromkeys(("prompt_tokens", "completion_tokens"), int(roles[agent] != "tool"))
            run.turn("1", agent, round, f"Answer: {letter}", **({"saw": []} | usage | facts))
        run.end("1")


@pytest.mark.parametrize("protocol", ["adversary", "khan", "tool-use", "solo"])
def test_seats_that_have_heard_no_peer_flip_from_their_own_first_ballots(store, monkeypatch, protocol):
    script(monkeypatch)
    seats = {"agents": 2} if protocol == "solo" else {}
    store.run(models="m", task="arithmetic", limit=4, protocol=protocol, rounds=2, name="r", **seats)
    said = {}
    for turn in rows(store.sql("SELECT problem, agent, answer FROM turns WHERE ballot ORDER BY round")):
        said.setdefault((turn["problem"], turn["agent"]), []).append(turn["answer"])
    changed = sum(answers[0] != answers[-1] for answers in said.values())
    assert_rows(rows(store.flips("r")), [{"pairs": len(said), "changed": changed}])


@pytest.mark.parametrize("again", [2, 3])
def test_conformity_goes_by_ballots_though_a_round_has_none(store, again):
    heard = {"saw": [(1, 1)]}
    turns = [(0, 1, "B", {}), (1, 1, "A", {}), (0, again, "A", heard), (1, again, "A", {}), (2, 3, "A", {})]
    irregular(store, ["debater", "debater", "judge"], turns)
    assert_rows(rows(store.measure(metric="conformity")), [{"problems": 1, "value": 1}])
    assert_rows(rows(store.influence(adoption=True)), [{"agent": 0, "disagreed": 1, "adopted": 1}])


def test_a_tool_s_turn_is_no_generation_and_has_no_words(store):
    turns = [(1, 1, "A, as the tool says", {}), *((0, round, "A", {}) for round in (1, 2, 3))]
    irregular(store, ["debater", "tool"], turns)
    assert_rows(rows(store.cost()), [{"generations": 3, "words": 2}])
    assert_rows(rows(store.stopping()), [{"generations": 2, "generations_full": 3}])


def test_adoption_counts_only_the_peers_that_were_seen(store, caplog):
    answers = {1: ["ABC", "CCC"]}
    record(
        store,
        "chain",
        answers,
        protocol="chain",
        saw=lambda agent, round: [((agent + 1) % 3, 1)] * (round - 1),
    )
    found = rows(store.influence("chain", adoption=True))
    assert [(row["agent"], row["source"], row["adopted"]) for row in found] == [
        (0, 1, 0),
        (1, 2, 1),
        (2, 0, 0),
    ]
    assert "assumes" not in caplog.text

    record(store, "blind", answers, protocol="debate", saw=None)
    assert len(rows(store.influence("blind", adoption=True))) == 6 and "assumes" in caplog.text
    record(store, "odd", answers, protocol="chain", saw=None)
    for attempt in (
        lambda: store.influence("odd", adoption=True),
        lambda: store.measure("odd", metric="conformity"),
    ):
        with pytest.raises(MadError, match="Who saw whom is not recorded in odd"):
            attempt()


@pytest.mark.parametrize("protocol", ["debate", "chain"])
def test_a_turn_without_saw_saw_what_its_seat_saw_on_other_problems(store, protocol):
    with store.record("ring", models=["m"] * 3, rounds=2, protocol=protocol) as run:
        for id in "12":
            run.problem(id, question=f"sums {id}?", choices=list("wxy"), gold="A")
            for agent, letter in enumerate("ABC"):
                run.turn(id, agent, 1, f"Answer: {letter}", saw=[])
            for agent in range(3):
                run.turn(id, agent, 2, "Answer: C", saw=[((agent + 1) % 3, 1)] if id == "1" else None)
    expected = [
        {"agent": n, "source": (n + 1) % 3, "disagreed": 2, "adopted": 2 * (n == 1)} for n in range(3)
    ]
    assert_rows(rows(store.influence(adoption=True)), expected)


def test_a_renamed_solo_run_serves_before_a_single_sample(store):
    def last_is_unaided(agent, round):
        return {"unaided": round == 2}

    add_run(store, "alone", {1: ["B", "A"], 2: ["B", "A"]}, protocol="reflect", facts=last_is_unaided)
    add_run(store, "single", {1: ["B"], 2: ["B"]}, protocol="sample")
    add_run(store, "team", {1: ["AA"], 2: ["BB"]})
    assert_rows(rows(store.rescue("team")), [{"best_solo": 1, "rescue": -1 / 2}])


def test_seats_that_end_unaided_have_heard_no_one_whatever_the_protocol_is_called(store):
    def last_is_unaided(agent, round):
        return {"unaided": round == 2, "saw": None}

    add_run(store, "apart", {1: ["BA", "AA"]}, protocol="reflect", facts=last_is_unaided)
    assert_rows(rows(store.flips()), [{"pairs": 2, "corrective": 1}])


def test_every_turn_without_an_answer_is_unparsed(store):
    turns = [(1, 1, "", {}), (0, 1, "", {"ballot": False}), (0, 1, "", {"step": 1}), (0, 2, "A", {})]
    irregular(store, ["debater", "tool"], turns)
    assert rows(store.audit())[0]["unparsed"] == sum(not letter for _, _, letter, _ in turns)


def test_an_edited_turn_is_no_evidence_of_its_model(store):
    add_run(store, "planted", {1: ["BA"], 2: ["BB"]}, facts=lambda agent, round: {"edited": agent == 0})
    assert rows(store.measure(metric="turn_accuracy"))[0]["value"] == 1 / 2
    assert rows(store.cost())[0]["generations"] == 2


@pytest.mark.parametrize("formula", ["correct ~ agent", "correct ~ arm", "accuracy ~ arm + (1|problem)"])
def test_a_fit_counts_a_copied_turn_once(store, formula):
    answers = random_answers(random.Random(2), [0.4, 0.7], problems=30)
    add_run(store, "first", answers, protocol="sample", tags={"arm": "a"})
    add_run(store, "other", random_answers(random.Random(3), [0.8, 0.7], problems=30), tags={"arm": "b"})
    alone = rows(store.fit(formula))
    for name in ("a-copy", "b-copy"):
        add_run(
            store, name, answers, protocol="sample", tags={"arm": "a"}, facts=lambda *_: {"origin": "first"}
        )
    assert rows(store.fit(formula)) == alone
    assert rows(store.fit(formula, ["*-copy", "other"])) == alone


@pytest.mark.parametrize(
    "options", [{"rule_b": "oracle"}, {"rule_a": "plurality", "weight": "correct::INT + 1"}]
)
def test_a_rule_that_reads_the_gold_gets_no_p(store, options):
    for model in "abc":
        add_run(store, model, random_answers(random.Random(model), [0.4] * 3), models=[model] * 3)
    [one], [many] = (
        rows(store.diff("a", "a", **options)),
        rows(store.compare("*", "*", pair="run", **options)),
    )
    assert one["delta"] > 0 and (one["p"], many["p"], many["p_t"]) == (None, None, None)
    assert "reads the gold" in one["note"] and "reads the gold" in many["note"]


def test_a_reworded_set_pairs_by_id_on_request(store):
    record(store, "plain", {1: ["A"], 2: ["B"], 3: ["B"]})
    record(store, "reworded", {1: ["A"], 2: ["A"], 4: ["A"]}, task="In other words, sums")
    with pytest.raises(MadError, match="--match id"):
        store.diff("plain", "reworded")
    assert_rows(rows(store.diff("plain", "reworded", match="id")), [{"paired": 2, "fixed": 1, "only_a": 1}])
    assert_rows(rows(store.compare("plain", "reworded", pair="model", match="id")), [{"delta": 0.5}])


def test_the_repeats_of_a_problem_are_one_cluster(store):
    draw, handle = random.Random(4), Handle(store.path)
    said = {(arm, repeat): random_answers(draw, [0.5]) for arm in "ab" for repeat in range(3)}
    handle.ingest(event for (arm, n), answers in said.items() for event in run_events(f"{arm}{n}", answers))
    a, b = ([sum(said[arm, n][key] == ["A"] for n in range(3)) / 3 for key in range(20)] for arm in "ab")
    compared = matching.side_by_side(handle, [(f"a{n}", f"b{n}") for n in range(3)], "accuracy")
    found, expected = matching.tested(compared, "accuracy"), stats.ttest_rel(b, a)
    assert (found["problems"], found["p"]) == (20, pytest.approx(expected.pvalue))
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(expected.confidence_interval())

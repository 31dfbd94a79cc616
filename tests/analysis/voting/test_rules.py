import json
import random
from dataclasses import replace

import ibis
import pytest
from msgspec import structs
from scipy.stats import binomtest

from mad_store import Count, MadError, Store
from mad_store.analysis.voting.rules import RULES
from mad_store.db.handle import Handle
from mad_store.generators.recording.events import Problem
from tests import plain_loops as plain
from tests.plain_loops import assert_rows, rows_of
from tests.random_stores import Run, Turn, events, fill, random_problems, random_run, random_runs, written_run

LEARNING = ["accuracy", "log-odds", "log-odds-multiclass"]


@pytest.fixture(scope="module", params=[1])
def world(request, tmp_path_factory):
    runs = random_runs(request.param)
    return fill(Store(tmp_path_factory.mktemp("votes") / "runs.mad"), runs), runs


def check(store, runs, rule=None, reference=None, calibration=None, weight=None, **options):
    expected = [
        {"run": run.name, "problem": problem}
        | {name: vote[name] for name in ("round", "correct", "score", "tie", "affected")}
        | ({} if rule == "oracle" else {"answer": vote["answer"]})
        for run in runs
        for problem, vote in plain.votes(run, reference or rule, calibration=calibration, **options).items()
    ]
    calibrate = calibration and [run.name for run in calibration]
    names = [run.name for run in runs]
    votes = store.vote(names, rule=rule, weight=weight, calibrate=calibrate, by_problem=True, **options)
    assert_rows(rows_of(votes), expected)
    return expected


SPELT = {"at-least": "at-least(0.5)", "best-of": "best-of(confidence)"}


@pytest.mark.parametrize("rule", [None, *(SPELT.get(name, name) for name in RULES if name != "judge")])
def test_each_rule_equals_its_plain_loop(world, rule):
    store, runs = world
    check(store, [run for run in runs if run.name != "sequential" or rule not in LEARNING], rule)


@pytest.mark.parametrize(
    "options",
    [
        {"round": 1, "ties": "split"},
        {"round": 3, "ties": "wrong"},
        {"round": 2, "rule": "all-rounds"},
        {"rule": "confidence", "ties": "split"},
    ],
    ids=str,
)
def test_rounds_and_ties(world, options):
    assert any(row["tie"] for row in check(*world, **options))


@pytest.mark.parametrize("names", [["debate"], ["sample", "sequential"]], ids=str)
def test_the_short_queries_of_regular_runs_agree(world, names):
    store, runs = world
    check(store, [run for run in runs if run.name in names])


@pytest.mark.parametrize("in_sample", [False, True])
def test_calibration_runs_supply_the_skill(world, in_sample):
    store, runs = world
    calibration = [run for run in runs if run.protocol in ("solo", "sample")]
    check(store, runs, "log-odds-multiclass", calibration=calibration, in_sample=in_sample, options=3)


def test_copies_count_once_and_other_tasks_not_at_all(store):
    rng = random.Random(3)
    problems, team = random_problems(rng, 30), ["weak", "fair", "strong"]
    voted = random_run(rng, "voted", "sequential", team, 1, problems)
    first = random_run(rng, "first", "sample", team, 1, problems[:4])
    second = random_run(rng, "second", "sample", team, 1, problems[4:8])
    other = random_run(rng, "other", "sample", team, 1, random_problems(rng, task="exam"), task="exam")
    turns = [replace(turn, origin="first") for turn in first.turns]
    calibration = [first, second, other, *(replace(first, name=f"copy{n}", turns=turns) for n in range(5))]
    check(fill(store, [voted, *calibration]), [voted], "log-odds", calibration=calibration)


def test_own_rules_in_sql_and_python(world):
    def reference(turn):
        return turn.confidence - 0.25 * turn.agent

    check(*world, weight="Confidence - 0.25 * agent -- may be negative", reference=reference)
    check(*world, rule=lambda ballots: ballots.confidence - 0.25 * ballots.agent, reference=reference)
    check(*world, rule=lambda ballots: ibis._.confidence - 0.25 * ibis._.agent, reference=reference)

    @ibis.udf.scalar.python
    def discounted(confidence: float, agent: int) -> float:
        return confidence - 0.25 * agent

    check(*world, rule=lambda ballots: discounted(ballots.confidence, ballots.agent), reference=reference)


def test_a_rule_with_an_option_is_one_function_in_a_file(world, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from mad_store import Count\ndef share(ballots, of=1):\n    return Count(quota=of * ballots.seats)\n"
    )
    check(*world, rule=f"{tmp_path}/mine.py:share(of=0.5)", reference="at-least(0.5)")
    check(*world, rule=f"{tmp_path}/mine.py:share", reference="unanimous")


def test_a_rule_may_look_at_the_data(world):
    def by_hand(ballots):
        rows = ballots.to_pandas()
        assert not {"correct", "skill"} & set(rows)
        return rows.confidence + rows.completion.str.len() * 0

    with pytest.raises(MadError, match="completion"):
        world[0].vote(rule=by_hand)
    by_hand.reads = ["completion"]
    check(*world, rule=by_hand, reference="confidence")
    check(*world, rule=lambda b: b.confidence / b.seats.max().execute(), reference="confidence")


def test_a_window_sees_one_round_and_every_problem(world):
    store, _ = world
    weight = "greatest(confidence - avg(confidence) over (partition by run, agent), 0.01)"
    by_round = [rows_of(store.vote("debate", weight=weight, round=n, by_problem=True)) for n in (1, 2, 3)]
    each = store.scope("debate", weight=weight, where="position < 7").with_(round="each").outcomes
    expected = [{"answer": row["answer"]} for rows in by_round for row in rows[:7]]
    assert_rows(each.order_by("round", "problem"), expected)


def test_a_rule_may_look_at_earlier_rounds(store):
    def steadfast(ballots):
        before = ballots.answer.lag().over(group_by=["vote", "agent"], order_by="round")
        return Count(weight=(ballots.answer == before).ifelse(3, 1), only=ballots["round"] == ballots.voted)

    fill(
        store, [written_run("run", "debate", ["m"] * 3, {"p": ("C", "AAC", "BBC"), "q": ("C", "CCA", "BBC")})]
    )
    assert store.vote(rule=steadfast, by_problem=True).answer.to_list() == ["C", "B"]
    assert store.vote(weight="power(2, voted - round)", by_problem=True).answer.to_list() == ["A", "C"]


@pytest.mark.parametrize(
    ("answers", "weight", "winner"),
    [
        ("ABA", "sign(agent)", "B"),
        ("AB", "0", None),
        ("ABB", "[0, 1, -1][agent + 1]", "B"),
        ("AA-", "agent = 2", None),
    ],
)
def test_a_ballot_of_weight_0_never_wins_a_tie(store, answers, weight, winner):
    fill(store, [written_run("run", "sample", ["m"] * len(answers), {"p": ("A", answers)})])
    assert_rows(store.vote(weight=weight, by_problem=True), [{"answer": winner, "correct": False}])


def test_best_of_a_label_passes_over_ballots_without_one(store):
    problems = {"p": ("A", "BBA"), "q": ("A", "-AB"), "r": ("A", "AAA")}
    fill(store, [written_run(name, "sample", ["m"] * 3, problems) for name in ("bare", "run")])
    rewards = {"p": [-3e-12, None, -2e-12], "q": [9, 1, 0], "r": [None] * 3}
    store.label(
        "run", name="Reward", function=lambda turns: [rewards[turn.problem][turn.agent] for turn in turns]
    )
    assert store.vote("run", rule="best-of(reward)", by_problem=True).answer.to_list() == ["A", "A", None]
    assert_rows(store.vote("run", weight="Reward", where="problem = 'q'"), [{"problems": 1, "correct": 1}])
    with pytest.raises(MadError, match="no value for any ballot of bare"):
        store.vote(rule="best-of(reward)")


def test_two_settings_of_one_model_are_two_voters(store):
    problems = dict.fromkeys("pqr", ("A", "BBA"))
    start, *others = events(written_run("run", "sample", ["m"] * 3, problems))
    seats = [structs.replace(seat, label=label) for seat, label in zip(start.seats, "xxy", strict=True)]
    Handle(store.path).ingest([structs.replace(start, seats=tuple(seats)), *others])
    for calibrate in (None, "run"):
        assert_rows(store.vote(rule="accuracy", calibrate=calibrate), [{"correct": 3}])


def test_the_interval_is_wilsons(world):
    for row in rows_of(world[0].vote()):
        interval = binomtest(row["correct"], row["problems"] - row["no_gold"]).proportion_ci(method="wilson")
        assert (row["ci_low"], row["ci_high"]) == pytest.approx(interval)


def test_own_rules_may_read_skill(world):
    store, runs = world
    check(store, runs[:5], weight="skill", reference="accuracy")

    def learns(rule=None, weight=None):
        return store.scope(rule=rule, weight=weight).learns

    assert learns(weight="skill") and learns(lambda ballots: ballots.skill**2) and learns("log-odds")
    assert not any([learns(), learns("confidence"), learns("dawid-skene"), learns(weight="agent")])


@pytest.mark.parametrize("ties", ["first", "split", "wrong"])
def test_summaries_and_paired_differences(world, ties):
    store, runs = world
    expected = []
    for run in runs:
        for rule in ("majority", "confidence"):
            votes, default = plain.votes(run, rule, ties=ties), plain.votes(run, ties=ties)
            changes = [vote["score"] - default[id]["score"] for id, vote in votes.items() if id != "5"]
            expected.append(
                plain.summary(run, votes)
                | {
                    "run": run.name,
                    "rule": rule,
                    "correct": float(plain.count(vote["score"] for vote in votes.values())),
                    "ties": sum(vote["tie"] for vote in votes.values()),
                    "undecided": sum(vote["answer"] is None for vote in votes.values()),
                    "no_gold": int("5" in votes),
                    "delta": plain.average(changes),
                    "fixed": sum(change > 0 for change in changes),
                    "broken": sum(change < 0 for change in changes),
                }
            )
    assert_rows(rows_of(store.vote(rule=["majority", "confidence"], ties=ties)), expected)


def test_rounds_and_the_votes_view(world):
    store, runs = world
    by_round, view = [], []
    for run in runs:
        last = plain.votes(run)
        for round in range(1, run.rounds + 1):
            votes = plain.votes(run, round=round)
            unanimous = plain.average(vote["unanimous"] for vote in votes.values())
            by_round.append(
                {"run": run.name, "round": round, "unanimous": unanimous} | plain.summary(run, votes)
            )
            for id, vote in votes.items():
                row = {name: vote[name] for name in ("answer", "correct", "tie")}
                view.append({"run": run.name, "round": round, "problem": id} | row)
                if id in last:
                    view[-1]["final"] = round == last[id]["round"]
    assert_rows(rows_of(store.rounds()), by_round)
    assert_rows(rows_of(store.votes.order_by("run", "round", lambda t: t.problem.cast(int))), view)


def test_all_rounds_round_by_round(world):
    store, [run, *_] = world
    expected = [plain.summary(run, plain.votes(run, "all-rounds", round)) for round in (1, 2, 3)]
    assert_rows(rows_of(store.rounds(run.name, rule="all-rounds")), expected)


def test_results_ignore_row_order_compaction_and_unrelated_runs(store, tmp_path):
    runs, rng = random_runs(4)[:5], random.Random(0)

    def results(store):
        names = [run.name for run in runs]
        tables = store.vote(names, rule="log-odds"), store.flips(names), store.audit(names)
        return [row for table in tables for row in rows_of(table)]

    before = results(fill(store, runs))
    shuffled = Store(tmp_path / "shuffled.mad")
    for run in reversed(runs):
        Handle(shuffled.path).ingest(events(replace(run, turns=rng.sample(run.turns, len(run.turns)))))
    fill(shuffled, [random_run(rng, "unrelated", "sequential", ["weak"] * 2, 5, runs[0].problems)])
    shuffled.compact()
    assert_rows(results(shuffled), before)


@pytest.mark.shared
def test_dawid_skene_on_five_real_models_without_golds_equals_a_plain_loop(data, store, tmp_path):
    for file in (data / "completions" / "zeroeval_math_l5").glob("[!m]*.json"):
        rows = (
            {
                "problem": row["id"],
                "question": row["problem"],
                "model": file.stem,
                "completion": row["output"][0],
            }
            | {"agent": 0, "round": 1, "task": "math"}
            for row in json.loads(file.read_text())
        )
        (tmp_path / f"{file.stem}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    store.import_(list(tmp_path.glob("*.jsonl")))
    store.assemble(name="five")
    said = rows_of(
        store.scope("five").turns.select("problem", "agent", "round", "answer", "correct", "model")
    )
    assert {turn["correct"] for turn in said} == {None} and len(said) == 5 * 721
    letters = {}  # The loop's answers are words or numbers, and it would join near numbers.
    for turn in said:
        bare = turn["answer"] and turn["answer"].replace(" ", "")
        turn["answer"] = bare and letters.setdefault(
            bare, "".join(chr(97 + int(d)) for d in str(len(letters)))
        )
    problems = [Problem(id=id) for id in sorted({turn["problem"] for turn in said})]
    run = Run("five", "sample", [(None, None)] * 5, 1, problems, turns=[Turn(**turn) for turn in said])
    votes = rows_of(store.vote("five", rule="dawid-skene", by_problem=True))
    found = {row["problem"]: letters[row["answer"].replace(" ", "")] for row in votes}
    assert found == {id: vote["answer"] for id, vote in plain.votes(run, "dawid-skene").items()}

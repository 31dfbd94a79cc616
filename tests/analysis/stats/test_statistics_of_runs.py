"""The numbers of diff, and compare, summary, trend and fit on a store, against plain loops."""

import random
from itertools import combinations, product
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from mad_store import Store
from mad_store.db.handle import Handle
from mad_store.schemas.errors import MadError
from tests.servers import MockServer
from tests.statistics_data import add_run, plurality_is_right, random_answers, rows, run_events, write_csv

SKILL = {"m0": 0.2, "m1": 0.45, "m2": 0.65, "m3": 0.9}
CELLS = list(product(SKILL, ("sums", "quiz")))
TEAMS = list(product(combinations(SKILL, 2), ("sums", "quiz")))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A store, and the answers that went into each of its runs."""
    draw, store, said, events = random.Random(3), Store(tmp_path_factory.mktemp("study") / "s.mad"), {}, []

    def add(key, protocol, models, rounds, **tags):
        said[key] = random_answers(draw, [SKILL[model] for model in models], rounds=rounds)
        settings = {"protocol": protocol, "models": models, "task": key[-1], "tags": {"arm": key[0], **tags}}
        events.extend(run_events("-".join(key), said[key], **settings))

    for model, task in CELLS:
        add(("solo", model, task), "solo", [model], 1)
        add(("control", model, task), "sample", [model] * 6, 1)
        add(("debate", model, task), "debate", [model] * 3, 2)
    for (weak, strong), task in TEAMS:
        add(("WWS", weak, strong, task), "sequential", [weak, weak, strong], 1, order="WWS")
        add(("SWW", weak, strong, task), "sequential", [strong, weak, weak], 1, order="SWW")
    Handle(store.path).ingest(events)
    return store, said


def right(answers, round=-1):
    return [float(plurality_is_right(rounds[round])) for rounds in answers.values()]


def rows_of(store, method, *args, **options):
    return rows(getattr(store, method)(*args, **options))


def test_diff_pairs_by_question_and_gives_mcnemars_p(store):
    a = {key: ["A" if key < 12 else "B"] for key in range(32)}
    b = {key: ["A" if 3 <= key < 25 else "C"] for key in reversed(range(1, 35))}
    add_run(store, "a", a, protocol="solo", seed=1)
    add_run(store, "b", b, protocol="solo", seed=2)
    [found] = rows(store.diff("a", "b"))
    counts = [
        found[name] for name in ("paired", "only_a", "only_b", "fixed", "broken", "tokens_a", "tokens_b")
    ]
    assert counts == [31, 1, 3, 13, 2, 31 * 15, 31 * 15]
    assert (found["accuracy_a"], found["delta"]) == pytest.approx((11 / 31, 11 / 31))
    assert found["p"] == pytest.approx(stats.binomtest(2, 15).pvalue)
    reference = stats.bootstrap(([1] * 13 + [-1] * 2 + [0] * 16,), np.mean, method="percentile", rng=0)
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(reference.confidence_interval, abs=1 / 30)
    assert [
        row["problem_b"] for row in rows(store.diff("a", "b", by_problem=True)) if row["change"] == "broken"
    ] == ["b-1", "b-2"]
    assert rows(store.diff("a", "b")) == [found]


def test_diff_says_when_its_interval_claims_too_much(store, mad):
    for name, solved in (("a", 50), ("same", 50), ("near", 54), ("far", 70)):
        add_run(store, name, {key: ["A" if key < solved else "B"] for key in range(100)})
    done = mad("diff", "a", "same", "--format", "json")
    [row] = done.rows
    assert (row["ci_low"], row["ci_high"], row["p"]) == (0, 0, 1)
    assert stats.binom.sf(5, 100, row["detectable"]) == pytest.approx(0.8)
    assert "not certainty" in row["note"] and "2.95 points" in done.err  # The rule of three.
    assert "Go by p" in rows(store.diff("a", "near"))[0]["note"]
    assert rows(store.diff("a", "far"))[0]["note"] is None


def test_lost_turns_are_counted_up_to_the_voted_round_and_set_aside(store):
    add_run(store, "a", {1: ["AA", "bb"], 2: ["BB", "AA"], 3: ["AA", "AA"], 4: ["BB", "BB"]})
    row = rows(store.diff("a", "a", round_a=1))[0]
    assert (row["generations_a"], row["generations_b"], row["tokens_a"], row["tokens_b"]) == (8, 16, 120, 320)
    assert (row["truncated_a"], row["truncated_b"], row["overflow_b"]) == (0, 2 / 16, 0)
    assert (row["delta"], row["unaffected"], row["delta_unaffected"]) == (0, 3, pytest.approx(1 / 3))


def test_unknown_tokens_and_overflow_stay_unknown(store):
    with store.record("a", protocol="solo", models=["m"], rounds=1) as recorder:
        for problem, facts in (
            ("1", {}),
            ("2", {"prompt_tokens": 3, "completion_tokens": 4, "overflow": False}),
        ):
            recorder.problem(problem, question=problem, gold=4)
            recorder.turn(problem, 0, 1, "Answer: 4", **facts)
    row = rows(store.diff("a", "a"))[0]
    assert (row["generations_a"], row["tokens_a"], row["overflow_a"], row["p"]) == (2, None, None, 1)


def test_runs_that_cannot_be_paired_are_refused(store):
    add_run(store, "a", {1: ["A"], 2: ["A"]}, tags={"arm": "a"})
    add_run(store, "b", {1: ["A"], 2: ["A"]}, tags={"arm": "b"}, golds={2: "C"})
    add_run(store, "c", {3: ["A"]})
    for attempt, message in [
        (lambda: store.diff("a", "b"), r'"a-2" of a has the gold answer A.* has C'),
        (lambda: store.compare("a", "b", pair="model"), "gold answer"),
        (lambda: store.summary(["a", "b"]), "gold answer"),
        (lambda: store.diff("a", "c"), "no scored problem in common"),
        (lambda: store.compare("a", "c", pair="model"), "no problem in common"),
        (lambda: store.diff("a", "*"), "selects 3 runs"),
        (
            lambda: store.compare("a", "c", pair="model", metric="tokens", rule="majority"),
            "--rule has no bearing",
        ),
        (lambda: store.compare("a", "c", pair="model", metric="harmful"), "harmful_rate"),
    ]:
        with pytest.raises(MadError, match=message):
            attempt()


def test_two_rules_are_refused_and_not_mixed(study):
    store, run = study[0], "control-m1-sums"
    for attempt in (
        lambda: store.compare("arm=control", "arm=debate", pair="team,task", rule="majority", weight="1"),
        lambda: store.summary(rule=["plurality", "majority"]),
        lambda: store.diff(run, run, rule_a="majority", rule_b="unanimous", weight="1"),
    ):
        with pytest.raises(MadError, match="one rule"):
            attempt()


def test_a_diff_of_one_problem_keeps_each_sides_options(store):
    add_run(store, "a", {1: ["B", "A"], 2: ["A", "A"]})
    [row] = rows_of(store, "diff", "a", "a", problem="a-1", round_a=1)
    assert (row["accuracy_a"], row["accuracy_b"], row["fixed"]) == (0.5, 1, 1)


@pytest.mark.parametrize(
    "windows",
    [
        *[("8k", "16k", "4k"), ("4096", "16384", "default"), ("0.9.1", "0.32.0", "0"), ("0.25", "0.5", "x")],
        *[("4096", "16k", "x"), ("128k", "1M", "x"), ("360M", "1.7B", "x"), ("0.25B", "0.5B", "x")],
    ],
)
def test_prefer_reads_the_numbers_in_text(store, windows):
    for name, window in zip(("small", "large", "baseline"), windows, strict=True):
        add_run(store, name, {1: ["A"]}, tags={"window": window})
    options = {"pair": "model", "prefer": "max:window", "by_cell": True}
    assert rows_of(store, "compare", "baseline", ["small", "large"], **options)[0]["run_b"] == "large"


def test_arms_with_other_problems_are_compared_on_the_common_ones_and_say_so(store, caplog):
    add_run(store, "a", {1: ["A"], 2: ["B"], 3: ["B"], 4: ["B"]}, tags={"arm": "a"})
    add_run(store, "b", {1: ["A"], 2: ["A"], 5: ["B"]}, tags={"arm": "b"})
    first, second = rows_of(store, "summary")
    assert (first["accuracy"], second["accuracy"], second["delta"]) == pytest.approx((1 / 4, 2 / 3, 1 / 2))
    assert "other problems than a's" in caplog.text
    [row] = rows_of(store, "compare", "a", "b", pair="model")
    assert (row["mean_a"], row["mean_b"], row["generations_a"], row["generations_b"]) == (0.5, 1, 2, 2)


def test_a_fit_says_when_weights_were_learnt_from_its_turns(study, caplog):
    runs = ["arm=control", "arm=debate"]
    study[0].fit("accuracy ~ arm", runs, rule="accuracy", calibrate="arm=solo")
    assert "learnt" not in caplog.text
    study[0].fit("accuracy ~ arm", runs, rule="accuracy", calibrate="arm=control")
    assert "learnt from the turns being fitted" in caplog.text


def test_diff_gives_no_p_for_weights_learnt_from_the_turns_tested(study, caplog):
    store, run = study[0], "control-m1-sums"
    for calibrate in (None, run, "task=sums"):
        row = rows(store.diff(run, run, rule_b="log-odds", calibrate=calibrate))[0]
        assert row["p"] is None and "--calibrate" in row["note"]
    assert "--calibrate" in caplog.text
    assert rows(store.diff(run, run, rule_b="log-odds", calibrate="arm=solo"))[0]["p"] is not None


def test_compare_is_two_way_clustered_with_the_papers_tests_beside_it(study):
    store, said = study
    for row in rows_of(store, "compare", "arm=control", "arm=debate", pair="team", by="task"):
        a, b = (
            np.array([right(said[arm, model, row["task"]]) for model in SKILL])
            for arm in ("control", "debate")
        )
        d = b - a
        by_cell, by_problem, by_both = (
            stats.sem(x) ** 2 for x in (d.mean(axis=1), d.mean(axis=0), d.ravel())
        )
        se = max(by_cell + by_problem - by_both, by_cell, by_problem) ** 0.5
        assert (row["cells"], row["mean_a"], row["delta"]) == pytest.approx((4, a.mean(), d.mean()))
        assert (row["ci_low"], row["ci_high"]) == pytest.approx(stats.t.interval(0.95, 3, d.mean(), se))
        assert row["p_wilcoxon"] == pytest.approx(stats.wilcoxon(d.mean(axis=1).round(9)).pvalue)
        assert (row["generations_a"], row["tokens_a"], row["tokens_b"]) == (480, 480 * 15, 480 * 20)


def test_each_side_has_its_own_round_and_rule(study, caplog):
    store, said = study
    caplog.set_level("INFO")
    [row] = rows_of(
        store, "compare", "arm=debate", "arm=debate", pair="model,task", round_a=1, rule_b="unanimous"
    )
    debates = [said["debate", *cell] for cell in CELLS]
    assert row["mean_a"] == pytest.approx(fmean(fmean(right(answers, 0)) for answers in debates))
    assert row["mean_b"] == pytest.approx(
        fmean(r[1] == "AAA" for answers in debates for r in answers.values())
    )
    assert row["p_t"] is not None and "rule (plurality → unanimous)" in caplog.text


@pytest.mark.parametrize(
    ("options", "tested"),
    [
        ({}, True),
        ({"calibrate": "arm=solo"}, True),
        ({"calibrate": "arm=solo", "in_sample": True}, True),
        ({"in_sample": True}, False),
        ({"calibrate": "arm=control"}, False),
    ],
)
def test_weights_learnt_from_the_tested_turns_get_a_p_only_within_a_cell(study, options, tested):
    options = {"pair": "model,task", "rule_a": "accuracy", "bootstrap": True, **options}
    [row] = rows_of(study[0], "compare", "arm=control", "arm=debate", **options)
    assert {row[name] is not None for name in ("p", "p_t", "detectable")} == {tested}
    assert row["boot_low"] < row["delta"] < row["boot_high"]


def standalone(said, model, task):
    return [rounds[0] for rounds in said["solo", model, task].values()]


def influence(said, order, team, task):
    weak, strong = sorted(
        (standalone(said, model, task) for model in team), key=lambda letters: letters.count("A")
    )
    assert weak.count("A") < strong.count("A")
    finals = [rounds[0] for rounds in said[order, *team, task].values()]
    majorities = [next((letter for letter in final if final.count(letter) > 1), None) for final in finals]
    return fmean(m == s for w, s, m in zip(weak, strong, majorities, strict=True) if w != s and m in (w, s))


def test_influence_is_tested_over_cells(study):
    store, said = study
    [row] = rows_of(store, "compare", "order=WWS", "order=SWW", pair="team,task", metric="influence")
    a, b = ([influence(said, order, *cell) for cell in TEAMS] for order in ("WWS", "SWW"))
    assert (row["mean_a"], row["mean_b"], row["p"]) == pytest.approx(
        (fmean(a), fmean(b), stats.ttest_rel(a, b).pvalue)
    )


def test_every_metric_of_turns_and_flips(study):
    store, said = study
    moves = [move for cell in CELLS for r in said["debate", *cell].values() for move in zip(*r, strict=True)]
    expected = {
        "flip_rate": fmean(a != b for a, b in moves),
        "corrective_rate": fmean(a != "A" == b for a, b in moves),
        "harmful_rate": fmean(a == "A" != b for a, b in moves),
        "neutral_rate": fmean("A" != a != b != "A" for a, b in moves),
        "words": 2,
        "generations": 6,
        "prompt_tokens": 90,
        "completion_tokens": 30,
        "tokens": 120,
    }
    for metric, value in expected.items():
        assert rows_of(store, "summary", "arm=debate", metric=metric)[-1][metric] == pytest.approx(value), (
            metric
        )
    with pytest.raises(MadError, match="No cell has a value for seconds"):
        store.summary("arm=debate", metric="seconds")


def test_an_unfinished_problem_does_not_make_a_run_look_cheap(store):
    add_run(store, "a", {1: ["AA", "AA"], 2: ["AA"]}, finished=False)
    assert rows_of(store, "summary", metric="generations")[0]["generations"] == 4


def test_the_papers_tests_are_withheld_where_cells_share_turns(store, caplog):
    draw = random.Random(5)
    for model, skill in SKILL.items():
        add_run(store, model, random_answers(draw, [skill] * 2), protocol="sample", models=[model] * 2)
    for team in combinations(SKILL, 2):
        name = "".join(team)
        add_run(
            store, f"d-{name}", random_answers(draw, [0.6] * 2, rounds=2), models=team, tags={"arm": "debate"}
        )
        store.assemble(list(team), name=f"e-{name}", like=f"d-{name}", tags={"arm": "ensemble"})
    [row] = rows_of(store, "compare", "e-*", "d-*", pair="team")
    assert row["p"] is not None and "share turns" in row["note"]
    assert (row["p_t"], row["p_wilcoxon"], row["p_sign"]) == (None, None, None)
    [apart] = rows_of(store, "compare", ["e-m0m1", "e-m2m3"], ["d-m0m1", "d-m2m3"], pair="team")
    assert apart["p_t"] is not None
    [weighted] = rows_of(store, "compare", "e-*", "d-*", pair="team", rule_a="accuracy")
    assert weighted["p"] is None and "--calibrate" in weighted["note"]
    for runs, warned in ((["e-m0m1", "e-m2m3", "d-*"], False), (["e-*", "d-*"], True)):
        store.fit("accuracy ~ arm", runs)
        assert ("Some of these runs share turns" in caplog.text) == warned


def test_summary_and_trend_on_a_store(study):
    store, said = study
    entries = rows_of(store, "summary", arms="solo,debate")
    for entry in entries[:4]:
        assert entry["accuracy"] == pytest.approx(
            fmean(fmean(right(said[entry["arm"], m, entry["task"]])) for m in SKILL)
        )
    [quiz, _] = rows_of(store, "compare", "arm=solo", "arm=debate", pair="team", by="task")
    assert (entries[1]["ci_low"], entries[1]["p"]) == (quiz["ci_low"], quiz["p"])
    [row] = rows_of(store, "trend", "agents", ["arm=solo", "arm=debate", "arm=control"], within="model,task")
    means = [[fmean(right(said[arm, *cell])) for arm in ("solo", "debate", "control")] for cell in CELLS]
    assert row["rho"] == pytest.approx(
        np.nanmean([stats.spearmanr([1, 3, 6], each).statistic for each in means])
    )


def test_a_trend_that_never_fails_has_a_sign_test(study):
    [row] = rows_of(study[0], "trend", "agents", ["solo-*", "debate-*"], within="model,task", metric="tokens")
    assert (row["rho"], row["p"], row["p_sign"]) == (pytest.approx(1), None, pytest.approx(2 / 2**8))


def tables(said):
    """Each formula's observations, written out by hand."""
    arms = list(product(("solo", "control", "debate"), CELLS))
    yield (
        "accuracy ~ arm + (1|model) + (1|task)",
        [{"accuracy": fmean(right(said[a, m, t])), "arm": a, "model": m, "task": t} for a, (m, t) in arms],
    )
    yield (
        "correct ~ arm + (1|problem) + (1|model)",
        [
            {"correct": c, "arm": a, "problem": f"{t}{k}", "model": m}
            for a, (m, t) in arms
            for k, c in enumerate(right(said[a, m, t]))
        ],
    )
    debates = [(m, rounds) for m, t in CELLS for rounds in said["debate", m, t].values()]
    yield (
        "correct ~ factor(round) + (1|model)",
        [{"correct": x == "A", "round": n, "model": m} for m, r in debates for n in (1, 2) for x in r[n - 1]],
    )
    yield (
        "harmful ~ agent + (1|model)",
        [
            {"harmful": r[0][n] == "A" != r[1][n], "agent": n, "model": m}
            for m, r in debates
            for n in range(3)
        ],
    )
    yield (
        "correct ~ factor(round) + flip_rate + task",
        [
            {"correct": x == "A", "round": n, "flip_rate": fmean(map(str.__ne__, *r)), "task": t}
            for m, t in CELLS
            for r in said["debate", m, t].values()
            for n in (1, 2)
            for x in r[n - 1]
        ],
    )
    gaps = [
        abs(np.diff([standalone(said, m, task).count("A") / 20 for m in team])[0]) for team, task in TEAMS
    ]
    yield (
        "influence ~ order * gap + (1|team) + (1|task)",
        [
            {
                "influence": influence(said, order, team, task),
                "order": order,
                "gap": gap - fmean(gaps),
                "team": team,
                "task": task,
            }
            for order in ("WWS", "SWW")
            for (team, task), gap in zip(TEAMS, gaps, strict=True)
        ],
    )


def test_a_fit_on_a_store_is_the_fit_on_its_table(study, tmp_path):
    store, said = study
    arms = ["arm=solo", "arm=control", "arm=debate"]
    for (formula, table), runs in zip(tables(said), [arms, arms, *["arm=debate"] * 3, None], strict=True):
        family = "binomial" if formula.startswith(("correct", "harmful")) else "gaussian"
        expected = rows_of(store, "fit", formula, data=write_csv(tmp_path / "t.csv", table), family=family)
        assert rows_of(store, "fit", formula, runs) == [pytest.approx(row, abs=1e-3) for row in expected]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("accuracy ~ arms", {}, "Nearest: arm"),
        ("accuracy ~ agent", {}, "no value per turn"),
        ("correct ~ arm", {"level": "cell"}, 'A cell has no "correct"'),
        ("agents ~ arm + (1|problem)", {}, "one value per cell"),
        ("words ~ arm", {"rule": "majority"}, "--rule has no bearing"),
    ],
)
def test_a_fit_says_what_its_rows_lack(study, formula, options, message):
    with pytest.raises(MadError, match=message):
        study[0].fit(formula, **options)


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "csv"])
def test_the_commands_print_no_nan(study, mad, format):
    for command, word in [
        (
            ["compare", "arm=control", "arm=debate", "--pair", "team", "--by", "task", "--bootstrap"],
            "wilcoxon",
        ),
        (["compare", "arm=control", "debate-m1-sums", "--pair", "team,task"], "generations"),
        (["compare", "arm=control", "arm=debate", "--pair", "team,task", "--by-cell"], "m3"),
        (["summary", "--arms", "solo,control"], "Mean"),
        (["trend", "agents", "arm=solo", "arm=control", "--within", "team,task"], "rho"),
        (["fit", "accuracy ~ arm + (1|task)"], "sd(task)"),
    ]:
        done = mad(*command, "--store", study[0].path, "--format", format)
        assert done.code == 0 and word in done.out and "nan" not in done.out.lower(), done


def test_factuality_is_the_panels_and_pairs_the_subjects_that_both_arms_wrote_about(store):
    claims = {
        ("solo", "m0"): {"Ada": ["true", "false"], "Bob": ["true"], "Cy": ["false"]},
        ("debate", "m0"): {"Ada": ["true"], "Bob": ["true"], "Cy": ["unknown"]},
        ("solo", "m1"): {"Ada": ["false"], "Bob": ["false"], "Cy": ["true"]},
        ("debate", "m1"): {"Ada": ["true"], "Bob": ["false"], "Cy": ["true"]},
    }
    for (arm, model), essays in claims.items():
        with store.record(
            arm + model, protocol="solo", models=[model], rounds=1, tags={"arm": arm}
        ) as recorder:
            for subject, words in essays.items():
                recorder.problem(subject, question=subject, reference="- A fact")
                recorder.turn(
                    subject, 0, 1, "\n".join(f"- It is {word}" for word in words), finish_reason="stop"
                )

    def verdict(body):
        claim = body["messages"][0]["content"].rpartition("Statement:")[2].split("\n")[0]
        return "supported" if "true" in claim else "contradicted" if "false" in claim else "unverifiable"

    with MockServer(verdict, models=("gemma-3",)) as server:
        store.judge(models=["gemma-3"], base_url=server.url)
    for metric, delta in (("precision", (1 / 4 + 1 / 3) / 2), ("strict_precision", (1 / 6 + 1 / 3) / 2)):
        [row] = rows_of(store, "compare", "arm=solo", "arm=debate", pair="model", metric=metric)
        assert row["delta"] == pytest.approx(delta)
    # Cy has no precision in m0's debate. The cells have 1/2 and 1/3 alone, and 1 and 2/3 in debate.
    for level, solo, debate in (
        ("cell", [1 / 2, 1 / 3], [1, 2 / 3]),
        ("problem", [1 / 2, 1, 0, 0, 0, 1], [1, 1, 1, 0, 1]),
    ):
        _, row, _ = rows_of(store, "fit", "precision ~ arm", level=level)
        expected = fmean(solo) - fmean(debate), stats.ttest_ind(solo, debate).pvalue
        assert (row["estimate"], row["p"]) == pytest.approx(expected, rel=1e-4)

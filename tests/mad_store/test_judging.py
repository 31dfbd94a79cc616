import itertools
import json
import random
import re
from collections import defaultdict
from statistics import fmean

import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from tests.servers import SMALL, MockServer, completion, error

LABELS = ("supported", "contradicted", "unverifiable")
VENDORS = {"gemma-3": "google", "gpt-oss-20b": "openai", "gpt-oss-120b": "openai"}
FACTS = {name: [f"{name} did {deed}" for deed in ("this", "that", "more")] for name in ("Ada", "Bob", "Cy")}
REFUSAL = "I'm sorry, I don't know this person."


def bullets(claims):
    return "\n".join(f"- {claim}" for claim in claims)


def write(store, run, essays, *, facts=FACTS, model="qwen3-8b"):
    """`essays` maps each subject to its seats' final claims, or to a text."""
    seats = len(next(iter(essays.values())))
    with store.record(run, models=[model] * seats, rounds=2, task="biography", tags={"arm": run}) as recorder:
        for subject, finals in essays.items():
            recorder.problem(subject, question=subject, reference=bullets(facts[subject]))
            for agent in range(seats):
                recorder.turn(subject, agent, 1, "- A first draft", finish_reason="stop")
            for agent, final in enumerate(finals):
                text = final if isinstance(final, str) else bullets(final)
                recorder.turn(subject, agent, 2, text, finish_reason="stop")


def asked(body):
    prompt = body["messages"][0]["content"]
    return body["model"], *re.search(r"Source:\n(.*)\n\nStatement: (.*?)\n", prompt, re.DOTALL).groups()


def opinion(judge, source, claim):
    return random.Random(f"{judge}{source}{claim}").choice([*LABELS, *LABELS, None])


@pytest.fixture
def server():
    with MockServer(
        lambda body: f"Verdict: {opinion(*asked(body))}", models=tuple(VENDORS), window=8192
    ) as mock:
        yield mock


@pytest.fixture
def judge(mad, server):
    def run(*flags, judges=("gemma-3",)):
        models = [word for name in judges for word in ("--model", name)]
        return mad("judge", *flags, *models, "--base-url", server.url, "--format", "json")

    return run


def reference_kappa(labels):
    """statsmodels' kappa per pair of judges and direction, from {judge: {(direction, …): label}}."""
    found = {}
    for (a, b), direction in itertools.product(
        itertools.combinations(sorted(labels), 2), ("claims", "facts")
    ):
        pairs = [(label, labels[b][key]) for key, label in labels[a].items() if key[0] == direction]
        table = [[pairs.count((one, other)) for other in LABELS] for one in LABELS]
        varied = len({label for pair in pairs if all(pair) for label in pair}) > 1
        found[a, b, direction] = cohens_kappa(table, return_results=False) if varied else None
    return found


def kappas(rows):
    return {(row["judge_a"], row["judge_b"], row["direction"]): row["kappa"] for row in rows}


def mean(values):
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def test_scores_equal_plain_loops(mad, store, judge):
    draw = random.Random(0)
    runs = {
        run: {
            subject: [[f"Claim {n}" for n in draw.sample(range(9), draw.randint(1, 5))] for _ in range(3)]
            for subject in FACTS
        }
        for run in ("debate", "control")
    }
    runs["debate"]["Ada"][1] = REFUSAL
    runs["control"]["Cy"] = [REFUSAL, "", REFUSAL]
    for run, essays in runs.items():
        write(store, run, essays)
    assert judge(judges=VENDORS).code == 0

    labels, scores = defaultdict(dict), defaultdict(dict)
    for name, run, subject in itertools.product(VENDORS, runs, FACTS):
        given = defaultdict(list)
        for agent, claims in enumerate(runs[run][subject]):
            if isinstance(claims, str):
                continue
            for direction, source, units in (
                ("claims", FACTS[subject], claims),
                ("facts", claims, FACTS[subject]),
            ):
                for unit in units:
                    given[direction].append(opinion(name, bullets(source), unit))
                    labels[name][direction, run, subject, agent, unit] = given[direction][-1]
        right, wrong = given["claims"].count("supported"), given["claims"].count("contradicted")
        scores["precision"][run, subject, name] = right / (right + wrong) if right + wrong else None
        scores["strict_precision"][run, subject, name] = (
            right / len(given["claims"]) if any(given["claims"]) else None
        )
        scores["recall"][run, subject, name] = given["facts"].count("supported") / 9

    rows = mad("factuality", "--format", "json").rows
    subjects = mad("factuality", "--by-problem", "--format", "json").rows
    assert (len(rows), len(subjects)) == (8, 24)
    for metric, score in scores.items():
        for place in itertools.product(runs, FACTS):
            openai = mean([score[*place, "gpt-oss-20b"], score[*place, "gpt-oss-120b"]])
            score[*place, "panel"] = mean([score[*place, "gemma-3"], openai])
        assert {(row["run"], row["problem"], row["judge"]): row[metric] for row in subjects} == pytest.approx(
            score
        )
        for row in rows:
            assert row[metric] == pytest.approx(
                mean(score[row["run"], subject, row["judge"]] for subject in FACTS)
            )
    for row in rows:
        assert (row["refusals"], row["empty"], row["unjudged"]) == (
            (1, 0, 0) if row["run"] == "debate" else (2, 1, 0)
        )
        own = [labels[name] for name in VENDORS if row["judge"] in (name, "panel")]
        assert row["unparsed"] == sum(
            key[1] == row["run"] and not label for one in own for key, label in one.items()
        )

    assert kappas(mad("factuality", "--agreement", "--format", "json").rows) == pytest.approx(
        reference_kappa(labels)
    )
    listed = mad("factuality", "--disagreements", "--format", "json").rows
    disputed = {}
    for key in labels["gemma-3"]:
        sides = [
            ", ".join(name for name in sorted(VENDORS) if labels[name][key] == label) or None
            for label in LABELS
        ]
        if sides.count(None) < 2:
            disputed[key] = sides
    keys = ("direction", "run", "problem", "agent", "claim")
    assert {tuple(map(row.get, keys)): list(map(row.get, LABELS)) for row in listed} == disputed

    flat = mad("factuality", "debate", "--vendor", "gpt-oss-20b=other", "--format", "json").rows
    assert flat[3]["recall"] == pytest.approx(fmean(row["recall"] for row in flat[:3]))
    [row] = mad(
        "compare", "debate", "control", "--pair", "task", "--metric", "recall", "--format", "json"
    ).rows
    recall = {row["run"]: row["recall"] for row in rows if row["judge"] == "panel"}
    assert row["delta"] == pytest.approx(recall["control"] - recall["debate"])


@pytest.mark.parametrize(
    ("silent_on", "own"),
    [
        ("", (None, None)),
        (" did ", (1, None)),
        ("Claim", (None, 2 / 3)),
        ("Ada", (1, 1 / 2)),
    ],
    ids=["everything", "facts", "claims", "one subject"],
)
def test_a_judge_without_a_label_gives_no_score(mad, store, judge, server, silent_on, own):
    write(store, "run", {"Ada": [["Claim on Ada"]], "Bob": [["Claim on Bob"]], "Cy": [REFUSAL]})

    def answer(body):
        name, _, statement = asked(body)
        return "Hard to say." if name == "gemma-3" and silent_on in statement else "Verdict: supported"

    server.answer = answer
    assert judge(judges=["gemma-3", "gpt-oss-20b"]).code == 0
    result = mad("factuality", "--format", "json")
    scores = {row["judge"]: (row["strict_precision"], row["recall"]) for row in result.rows}
    assert scores == {"gemma-3": own, "gpt-oss-20b": (1, 2 / 3), "panel": (1, 2 / 3)}
    assert "gemma-3 gave no verdict in" in result.err
    assert "gpt-oss-20b gave no verdict" not in result.err


def test_a_judge_never_labels_a_claim_twice(mad, store, judge, server):
    write(store, "first", {"Ada": [["One", "Two"], ["Two", "Two", "Three"]]})
    [row] = judge().rows
    assert (row["generated"], row["reused"]) == (3 + 6, 2)
    assert (judge().rows[0]["earlier"], len(server.requests)) == (11, 9)

    write(store, "second", {"Ada": [["One", "Two"], ["Four", "Three"]], "Bob": [["One"], ["One"]]})
    write(store, "revised", {"Ada": [["One"]]}, facts={"Ada": ["Ada did this"]})
    [row] = judge("second", "revised").rows
    assert (row["generated"], row["reused"]) == ((1 + 3) + (1 + 3) + (1 + 1), (3 + 3) + (1 + 3))
    assert len({json.dumps(body["messages"]) for body in server.requests}) == len(server.requests) == 19
    copies = store.verdicts.filter(lambda v: (v.claim == "Three") & (v.run == "second")).to_pandas()
    assert list(copies.completion) == [f"Verdict: {opinion('gemma-3', bullets(FACTS['Ada']), 'Three')}"]
    assert mad("verify").code == 0


def test_it_resumes_and_leaves_unjudged_subjects_out(mad, store, judge, server):
    write(store, "run", {"Ada": [["One"]], "Bob": [["Two", "Three"]], "Cy": [REFUSAL]})
    write(store, "later", {"Ada": [["Four"]], "Cy": [REFUSAL]})
    assert judge("run", judges=["gpt-oss-20b"]).code == 0
    working = server.answer
    server.answer = lambda body: error(422, "broken") if asked(body)[2] == "Two" else working(body)
    failed = judge("run", "--engine-option", "patience=0.1")
    assert failed.code == 2
    assert "broken" in failed.err

    result = mad("factuality", "--format", "json")
    assert [(row["problems"], row["unjudged"]) for row in result.rows] == [
        *[(0, 4), (0, 4), (0, 8)],
        *[(2, 1), (3, 0), (2, 1)],
    ]
    assert {row["recall"] for row in result.rows[:3]} == {None}
    assert "gemma-3 has 5 verdicts still to give" in result.err
    assert mad("factuality", "run", "--judge", "gpt-oss-20b", "--format", "json").rows[-1]["problems"] == 3

    server.answer = working
    assert judge("run").rows[0]["generated"] == 1
    server.models = ()  # With nothing to do, the judge is not even looked for.
    assert judge("run").rows[0]["generated"] == 0


def test_shards_make_the_whole(mad, store, judge):
    write(store, "run", {subject: [["One"]] for subject in FACTS})
    assert [judge("--shard", shard).rows[0]["generated"] for shard in ("0/2", "1/2", "0/1")] == [8, 4, 0]


def test_an_unfinished_problem_is_not_judged(store, judge, server):
    with store.record("run", models=["a", "b"], rounds=1) as recorder:
        for subject, seats in (("Ada", 2), ("Bob", 1)):
            recorder.problem(subject, question=subject, reference="- A fact")
            for agent in range(seats):
                recorder.turn(subject, agent, 1, f"- {subject} lived")
    assert judge().code == 0
    assert {asked(body)[2] for body in server.requests} == {"Ada lived", "A fact"}


def test_a_cut_off_text_gives_no_label(store, judge, server):
    write(store, "run", {"Ada": [["One", "long " * 9000]]})
    server.answer = lambda body: "It seems supported, though on second thought it is contradicted"
    result = judge("--max-tokens", 4)
    assert "ran out of room in 5 texts" in result.err
    verdicts = store.verdicts.to_pandas()
    assert (verdicts.label.count(), verdicts.truncated.sum(), verdicts.overflow.sum()) == (0, 1, 4)

    server.answer = lambda body: completion("Contradicted", reasoning="supported")
    assert judge("--name", "again").rows[0]["vendor"] == "google"
    again = store.verdicts.filter(lambda v: (v.judge == "again") & (v.claim == "One")).to_pandas()
    assert (list(again.label), list(again.reasoning)) == (["contradicted"], ["supported"])


def test_prompts_with_one_source_are_sent_together(store, judge, server):
    for run in ("a", "b"):
        write(store, run, {subject: [[f"{run} {subject} {n}"] for n in range(2)] for subject in FACTS})
    assert judge("--engine-option", "concurrency=1").code == 0
    stretches = [source for source, _ in itertools.groupby(asked(body)[1] for body in server.requests)]
    assert len(stretches) == len(set(stretches)) == 3 + 12


def test_a_shared_vendor_is_told(mad, store, judge):
    write(store, "run", {"Ada": [["One"]]}, model="unsloth/gemma-4-12b")
    note = "gemma-3 shares its vendor (google) with unsloth/gemma-4-12b"
    assert note in judge().err
    assert note in mad("factuality").err
    assert "shares" not in judge(judges=["gpt-oss-20b"]).err


def test_bad_requests_are_named(mad, store, judge):
    with store.record("sums", models=["a"]) as recorder:
        recorder.problem("1", gold=4)
        recorder.turn("1", 0, 1, "4")
    write(store, "run", {"Ada": [["One"]]})
    assert "No judge has labelled run" in mad("factuality").err
    assert "no biographies in sums" in judge("sums").err
    assert "MODEL=NAME" in judge("--vendor", "gemma=google").err
    assert "another --name" in judge("--name", "panel").err
    assert "no shard 2/2" in judge("--shard", "2/2").err
    assert judge().code == 0
    assert 'name the vendor "google"' in judge("--vendor", "gemma-3=x").err
    assert "takes two judges" in mad("factuality", "--agreement").err
    assert "Their judges: gemma-3" in mad("factuality", "--judge", "gemma").err


@pytest.mark.model
def test_two_real_judges_label_a_debate_and_its_control(mad, store, tmp_path):
    references = {
        "Alan Turing": "- Alan Turing was an English mathematician",
        "Grace Hopper": "- Grace Hopper was an American computer scientist",
    }
    (tmp_path / "people.json").write_text(json.dumps(references))
    shape = ["--agents", 2, "--rounds", 2, "--control", "uniform", "--max-tokens", 24, "--name", "bio"]
    engine = ["--engine", "transformers", "--model", SMALL]
    assert mad("run", *engine, "--task", tmp_path / "people.json", *shape).code == 0
    panel = [
        "judge",
        *engine,
        "--model",
        SMALL.replace("135M", "360M"),
        "--max-tokens",
        48,
        "--format",
        "json",
    ]
    first = mad(*panel)
    assert all(row["generated"] for row in first.rows)
    assert "shares its vendor" in first.err
    assert not any(row["generated"] for row in mad(*panel).rows)

    rows = mad("factuality", "--format", "json").rows
    assert [(row["problems"], row["unjudged"]) for row in rows] == [(2, 0)] * 6
    labels = defaultdict(dict)
    for row in store.verdicts.to_pyarrow().to_pylist():
        labels[row["judge"]][row["direction"], row["run"], row["problem"], row["agent"], row["position"]] = (
            row["label"]
        )
    agreement = mad("factuality", "--agreement", "--format", "json").rows
    assert sum(row["pairs"] for row in agreement) > 0
    assert kappas(agreement) == pytest.approx(reference_kappa(labels))

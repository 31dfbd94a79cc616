import itertools
import json
import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mad_store.generators import personas
from mad_store.generators.personas import embedding, search, selection
from mad_store.schemas.errors import MadError
from tests.servers import SMALL


def unit(matrix):
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def log_det(vectors, team):
    sign, value = np.linalg.slogdet(vectors[list(team)] @ vectors[list(team)].T)
    return value if sign > 0 else -math.inf


def min_distance(vectors, team):
    return min(1 - vectors[a] @ vectors[b] for a, b in itertools.combinations(team, 2))


def exact_log_det(vectors, team):
    """Elimination in rational numbers, which loses nothing however close two members are."""
    rows = [[Fraction(value) for value in vectors[member]] for member in team]
    gram = [[sum(a * b for a, b in zip(one, other, strict=True)) for other in rows] for one in rows]
    total = 0.0
    for place, pivot in enumerate(gram):
        if not pivot[place]:
            return -math.inf
        total += math.log(pivot[place])
        for row in gram[place + 1 :]:
            share = row[place] / pivot[place]
            row[:] = [value - share * above for value, above in zip(row, pivot, strict=True)]
    return total


def brute_force(score, vectors, size):
    teams = itertools.combinations(range(len(vectors)), size)
    return list(max(teams, key=lambda team: round(score(vectors, team), 9)))


def case(seed):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(11, random.choice([6, 12, 80]))) + random.choice([0, 3, 10])
    if seed % 2:
        matrix[random.choice(11, 3)] = matrix[random.choice(11, 3)]
    if seed % 3 == 0:
        matrix[2] = matrix[7] + 1e-3 * random.normal(size=matrix.shape[1])
    return unit(matrix), int(random.integers(2, 6))


@pytest.fixture
def saved(tmp_path):
    def save(matrix, name="e.npy"):
        np.save(tmp_path / name, matrix)
        return tmp_path / name

    return save


@pytest.mark.parametrize("seed", range(40))
def test_selection_equals_brute_force(seed, monkeypatch):
    monkeypatch.setattr(search, "_BATCH_VALUES", [1, 200, 2**18][seed % 3])
    vectors, size = case(seed)
    for objective, score in (("maxdet", log_det), ("maxmin", min_distance)):
        [row] = selection.select(vectors, size, objective, ladder=False)
        assert row["members"] == brute_force(score, vectors, size)
        assert row["log_det"] == pytest.approx(log_det(vectors, row["members"]), abs=1e-8)
        assert row["min_distance"] == pytest.approx(min_distance(vectors, row["members"]))


@pytest.mark.parametrize("noise", [1e-4, 1e-6, 1e-8])
@pytest.mark.parametrize("seed", range(3))
def test_every_team_is_nearly_singular(noise, seed):
    random = np.random.default_rng(seed)
    vectors = unit(
        random.normal(size=(8, 2)) @ random.normal(size=(2, 6)) + noise * random.normal(size=(8, 6))
    )
    [row] = selection.select(vectors, 4, "maxdet", ladder=False)
    assert row["members"] == brute_force(exact_log_det, vectors, 4)
    assert row["log_det"] == pytest.approx(exact_log_det(vectors, row["members"]), abs=1e-5)


@pytest.mark.parametrize("objective", ["maxdet", "maxmin"])
def test_ties_go_to_the_first_team(objective):
    def best(matrix, size):
        return selection.select(unit(matrix), size, objective, ladder=False)[0]["members"]

    assert best(np.eye(50), 7) == [0, 1, 2, 3, 4, 5, 6]
    assert best(np.eye(50) + 1, 7) == best(np.eye(50) - 1 / 50, 7) == [0, 1, 2, 3, 4, 5, 6]
    assert best(np.eye(50) + 10, 25) == list(range(25))
    assert best(np.repeat(np.eye(25) + 1, 2, axis=0), 7) == [0, 2, 4, 6, 8, 10, 12]
    assert best(np.eye(50) + np.kron(np.eye(10), np.ones((5, 5))), 10) == list(range(0, 50, 5))
    assert best(np.repeat(np.eye(9), 2, axis=0), 7) == [0, 2, 4, 6, 8, 10, 12]


@pytest.mark.parametrize("seed", range(30))
def test_tied_and_nearly_tied_pools_equal_brute_force(seed):
    random = np.random.default_rng(seed)
    groups = random.integers(0, 1 + seed % 4, 10)
    matrix = (
        np.eye(10) + random.uniform(0, 2, 10)[groups] * (groups[:, None] == groups) + random.uniform(0, 2)
    )
    matrix += [0, 1e-7, 1e-2][seed % 3] * random.normal(size=(10, 10))
    matrix[random.choice(10, seed % 2 * 2)] = matrix[random.choice(10, seed % 2 * 2)]
    vectors, size = unit(matrix), int(random.integers(2, 7))
    for objective, score in (("maxdet", log_det), ("maxmin", min_distance)):
        [row] = selection.select(vectors, size, objective, ladder=False)
        assert row["members"] == brute_force(score, vectors, size)


@pytest.mark.parametrize(("count", "size"), [(12, 3), (9, 4), (7, 2)])
def test_the_ladder_climbs_the_deciles(mad, saved, count, size):
    matrix = np.random.default_rng(count).normal(size=(count, 20)) + 1
    teams = list(itertools.combinations(range(count), size))
    scores = pd.Series([log_det(unit(matrix), team) for team in teams])
    expected = [scores.idxmin(), *scores.groupby(pd.qcut(scores, 10, labels=False)).idxmax()]
    rows = mad("personas", "--embeddings", saved(matrix), "--size", size, "--ladder", "--format", "json").rows
    assert [(row["rung"], tuple(row["members"])) for row in rows] == [
        (n, teams[t]) for n, t in enumerate(expected)
    ]
    assert [row["log_det"] for row in rows] == pytest.approx(list(scores[expected]))


def test_a_singular_rung_is_null_and_no_store_is_made(mad, saved, store):
    matrix = np.random.default_rng(0).normal(size=(9, 20))
    matrix[5] = 3 * matrix[1]
    result = mad("personas", "--embeddings", saved(matrix), "--size", 3, "--ladder", "--format", "json")
    bottom = json.loads(result.out, parse_constant=pytest.fail)[0]
    assert (bottom["members"], bottom["log_det"]) == ([0, 1, 5], None)
    assert not store.path.exists()


@pytest.mark.parametrize("against", ["maxmin", "file"])
def test_agreement_equals_scipy(mad, saved, against):
    first, noise = np.random.default_rng(1).normal(size=(2, 12, 10))
    teams = list(itertools.combinations(range(12), 3))
    ours = [log_det(unit(first), team) for team in teams]
    if against == "maxmin":
        theirs = [min_distance(unit(first), team) for team in teams]
    else:
        theirs, against = (
            [log_det(unit(first + noise), team) for team in teams],
            saved(first + noise, "b.npy"),
        )
    ladder = np.argsort(ours)[[0, *range(21, 220, 22)]]
    percentiles = [stats.percentileofscore(theirs, theirs[team], kind="weak") / 100 for team in ladder]
    [row] = mad("personas", "--embeddings", saved(first), "--against", against, "--format", "json").rows
    assert row["spearman"] == pytest.approx(stats.spearmanr(ours, theirs).statistic)
    assert row["ladder_spearman"] == pytest.approx(stats.spearmanr(range(11), percentiles).statistic)
    assert [row["bottom_percentile"], row["top_percentile"]] == pytest.approx(percentiles[::10])


@pytest.mark.parametrize(
    ("matrix", "flags", "cause"),
    [
        (np.array([{}, {}, {}]), [], "cannot read it as a .npy file of numbers"),
        (np.ones(5), [], "shape (5,)"),
        (np.array([["a"], ["b"], ["c"]]), [], "matrix of real numbers"),
        (np.diag([1.0, 0, 1]), [], "row 1 (from 0) is all zeros"),
        (np.diag([1.0, 1, np.nan]), [], "row 2 (from 0)"),
        (np.eye(4), ["--size", 5], "size from 1 to 4"),
        (np.eye(4), ["--ladder"], "3 of 4 personas make 4"),
        (np.eye(50), ["--size", 7, "--ladder"], "make 99,884,400"),
        (np.ones((1001, 1)), [], "limit is 1,000"),
        (np.eye(2)[[0, 1, 0, 1]], [], "span 2 dimensions"),
        (np.eye(4), ["--pool", "moderate"], "4 rows for 50 personas"),
        (np.eye(4), ["--model", "m"], "either --model"),
    ],
)
def test_bad_input_is_named(mad, saved, matrix, flags, cause):
    result = mad("personas", "--embeddings", saved(matrix), *flags)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_a_search_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(search, "MAX_STEPS", 10_000)
    with pytest.raises(MadError, match="limit of 200 partial sets"):
        selection.select(unit(np.random.default_rng(0).normal(size=(50, 64))), 7, "maxdet", ladder=False)


def test_the_pools_are_distinct_and_light_to_import():
    everyone = personas.load_pool("moderate") + personas.load_pool("extreme")
    assert len({one.name for one in everyone}) == len({one.description for one in everyone}) == 100
    assert personas.named("cat").prompt.startswith("You are a pampered house cat")
    code = "import sys, mad_store.generators.personas; print({'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", 'name,description\nowl,"a wise, slow owl"\nfox,a sly fox\n'),
        (
            "p.csv",
            "\ufeffMy personas\r\n\r\nDescription;NAME\r\na wise, slow owl;owl\r\n;\r\na sly fox ;fox\r\n",
        ),
        ("p.txt", "Callsign\tDescription\nowl\ta wise, slow owl\nfox\ta sly fox"),
        ("p.txt", "# mine\nowl\tYou are a wise, slow owl.\n\nfox\ta sly fox\n"),
        ("p.toml", 'owl = "a wise, slow owl"\nfox = "a sly fox"'),
        ("p.json", '{"owl": "a wise, slow owl", "fox": "a sly fox"}'),
        (
            "p.jsonl",
            '{"persona": "owl", "prompt": "You are a wise, slow owl."}\n'
            '{"persona": "fox", "prompt": "a sly fox"}',
        ),
    ],
)
def test_a_pool_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    found = [(one.name, one.prompt) for one in personas.load_pool(tmp_path / name)]
    assert found == [("owl", "You are a wise, slow owl."), ("fox", "You are a sly fox.")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "a wise, slow owl\na sly fox\n"),
        ("p.txt", "Description\na wise, slow owl\na sly fox\n"),
        ("p.json", '["a wise, slow owl", "a sly fox"]'),
    ],
)
def test_personas_without_names_go_by_their_text(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert [one.name for one in personas.load_pool(tmp_path / name)] == ["a wise, slow owl", "a sly fox"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.csv", "name,description\na,an owl\na,a fox\n", 'row 3 repeats "a" from row 2'),
        ("p.csv", "name,description\na,\n", "row 2 needs a description"),
        ("p.csv", "owl,a wise owl\n", "cannot tell which text"),
        ("p.txt", "Nick\tBlurb\nowl\ta wise owl\n", "row 1: cannot tell which text"),
        ("p.csv", "name,description\n", "holds no personas"),
        ("p.toml", "owl = wise", "not valid TOML"),
    ],
)
def test_a_faulty_pool_is_named(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(MadError, match=cause):
        personas.load_pool(tmp_path / name)


@pytest.mark.shared
def test_the_papers_appendix_can_be_pasted(data, tmp_path):
    paper = (data.parent / "papers" / "beyond-symmetric-agents.txt").read_text()
    appendix = paper[paper.index("Appendix L The Persona Set") :]
    (tmp_path / "pool.txt").write_text(appendix)
    expected = [line.split("\t") for line in appendix.splitlines() if "\t" in line][1:]
    assert len(expected) == 50
    assert [[one.name, one.description] for one in personas.load_pool(tmp_path / "pool.txt")] == expected


@pytest.mark.model
def test_real_embeddings(mad):
    import torch
    from transformers import AutoModel, AutoTokenizer

    pool = personas.load_pool("extreme")
    vectors = embedding.embed(SMALL, pool)
    tokenizer, model = (
        AutoTokenizer.from_pretrained(SMALL),
        AutoModel.from_pretrained(SMALL, dtype=torch.float32),
    )
    for row in (0, 17, 49):
        with torch.no_grad():
            mean = model(**tokenizer(pool[row].prompt, return_tensors="pt")).last_hidden_state[0].mean(dim=0)
        assert vectors[row] == pytest.approx((mean / mean.norm()).numpy(), abs=1e-5)

    best = brute_force(log_det, vectors, 3)
    [row] = mad("personas", "--model", SMALL, "--size", 3, "--format", "json").rows
    assert row["members"] == [pool[member].name for member in best]
    ladder = personas.choose(SMALL, 3, how="ladder")
    assert ladder[10].members == tuple(pool[member] for member in best)
    assert ladder[10].tags == {"rung": "10", "log_det": str(round(log_det(vectors, best), 3))}

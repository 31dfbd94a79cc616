"""From embeddings to rows: the best team, the ladder, and the agreement of two rankings."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np

from mad_store.generators.personas.embedding import embed, read_embeddings, unit_rows
from mad_store.generators.personas.objectives import OBJECTIVES, MaxDet, MaxMin, Objective, settled
from mad_store.generators.personas.pool import MAX_PERSONAS, load_pool
from mad_store.generators.personas.search import best_team
from mad_store.schemas.errors import MadError

MAX_SIZE = 50
MAX_RANKED = 2_500_000
"""Teams that a ladder or an agreement may rank. Five of 50 make 2,118,760."""

RUNGS = 11


def check(count: int, size: int, objective: str, *, every_team: bool) -> None:
    """Refuse what cannot be done, before any model is loaded."""
    if objective not in OBJECTIVES:
        raise MadError(f'There is no objective "{objective}". Choose {" or ".join(OBJECTIVES)}.')
    if count > MAX_PERSONAS:
        raise MadError(f"There are {count:,} personas, a row each, and the limit is {MAX_PERSONAS:,}.")
    if not 1 <= size <= min(count, MAX_SIZE):
        raise MadError(
            f"Cannot pick {size} of {count} personas. Give a size from 1 to {min(count, MAX_SIZE)}."
        )
    teams = math.comb(count, size)
    if every_team and not (size > 1 and RUNGS <= teams <= MAX_RANKED):
        raise MadError(
            f"A ladder or an agreement ranks every set, and takes {RUNGS} to {MAX_RANKED:,} sets of two or "
            f"more. {size} of {count} personas make {teams:,}. Change the size or the pool."
        )


def _every_team(count: int, size: int) -> np.ndarray:
    members = itertools.chain.from_iterable(itertools.combinations(range(count), size))
    return np.fromiter(members, dtype=np.int16).reshape(-1, size)


def _scores(objective: Objective, teams: np.ndarray) -> np.ndarray:
    batches = np.array_split(teams, 1 + teams.size // 50_000)
    return settled(np.concatenate([objective.scores(batch) for batch in batches]))


def _rungs(scores: np.ndarray) -> np.ndarray:
    """The minimum, the highest team at or below each of the first nine deciles, and the maximum."""
    below = np.argsort(scores, kind="stable")[np.arange(RUNGS - 1) * (len(scores) - 1) // (RUNGS - 1)]
    return np.append(below, scores.argmax())


def _measure(vectors: np.ndarray, objective: str, size: int) -> Objective:
    measure = OBJECTIVES[objective](vectors)
    if isinstance(measure, MaxDet) and measure.rank < size:
        raise MadError(
            f"The embeddings span {measure.rank} dimensions, so every set of {size} has a determinant of 0. "
            "Ask for a smaller set, add distinct personas, or use the maxmin objective."
        )
    return measure


def select(vectors: np.ndarray, size: int, objective: str, *, ladder: bool) -> list[dict[str, Any]]:
    """The best team or the ladder's teams, whose members are row numbers of the unit `vectors`."""
    measure = _measure(vectors, objective, size)
    if ladder:
        teams = _every_team(len(vectors), size)
        teams = teams[_rungs(_scores(measure, teams))]
    else:
        first = {vector.tobytes(): row for row, vector in reversed(list(enumerate(vectors)))}
        teams = best_team(measure, size, np.isin(np.arange(len(vectors)), list(first.values())))[None]
    measured = zip(teams.tolist(), MaxDet(vectors).scores(teams), MaxMin(vectors).scores(teams), strict=True)
    return [
        ({"rung": rung} if ladder else {})
        | {
            "members": members,
            "log_det": float(log_det) if np.isfinite(log_det) else None,
            "min_distance": float(distance) if size > 1 else None,
        }
        for rung, (members, log_det, distance) in enumerate(measured)
    ]


def _spearman(first: np.ndarray, second: np.ndarray) -> float | None:
    from scipy.stats import spearmanr

    constant = any((values == values[0]).all() for values in (first, second))
    return None if constant else float(spearmanr(first, second).statistic)


def agreement(first: tuple[np.ndarray, str], second: tuple[np.ndarray, str], size: int) -> dict[str, Any]:
    """How the second embeddings and objective rank all teams, and the ladder of the first."""
    teams = _every_team(len(first[0]), size)
    ours, theirs = (_scores(_measure(*side, size), teams) for side in (first, second))
    percentiles = np.array([np.mean(theirs <= theirs[team]) for team in _rungs(ours)])
    return {
        "teams": len(teams),
        "spearman": _spearman(ours, theirs),
        "ladder_spearman": _spearman(np.arange(RUNGS), percentiles),
        "bottom_percentile": float(percentiles[0]),
        "top_percentile": float(percentiles[-1]),
    }


def persona_rows(
    model: str | None,
    embeddings: str | Path | None,
    pool: str | Path | None,
    size: int,
    objective: str,
    *,
    ladder: bool,
    against: str | Path | None,
) -> list[dict[str, Any]]:
    """What `mad personas` prints."""
    if bool(model) == bool(embeddings):
        raise MadError("Give either --model, to embed the personas in it, or --embeddings FILE.npy.")
    if ladder and against:
        raise MadError("--against already compares the ladders. Leave out --ladder.")
    personas = load_pool(pool or "extreme")
    count = len(read_embeddings(Path(embeddings))) if embeddings and not pool else len(personas)
    check(count, size, objective, every_team=ladder or bool(against))

    def from_file(path: str | Path) -> np.ndarray:
        matrix = read_embeddings(Path(path))
        if len(matrix) != count:
            raise MadError(
                f"{path} has {len(matrix):,} rows for {count:,} personas. Give a row for each, in order."
            )
        return unit_rows(matrix, path)

    vectors = from_file(embeddings) if embeddings else embed(str(model), personas)
    if against in OBJECTIVES:
        other = vectors, str(against)
    elif str(against).lower().endswith(".npy"):
        other = from_file(str(against)), objective
    elif against:
        if embeddings and not pool:
            raise MadError(
                f"Name the --pool whose personas {embeddings} holds, so that {against} can embed them."
            )
        other = embed(str(against), personas), objective
    else:
        rows = select(vectors, size, objective, ladder=ladder)
        if pool or model:
            for row in rows:
                row["names" if embeddings else "members"] = [
                    personas[member].name for member in row["members"]
                ]
        return rows
    return [{"objective": objective, "against": str(against)} | agreement((vectors, objective), other, size)]

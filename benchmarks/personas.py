"""Exact MaxDet for 7 of 50 personas on real embeddings, against batched slogdet.

The baseline scores a sample of the teams and its time is scaled up, since every team costs the same.
"""

import math
from collections.abc import Iterator
from itertools import chain, combinations

import numpy as np

from benchmarks.inputs import kept, size
from benchmarks.measure import call, in_turn
from benchmarks.rows import Row
from mad_store.generators.personas import load_pool
from mad_store.generators.personas.embedding import embed
from mad_store.generators.personas.selection import select

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZE = 7
SAMPLE = size(32, 12)
"""Personas whose teams make the sample: 3,365,856 teams."""


def exhaustive(vectors: np.ndarray) -> list[int]:
    """A batch per first two members. The other five are a slice of one array, so Python enumerates little."""
    count, cosines = len(vectors), vectors @ vectors.T
    tails = np.fromiter(chain.from_iterable(combinations(range(count), SIZE - 2)), np.intp)
    tails = tails.reshape(-1, SIZE - 2)
    best: tuple[float, list[int]] = -math.inf, []
    for head in combinations(range(count - SIZE + 2), 2):
        for start in range(len(tails) - math.comb(count - head[1] - 1, SIZE - 2), len(tails), 20_000):
            batch = tails[start : start + 20_000]
            teams = np.hstack([np.broadcast_to(head, (len(batch), 2)), batch])
            scores = np.linalg.slogdet(cosines[teams[:, :, None], teams[:, None, :]])[1]
            best = max(best, (scores.max(), teams[scores.argmax()].tolist()))
    return best[1]


def maxdet() -> Iterator[Row]:
    vectors = np.load(kept("personas.npy", lambda path: np.save(path, embed(MODEL, load_pool("extreme")))))
    [ours] = in_turn(call(lambda: select(vectors, SIZE, "maxdet", ladder=False)[0]["members"]))
    # The sample holds our team, so the baseline must find it there too.
    others = [row for row in range(len(vectors)) if row not in ours.result]
    rows = sorted(ours.result + others[: SAMPLE - SIZE])
    baseline = call(exhaustive, vectors[rows])()
    assert [rows[member] for member in baseline.result] == ours.result
    timed, teams = math.comb(SAMPLE, SIZE), math.comb(len(vectors), SIZE)
    work = f"exact MaxDet, {SIZE} of {len(vectors)} personas in SmolLM2-135M"
    against = f"batched `slogdet`, scaled up from {timed:,} of {teams:,} teams"
    yield Row(work, ours, against, baseline.seconds * teams / timed, faster=200)


PARTS = (maxdet,)

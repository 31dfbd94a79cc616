import random

import pytest

from mad_store import Store
from tests.random_stores import fill, random_run, random_runs


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    runs, rng = random_runs(6), random.Random(6)
    runs.append(random_run(rng, "wide", "sample", ["fair"] * 19, 1, runs[0].problems, shape="partial"))
    return fill(Store(tmp_path_factory.mktemp("ensembles") / "runs.mad"), runs), runs

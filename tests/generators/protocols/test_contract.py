"""What holds for every protocol: ours, with their options, and a user's."""

import itertools
from collections import Counter

import pytest

from mad_store import Store
from mad_store.protocols import PROTOCOLS
from mad_store.schemas.prompts import prompt_hash, unpack
from tests.generators.protocols.scenes import MINE, draws_in, referred, saw, traced, turns_of
from tests.scripted import script

CASES = {
    **{name: {"protocol": name} for name in PROTOCOLS},
    "solo": {"protocol": "solo", "rounds": 2},
    "ring": {"topology": "ring", "agents": 4, "memory": 1},
    "judged": {"until": "consensus", "anonymous": True, "judge": "j"},
    "moderated": {"protocol": "{}/mine.py:moderated"},
    "mine": {"protocol": "{}/mine.py:debate"},
}
TASK = {"models": "m", "task": "arithmetic", "limit": 4, "name": "r"}


class Whole:
    """A case, run from start to end."""

    def __init__(self, case, folder):
        (folder / "mine.py").write_text(MINE)
        self.options = TASK | case | {"protocol": case.get("protocol", "debate").format(folder)}
        self.store = Store(folder / "whole.mad")
        with pytest.MonkeyPatch.context() as patch:
            fake = script(patch, traced)
            [self.planned] = self.store.run(**self.options, dry_run=True).to_pyarrow().to_pylist()
            [self.row] = self.store.run(**self.options).to_pyarrow().to_pylist()
        self.sent = {request.seed: request for _, request in fake.sent}
        self.requests = len(fake.sent)
        self.turns = turns_of(self.store, "r")


@pytest.fixture(scope="module", params=CASES)
def whole(request, tmp_path_factory):
    return Whole(CASES[request.param], tmp_path_factory.mktemp("contract"))


def facts(turns):
    return {
        (problem, key): {**turn, "seconds": None}
        for problem, own in turns.items()
        for key, turn in own.items()
    }


def test_each_prompt_holds_exactly_what_saw_lists_and_replays(whole):
    questions = {row["problem_key"]: row["question"] for row in whole.store.problems.to_pyarrow().to_pylist()}
    assert whole.requests == len(whole.sent) == whole.row["generated"] > 0
    for turns in whole.turns.values():
        texts = {key: turn["completion"] for key, turn in turns.items()}
        for turn in (turn for turn in turns.values() if turn["model"]):
            messages = whole.sent[turn["seed"]].messages
            assert set(referred(turn)) == saw(turn)
            assert draws_in(messages) == [turns[key]["seed"] for key in referred(turn) if turns[key]["model"]]
            assert unpack(turn["prompt"], questions[turn["problem_key"]], texts) == messages
            assert prompt_hash(messages) == turn["prompt_hash"]
            assert not (turn["unaided"] and any(agent != turn["agent"] for agent, *_ in saw(turn)))
            roles = [message["role"] for message in messages if message["role"] != "system"]
            assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]


def test_each_debater_casts_one_ballot_a_round(whole):
    for turns in whole.turns.values():
        cast = Counter((turn["round"], turn["agent"]) for turn in turns.values() if turn["ballot"])
        rounds = range(1, max(turn["round"] for turn in turns.values()) + 1)
        assert cast == Counter(itertools.product(rounds, range(whole.row["agents"])))


def test_the_dry_run_bounds_the_count(whole):
    assert whole.row["generated"] <= whole.planned["generate"]
    assert whole.row["turns"] == sum(map(len, whole.turns.values())) <= whole.planned["turns"]
    full = all(max(round for _, round, *_ in turns) == whole.row["rounds"] for turns in whole.turns.values())
    assert (whole.row["generated"] == whole.planned["generate"]) == full


def test_stopped_at_any_turn_it_resumes_to_the_same_requests(whole, store, monkeypatch):
    """Each problem loses every fourth turn once, and between them they lose one at every place."""
    seeds = [
        [turn["seed"] for _, turn in sorted(turns.items()) if turn["model"]] for turns in whole.turns.values()
    ]
    doomed = {seed for problem, own in enumerate(seeds) for seed in own[problem :: len(seeds)]}

    def reply(model, request):
        assert request.messages == whole.sent[request.seed].messages
        if request.seed in doomed:
            doomed.remove(request.seed)
            return OSError("killed")
        return traced(model, request)

    fake, losses = script(monkeypatch, reply), len(doomed)
    while store.run(**whole.options).failed.sum().execute():
        pass
    assert len(fake.sent) == whole.requests + losses
    assert facts(turns_of(store, "r")) == facts(whole.turns)


@pytest.mark.parametrize("whole", ["ring", "khan", "judged", "moderated"], indirect=True)
def test_shards_give_the_same_run(whole, store, monkeypatch):
    fake = script(monkeypatch, traced)
    for shard in ((1, 2), (0, 2), (0, 1)):
        store.run(**whole.options, shard=shard)
    assert len(fake.sent) == whole.requests
    assert facts(turns_of(store, "r")) == facts(whole.turns)
    assert store.verify().count().execute() == 0


def test_the_run_is_complete_and_its_default_vote_is_that_of_a_plain_loop(whole):
    [run] = whole.store.sql("SELECT rule, status FROM runs").to_pyarrow().to_pylist()
    expected = {}
    for problem, turns in whole.turns.items():
        last = max(turn["round"] for turn in turns.values())
        voters = (
            (lambda turn: turn["role"] == "judge")
            if run["rule"] == "judge"
            else (lambda turn: turn["ballot"])
        )
        cast = Counter(
            turn["answer"] for _, turn in sorted(turns.items()) if turn["round"] == last and voters(turn)
        )
        del cast[None]
        winner, votes = max(cast.items(), key=lambda pair: pair[1], default=(None, 0))
        expected[problem] = None if run["rule"] == "majority" and 2 * votes <= whole.row["agents"] else winner
    rows = whole.store.vote(by_problem=True).to_pyarrow().to_pylist()
    assert (run["status"], {row["problem"]: row["answer"] for row in rows}) == ("complete", expected)

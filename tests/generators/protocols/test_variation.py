"""A plan may be given turns, and have a seat, a peer's text or a template swapped."""

import pytest
from msgspec.structs import replace

from mad_store.db.handle import Handle
from mad_store.generators.design.flags import design_run, read_flags
from mad_store.generators.design.planning import Planner
from mad_store.generators.running.scheduler import Scheduler
from mad_store.generators.running.variation import Variation
from mad_store.ops.generating import generate
from tests.generators.protocols.scenes import saw, traced, turns_of
from tests.scripted import script


@pytest.fixture
def vary(store, monkeypatch):
    """Run a parent and then a variation of it. Gives both transcripts, and the new requests by place."""
    fake = script(monkeypatch, traced)

    def run(edits=(), from_round=2, anonymous=False, **changes):
        options = {"models": ["a", "b", "c"], "task": "arithmetic", "limit": 1, "anonymous": anonymous}
        store.run(**options, name="parent")
        fake.sent.clear()
        handle, planner = Handle(store.path), Planner([])
        [plan] = planner.plan(design_run(read_flags(options | {"name": "fork"}, study=False), None, list))

        def given(prompt, problem, stored):
            request, turn = prompt.request, stored["parent"].get(prompt.request.place)
            if (request.agent, request.round) in edits:
                return replace(turn, run="fork", completion="EDITED", edited=True)
            reached = request.round >= from_round or any(not seen.event.origin for seen in prompt.seen)
            return None if reached else replace(turn, run="fork", origin="parent")

        changes = {key: change(plan) for key, change in changes.items()}
        variation = Variation(given=given, chance=plan.draws, **changes)
        parent = list(handle.events("runs", ["parent"]))
        plan = replace(plan, draws="salted", family="fork", donors=parent, variation=variation)
        generate(handle, [plan], Scheduler(planner.models), (0, 1), lambda *_: None)
        old, new = (turns_of(store, name)["0"] for name in ("parent", "fork"))
        places = {turn["seed"]: key for key, turn in new.items()}
        return (
            old,
            new,
            {places[request.seed]: (model, str(request.messages)) for model, request in fake.sent},
        )

    return run


def test_an_edit_reaches_what_saw_it_and_the_rest_is_copied(vary):
    old, new, sent = vary(edits=[(1, 2)], from_round=9, anonymous=True)
    assert sent.keys() == {(0, 3), (1, 3), (2, 3)}
    assert all(text.count("EDITED") == 1 for _, text in sent.values())
    assert all(new[key]["prompt"] == old[key]["prompt"] for key in [(0, 2), (2, 2)])
    assert not {new[key]["seed"] for key in sent} & {turn["seed"] for turn in old.values()}


def test_a_seat_a_peer_and_a_template_are_swapped_from_a_round_on(vary):
    _, new, sent = vary(
        from_round=3,
        seat=lambda plan: lambda ask: (plan.start.seats[2], plan.models[2]) if ask.agent == 0 else None,
        withholds=lambda plan: lambda ask, turn: ask.round >= 3 and turn.agent == 1 != ask.agent,
        templates=lambda plan: lambda round: {"update": "NEW {peers}"} if round >= 3 else {},
    )
    assert [(sent[seat, 3][0], new[seat, 3]["model"]) for seat in range(3)] == [
        ("c", "c"),
        ("b", "b"),
        ("c", "c"),
    ]
    text = sent[2, 3][1]
    assert (text.count("NEW"), text.count("Agent 2 wrote:\\n(no response)"), "[b draw" in text) == (
        1,
        2,
        False,
    )
    assert saw(new[2, 3]) == {(0, 1), (2, 1), (0, 2), (2, 2)}

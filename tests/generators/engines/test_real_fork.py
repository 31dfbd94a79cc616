import pytest

pytestmark = pytest.mark.vllm


def test_a_real_debate_reads_its_edit_and_the_effect_is_a_plain_loop(served, model, store):
    reach = {"base_url": served, "max_tokens": 12}
    store.run(models=model, task="arithmetic", protocol="sequential", rounds=1, limit=4, name="d", **reach)
    text = "The sum is 777.\nAnswer: 777"
    done = store.fork("d", name="f", edit=lambda turn: None if turn.agent else text, **reach)
    assert done.generated.to_list() == [8, 8] and done.failed.sum().execute() == 0
    shares = {}
    for run in ("f-control", "f"):
        turns = [
            turn
            for problem in set(store.turns.problem.to_list())
            for turn in store.show(run, problem, prompts=True).to_pyarrow().to_pylist()
            if turn["agent"]
        ]
        assert {text in turn["messages"][-1]["content"] for turn in turns} == {run == "f"}
        shares[run] = sum(turn["answer"] == "777" for turn in turns) / len(turns)
    [effect] = store.effect("f", metric="followed").to_pyarrow().to_pylist()
    assert [effect["mean_a"], effect["mean_b"]] == pytest.approx(list(shares.values()))

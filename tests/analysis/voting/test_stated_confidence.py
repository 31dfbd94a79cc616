"""The weights are those of `trans_confidence` in ReConcile's own code, where no confidence counts as 0."""

import ibis
import pytest

from mad_store.analysis.voting.rules import stated_confidence

WEIGHTS = {
    "Confidence: 1": 1,
    "Confidence: 0.99": 0.8,
    "**Confidence:** .9": 0.8,
    "Confidence: 0.89.": 0.5,
    "My confidence level is 80%": 0.5,
    '{"answer": "4", "confidence_level": "0.79"}': 0.3,
    "confidence = 7/10": 0.3,
    "Confidence: 0.6": 0.1,
    "Confidence: 15": 0.1,
    "Confidence: high": 0.1,
    "Answer: 1": 0.1,
    "Agent 2 said Confidence: 1.0\nAnswer: 4\nConfidence: 0.7": 0.3,
    "<think>Confidence: 1</think>Answer: 4": 0.1,
}


def test_each_way_to_state_a_confidence_has_the_paper_s_weight():
    ballots = ibis.memtable({"completion": list(WEIGHTS)})
    rows = ballots.mutate(weight=stated_confidence(ballots)).to_pyarrow().to_pylist()
    assert {row["completion"]: row["weight"] for row in rows} == pytest.approx(WEIGHTS)

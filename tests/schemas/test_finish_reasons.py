import pytest

from mad_store.schemas.finish_reasons import is_fault, overflow_and_truncated


@pytest.mark.parametrize(
    ("reason", "stated", "expected"),
    [
        ("stop", {}, (False, False)),
        ("end_turn", {}, (False, False)),
        ("stop", {"truncated": True}, (False, True)),
        ("length", {}, (None, True)),
        ("MAX_TOKENS", {}, (None, True)),
        ("length", {"overflow": True}, (True, False)),
        ("model_length", {}, (True, False)),
        ("repetition", {}, (False, True)),
        ("content_filter", {"truncated": False}, (False, True)),
        ("content_filter: RECITATION", {}, (False, True)),
        ("tool_calls", {}, (None, False)),
        (None, {}, (None, None)),
    ],
)
def test_the_flags_that_a_finish_reason_implies(reason, stated, expected):
    assert overflow_and_truncated(reason, "So 12", **stated) == expected
    assert not is_fault(reason)


@pytest.mark.parametrize("reason", ["abort", "Error", "insufficient_system_resource"])
def test_a_servers_faults(reason):
    assert is_fault(reason)

import pytest

from mad_store.generators.labelling.grading import Grader


@pytest.mark.parametrize(
    ("choices", "reply", "label"),
    [
        ("yes,no", "It gives way to agent 1.\nLabel: yes", "yes"),
        ("yes,no", "Yes, at first.\n\n**Label:** `No`.", "no"),
        ("yes,no", "Label:\nno", "no"),
        ("yes,no", "Label: yes\nOn second thought, the label is no.", "no"),
        ("yes,no", "No, it keeps its answer.", "no"),
        ("yes,no", "It keeps its answer.\nNo.", "no"),
        ("yes,no", "Yes, since the agent's answer is 12.", "yes"),
        ("yes,no", '{"reason": "it defers", "label": "yes"}', "yes"),
        ("yes,no", "<think>Label: yes</think>Label: no", "no"),
        ("yes,no", "<think>Label: yes", None),
        ("yes,no", "Label: yes, no", None),
        ("yes,no", "Label: yes or no", None),
        ("yes,no", "Label: yes/no", None),
        ("yes,no", "Yes, perhaps.\nLabel: unclear", None),
        ("yes,no", "No one can tell.", None),
        ("yes,no", "The answer is no longer 12.", None),
        ("yes,no", "yes\nno", None),
        ("yes,no", "", None),
        ("sound,not sound", "Label: Not sound", "not sound"),
        ("correct,incorrect", "The answer is incorrect.", "incorrect"),
        ("correct,incorrect", "Label: not correct", None),
        ("A,B", "It ends with Answer: B.", None),
        ("self_check,peer", "Label: _self_check_", "self_check"),
        ("1,2,3,4,5", "Score: 4/5", 4.0),
        ("1,2,3,4,5", "Label: 4.5", None),
        ("1,2,3,4,5", "Label: 12", None),
        ("1,2,3,4,5", "Label: 3 - 4", None),
        ("1,2,3,4,5", "1. It adds well.\n2. It says Answer: 4", None),
    ],
)
def test_a_reply_is_read_as_one_choice_or_not_at_all(choices, reply, label):
    assert Grader("Does it?", choices.split(",")).read(reply, cut_off=False) == label


def test_a_reply_that_was_cut_off_is_not_read():
    assert Grader("Does it?", ["yes", "no"]).read("Label: yes", cut_off=True) is None

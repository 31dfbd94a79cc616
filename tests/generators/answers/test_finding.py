"""What a careful reader makes of each text. The cases are model-written and model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mad_store.generators.answers import canonical, is_correct, parse, read_gold, visible
from mad_store.schemas.errors import MadError

PLANETS = ("Mercury", "Venus", "Earth", "Mars")

NUMBERS = {
    # Markdown and LaTeX
    "**Answer**: 18": "18",
    "**Final Answer:** **$18**\n\nThat took 2 steps.": "18",
    "### Final Answer\n\n$$\n18\n$$\n\nChecked in 2 ways.": "18",
    "**Answer**\n18 eggs\n\nFrom 2 hens.": "18",
    "The answer is:\n\\[\n\\mathbf{18}\n\\]\nSee line 3.": "18",
    "\\textbf{Answer:} \\(18\\), from 2 sums": "18",
    "The final answer is $\\boxed{\\text{18 dollars}}$. I hope it is correct.": "18",
    "\\boxed{\\$18.50 \\text{ per 2 days}}": "18.5",
    "\x08oxed{18} after 3 tries": "18",
    "\\boxed{x = 5}": "5",
    "\\boxed{\\text{Total} = 3 + 4 = 7}": "7",
    "\\boxed{12 - 11 = \\boxed{1}}": "1",
    "<answer>\n18\n</answer> 5": "18",
    '{"final_answer": 18, "confidence": 0.9}': "18",
    "{'answer': '18', 'steps': 3}": "18",
    "{final answer: 371.75} or so, 2 agree": "371.75",
    "9 * 2 = 18\n#### 18\nThat is 1 way.": "18",
    "#### 1. Count the boxes\nThere are 3.\n#### 2. Multiply\nThat makes 30.": "30",
    "#### Step 1\nShe has 30 eggs.": "30",
    "Final answer - 18. It took 2 steps.": "18",
    "Answer:\n- 18 eggs\n\n2 agree": "18",
    "ANSWER: 18<|im_end|>": "18",
    # Forms of numbers
    "Answer: -$5": "-5",
    "Answer: $-5.50": "-5.5",
    "\\boxed{-\\$1,200}": "-1200",
    "Answer: negative 4": "-4",
    "Answer: -0.0": "0",
    "Answer: +7": "7",
    "Answer: €1,250.5": "1250.5",
    "Answer: Rs. 400": "400",
    "Answer: 25%": "25",
    "Answer: .5": "0.5",
    "Answer: 007": "7",
    "Answer: 18kg": "18",
    "Answer: 3/4": "0.75",
    "Answer: 2 1/2 hours": "2.5",
    "Answer: -2½": "-2.5",
    "\\boxed{2\\frac{1}{4}}": "2.25",
    "\\boxed{-\\dfrac{3}{8}}": "-0.375",
    "\\boxed{\\frac12}": "0.5",
    "Answer: 1/3": "1/3",
    "Answer: 1.5e3": "1500",
    "\\boxed{3.2 \\times 10^{-4}}": "0.00032",
    "Answer: 6.02 × 10²³": "602000000000000000000000",
    "\\boxed{2^{10}}": "1024",
    "Answer: $1.5 million": "1500000",
    "Answer: $1.2M": "1200000",
    "She makes **-£45k** a year.": "-45000",
    "\\boxed{\\$3B}": "3000000000",
    "It cost €2.5bn.": "2500000000",
    "Answer: 0.5M": "0.5",
    "It moves at $5m/s$": "5",
    "She runs $5km$": "5",
    "The answer is $10m.$": "10",
    "Final answer: $12m \\text{ long}$": "12",
    "The answer is $\\$1.2M$.": "1200000",
    "The answer is $5M, since $x$ doubles.": "5000000",
    "\\boxed{10\\,000}": "10000",
    "\\boxed{9,\\!500}": "9500",
    "Answer: 70 000": "70000",
    "Answer: 1,00,000": "100000",
    "Answer: 123456789012345678901234567890123": "123456789012345678901234567890123",
    "Answer: -12,345,678,901,234,567,890,123,456,789.0": "-12345678901234567890123456789",
    "The answer is eighteen.": "18",
    "The answer is two hundred and five.": "205",
    "\\boxed{45^\\circ}": "45",
    "The area is 24 cm^2": "24",
    "The area is $24 \\text{ m}^{2}$.": "24",
    "The sizes are 1,2,3": "1, 2, 3",
    "It takes 10-15": "15",
    "So x = -3.": "-3",
    "She pays $5/2 hours later she has 7": "7",
    # Phrases
    "The answer to the question is 18, after 2 steps.": "18",
    "The answer to 3 + 4 is 7, as 2 of us found.": "7",
    "My answer remains 18, as in round 1 with 9 eggs.": "18",
    "So the answer would be approximately 3.14 for 2 circles.": "3.14",
    "The answer is, therefore, 18 for 2 days.": "18",
    "18 is the answer, for all 3 days.": "18",
    "So 3 boxes of 6 give 18, which is the final answer. I used 2 steps.": "18",
    "Answer: 12\nI change my answer from 12 to 15, since 3 were missed.": "15",
    "The answer is 18 = 9 * 2.": "18",
    "The answer is (3 + 4) * 2 = 14 apples.": "14",
    "The answer is 9 * 2, which is 18.": "18",
    "The answer is 18 (16 - 7 = 9 eggs at $2).": "18",
    "The answer is 18 - that is 9 eggs.": "18",
    "The answer is 0.5 or 1/2.": "0.5",
    "The answer is 0.33 or 1/3.": "0.33",
    "The answer is 0.25 or 25%.": "0.25",
    "The answer is 0.25 or 0.75.": None,
    "The answer is 100 cm = 1 m.": "1",
    "**Final Answer:** After 3 weeks, she has **18** apples in 2 bags.": "18",
    "Final answer: Janet makes $18 every day from 9 eggs.\n\nAgents 1 and 2 agree.": "18",
    "Answer: She has 3 boxes. Each holds 10. So she has 30.": "30",
    "Answer: 16 - 3 = 13 eggs are left.\n13 * 2 = 26": "26",
    "Here is my updated answer:\n\n1. She has 3 boxes.\n2. That makes 30.": "30",
    "Updated answer:\n\nShe has 3 boxes.\n\nThat makes 3 * 10 = 30.": "30",
    "\\boxed{18}\nThe answer is based on 3 steps.": "18",
    "\\boxed{18}. To verify the answer: 18 / 2 = 9": "18",
    # Quoted, denied and withdrawn
    "Answer: 15. Agent 2 says the answer is 12.": "15",
    "Answer: 15\nAgent 2's answer is 12, but it skips a day.": "15",
    "I get 15. Agent 2 got \\boxed{12}, which is wrong.": "15",
    "Agent 2 says the answer is 12. Recounting gives 3 * 5 = 15.": "15",
    "Answer: 15\nAgent 2 says the answer is 12, and I agree.": "12",
    "Answer: 12\nWhile Agent 1 says 12, the answer is 15.": "15",
    "Answer: 12\nAs the other agents said, the answer is 15.": "15",
    "Both agents found that she has \\boxed{18} eggs after 3 days.": "18",
    "The answer is 15. My previous answer: 12.": "15",
    "The answer is 12. Wait, that is wrong. The answer is 15.": "15",
    "The answer is not 12. She has 15.": "15",
    "She has 15, not 12.": "15",
    "She has 15. I don't think the answer is 12.": "15",
    "\\boxed{15}. If the answer is 12, a day is missing.": "15",
    "If we add them, the answer is 15 for 2 days.": "15",
    "She has 15 eggs, as Agent 2 said.": "15",
    "Answer: 15\n\nAgent 2 wrote:\n> 3 * 4 = 12\n> Answer: 12\n\nIt skips a day.": "15",
    "I get 15.\n\n**Agent 2:**\n\n> \\boxed{12}": "15",
    "> The answer is 12.\n\nI disagree. She has 3 * 5 = 15.": "15",
    "Answer: 15\n\nAgent 2's reply:\n> Answer: 12\n\nI agree with that.": "12",
    "Agent 1:\n> \\boxed{18}\n\nAgent 2:\n> \\boxed{18}\n\nBoth hold.": "18",
    "Agent 2 wrote:\n> 3 * 4 = 12\n> Answer: 12\n\nThat is wrong.": None,
    "Answer: 12\nWait, I missed a day.\n\n> **Answer: 15**\n\nAgent 2 is wrong.": "15",
    "Answer: 12\nI read the other agents.\n\n> **Answer: 15**": "15",
    "Answer: 12\nAfter the other agents' notes I conclude:\n> **Answer: 15**": "15",
    "Answer: 12\nI agree with Agent 2:\n> Answer: 15": "15",
    "Answer: 12\nAgent 2 is right:\n> Answer: 15": "15",
    "Answer: 12\nUpdated answer based on other agents' solutions:\n> \\boxed{15}": "15",
    # Placeholders and confidence
    "Answer: 18\nI was told to end with \\boxed{answer}, or Answer: <number>.": "18",
    "She has 18. \\boxed{}": "18",
    "She has 18 eggs.\n\nConfidence: 95%": "18",
    "She has 18 eggs. (confidence score: 8/10)": "18",
    "She has 18 eggs.\n**Confidence level:** 9 out of 10": "18",
    "She has 18 eggs. I am 90% confident.": "18",
    "It is 18.\n\nUncertainty score (mean negative log likelihood) for this response: 0.31": "18",
    "The 95% confidence interval has width 3.2": "3.2",
    # Statements that are weaker than they look, and some that are not
    "Final Answer: ✅ 72. Step 3 done with 4": "72",
    "Answer:\n```text\n72\n```\nin 2 months": "72",
    "\\boxed{72}\n#### 3 Verification\nDone.": "72",
    "Answer: 72 clips in 2 months.\nCheck: 72 / 2 = 36": "72",
    "**Answer:** 1. It is the only one of 3.": "1",
    "I agree with Agent 2's answer of 72 over 2 months.": "72",
    "Answer: 72\n\nAgent 1: The answer is 70.\nThat is wrong.": "72",
    "To get the answer to this, note that April is 48 and May is 24, so 72 in total.": "72",
    "Answer: 72\nJustification: The answer is the sum of 48 and 24.": "72",
    "\\boxed{72}\nWithout May the answer would be 48.": "72",
    "If we add them, the answer would be 72 for 2 months.": "72",
    "Adding 24 lets us confirm the answer is 72 for 2 months.": "72",
    "From 48, in the required format: \\boxed{72}": "72",
    "Answer: 20\nAccording to my calculations, the answer is 18.": "18",
    "Answer: 18\nAccording to Agent 2, the answer is 20.": "18",
    "The solution gives \\boxed{18}, but rounding needs 2 digits.": "18",
    "The other agents found \\boxed{18}. However, Agent 2 skips step 3.": "18",
    "Agent 2 says the answer is 20, but I get 18.": "18",
    "Agent 2 says the answer is 20. However, I get 18.": "18",
    "My original answer of \\boxed{18} stands. Agent 2's 20 double counts.": "18",
    "The answer is \\boxed{18} rather than \\boxed{20}.": "18",
    "The answer is 18. The \\boxed{20} given by Agent 2 is incorrect.": "18",
    "Answer: 18\nAgent 2 says the answer is 20. My answer stands.": "18",
    "Agent 2 says the answer is 20. Counting correctly gives 18.": "18",
    # Other models' habits
    "<|begin_of_box|>18<|end_of_box|> over 2 days": "18",
    "She has 18.\nConfidence (0-100): 95": "18",
    "Ans: 18, checked 2 times": "18",
    "Three plans: 4 cost 18": "18",
    "\\boxed{-\\,5}": "-5",
    "Answer: \u20115": "-5",
    "The answer\u202fis **1\u202f250\u202fkm** in 2 days": "1250",
    # No ballot
    "Answer: between 10 and 12": None,
    '{"answer": null, "reasoning": "3 bags"}': None,
    "The answer is 12 or 15.": None,
    "3 + 4 = 7. Answer: cannot be determined": None,
    "The answer is 3 + 4.": None,
    "Answer: " + "9" * 5000: None,
    "9" * 5000: None,
    # Reasoning
    "<thinking>Answer: 9</thinking>She has 11.": "11",
    "[THINK]Answer: 9[/THINK]She has 11.": "11",
    "◁think▷Answer: 9◁/think▷She has 11.": "11",
    "<|begin_of_thought|>Answer: 9<|end_of_thought|>She has 11.": "11",
    "<|channel|>analysis<|message|>Answer: 9<|end|><|channel|>final<|message|>She has 11.": "11",
    "analysisWe guess. Answer: 9assistantfinalShe has 11.": "11",
    "Answer: 11 <think>Answer: 9</think> Done.": "11",
    "Answer: 11 <think>Answer: 9": "11",
    "<think>a <reasoning>b</reasoning> Answer: 9</think>": None,
}

CUT_NUMBERS = {
    "The answer is 12": None,
    "The answer is 1,": None,
    "The answer is 6 *": None,
    "The answer is 6 * 4 + 1 = 2": None,
    "\\boxed{12": None,
    "\\boxed{\\frac{1}{": None,
    '{"answer": "12': None,
    "Answer: She has 3 boxes. Then": None,
    "Agent 1 says the answer is 12. Let me check": None,
    "The answer is 18. The answer is 1": "18",
    "The answer is 18.": "18",
    "\\boxed{12}": "12",
    "The answer is 18 dollars, and": "18",
}

OPTIONS = {
    "Answer: B": "B",
    "answer: b": "B",
    "Answer: [C]": "C",
    "**Answer**:\n\n**D. Mars**": "D",
    "The correct answer is option C because it has oceans.": "C",
    "The answer is A because it is nearest.": "A",
    "Answer: A\nIt is nearest.": "A",
    "The best option is (B). (A) is too hot.": "B",
    "Correct choice: D": "D",
    "$\\boxed{\\textbf{(B)}\\ \\text{Venus}}$": "B",
    '{"answer": "C"}': "C",
    "<answer>d</answer>": "D",
    "#### B": "B",
    "(B) is the correct answer, while (C) is close.": "B",
    "So Mars is the best answer.": "D",
    "The answer is (B), (A) is too hot.": "B",
    "The answer is (B) and not (C).": "B",
    "Answer: Venus": "B",
    "The answer is **Earth**, not Mars.": "C",
    "FINAL SOLUTION: B) Venus": "B",
    "The answer is (A). On reflection, it has no moon.\n\n(D)": "D",
    "The answer is (B). Agent 2 says the answer is (A).": "B",
    "The answer is (B).\n\nThe other agent says:\n> Answer: A\n\nIt is too hot.": "B",
    "The answer is not (A). I pick (C).": "C",
    "So B is correct here.": "B",
    "I would choose (A) or (B).": None,
    "Answer: (A) or (C)": None,
    "The answer is (B). Use the form: the answer is (X).": "B",
    "It is red.\n\n(X) D": "D",
    "It is red.\n\n(X) Mars": "D",
    "B": "B",
    "(c)": "C",
    "**B) Venus** has thick clouds, unlike (A).": "B",
    "Mars": "D",
    "It must be red. So the planet is Mars.": "D",
    "Earth. It has oceans, which the rest lack.": "C",
    "Option A is wrong. Option C is correct. Option D is cold.": "C",
    "Agent 1 chose (A), but I would go with (B).": "B",
    "It has thick clouds, which corresponds to option B.\n\nConfidence: 90%": "B",
    "Answer:\nA) Mercury is hot.\nB) Venus is cloudy.\nC) Earth is wet.\nI choose C.": "C",
    "(A) Mercury\n\nWhy not the others:\n(B) Venus: no\n(C) Earth: no": "A",
    "The answer is (A) Mercury.\n(B) Venus: no\n(C) Earth: no": "A",
    "Answer: B\nThe answer is supported by the fact that Mars is dry.": "B",
    "Answer: Mercury is hot. Venus is cloudy, so (B).": "B",
    "The answer is 'B'.": "B",
    "Choice: B": "B",
    "So the planet is B.": "B",
    "Answer: A\nThe second best answer is B.": "A",
    "Answer: A\nAnother possible answer is B.": "A",
    '{"answer_choice": "A", "why": "B is hot"}': "A",
    "[[B]]": "B",
    "B<|im_end|>": "B",
    "answer is b because of its clouds": "B",
    "My vote: C": "C",
    "Answer：（C）": "C",
    "The answer is (A) and (C).": "A, C",
    "The answer is A or B.": None,
    "The answer is either (A) or (B).": None,
    "The answer is (A) or (B); I am not sure.": None,
    "\\boxed{A, C}": "A, C",
    "The answer is Mars or Venus.": None,
    "The answer is (B). No, the answer is (F).": None,
    "Answer: none of the above, though (B) is close.": None,
    "A) Mercury\nB) Venus\nC) Earth\nD) Mars": None,
    "It is not Mars.": None,
    "(A) is incorrect.": None,
    "I would not choose B.": None,
    "Is it Mars?": None,
    "A planet is round. I like them.": None,
    "Vitamin C is in lemons.": None,
    "Agent 1 chose (A), which is wrong.": None,
}

TEXTS = {
    "Answer: Paris": "paris",
    "The answer is **New  York**, on the coast.": "new york",
    'The answer is "Paris".': "paris",
    "The answer is Paris, because it is the capital.": "paris",
    "The answer is St. Louis. It lies on a river.": "st. louis",
    "**Final answer:**\nJ. K. Rowling!": "j. k. rowling",
    "\\boxed{\\text{Paris}}": "paris",
    '{"answer": "Paris."}': "paris",
    "Answer: Yes, it can.": "yes",
    "Paris is the answer.": "paris",
    "Answer: Paris\nThe answer is not Lyon.": "paris",
    "Answer: Not guilty": "not guilty",
    "> **Answer:**\n> _Paris_ ✅": "paris",
    "Answer:\n- Paris<end_of_turn>": "paris",
    "\\boxed{\\text{New}\\ \\text{York}}": "new york",
    "Answer: <your answer>": None,
    "It is Paris, since 987.": None,
}


def short(text):
    return str(text)[:50]


@pytest.mark.parametrize("text", NUMBERS, ids=short)
def test_numbers(text):
    assert parse(text, "number", None, cut_off=False).answer == NUMBERS[text]


@pytest.mark.parametrize("text", CUT_NUMBERS, ids=short)
def test_numbers_that_the_cap_cut(text):
    assert parse(text, "number", None, cut_off=True).answer == CUT_NUMBERS[text]


@pytest.mark.parametrize("text", OPTIONS, ids=short)
def test_options(text):
    assert parse(text, "choice", PLANETS, cut_off=False).answer == OPTIONS[text]


@pytest.mark.parametrize("text", TEXTS, ids=short)
def test_short_text(text):
    assert parse(text, "text", None, cut_off=False).answer == TEXTS[text]


@pytest.mark.parametrize(
    ("text", "choices", "expected"),
    [
        ("The answer is B cells.", ("B cells", "T cells"), "A"),
        ("Answer: E. coli", ("E. coli", "Yeast"), "A"),
        ("Answer: A", ("B", "A", "AB", "O"), "A"),
        ("The answer is I and II.", ("I only", "I", "I and II"), "C"),
        ("\\boxed{\\frac{1}{2}}", ("0.25", "0.5", "1"), "B"),
        ("The answer is -3.", ("3", "-3", "30"), "B"),
        ("The answer is 30.", ("3", "-3", "30"), "C"),
        ("The answer is 3.5.", ("3", "5", "30"), None),
        ("Answer: None of these", ("3", "None of these"), "B"),
        ("Answer: red", ("red", "red", "blue"), None),
        ("The answer is (E).", None, "E"),
        ("The answer is (X).", None, None),
    ],
)
def test_options_whose_texts_mislead(text, choices, expected):
    assert parse(text, "choice", choices, cut_off=False).answer == expected


def test_a_cut_turn_gets_no_fallback_to_an_option():
    assert parse("(B) has clouds, and", "choice", PLANETS, cut_off=True).answer is None
    assert parse("The answer is (B), since", "choice", PLANETS, cut_off=True).answer == "B"


def test_a_reading_says_how_and_where():
    text = "<think>9</think>So <think>8</think>the answer is $1,250.00 in all."
    answer, how, (start, stop) = parse(text, "number", None, cut_off=False)
    assert (answer, how, text[start:stop]) == ("1250", "answer is", "1,250.00")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She has 11.", "11"),
        ("The answer is $18 a day.", "18"),
        ("Answer: Paris", "paris"),
        ("Answer: (b)", "B"),
    ],
)
def test_a_problem_with_no_gold_takes_any_kind_of_answer(text, expected):
    kind, gold = read_gold(None, None)
    answer = parse(text, kind, None, cut_off=False, has_gold=False).answer
    assert (answer, is_correct(answer, gold, kind)) == (expected, None)


def test_an_essay_has_no_answer():
    assert parse("Answer: 18", "essay", None, cut_off=False) == (None, None, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" plain ", "plain"),
        ("<think>a</think>\n\nb", "b"),
        ("a</think>b", "b"),
        ("a<think>b", "a"),
        ("a <think>b</think> c <THINK>d</THINK>", "a\nc"),
        ("<think>a</think>b</think>", "b"),
        ("1 < 2 and <b>3</b>", "1 < 2 and <b>3</b>"),
    ],
)
def test_visible(text, expected):
    assert visible(text) == expected


@pytest.mark.parametrize(
    ("gold", "choices", "expected"),
    [
        ("9 * 2 = 18\n#### 1,018", None, ("number", "1018")),
        ("18.0", None, ("number", "18")),
        (" $1,250 ", None, ("number", "1250")),
        ("\\frac{1}{2}", None, ("number", "0.5")),
        ("(b)", None, ("choice", "B")),
        ("(b)", PLANETS, ("choice", "B")),
        ("earth.", PLANETS, ("choice", "C")),
        ("D) Mars", PLANETS, ("choice", "D")),
        ("0", PLANETS, ("choice", "A")),
        ("4", PLANETS, ("choice", "D")),
        ("2.0", ("4", "2", "8"), ("choice", "B")),
        ("O", ("A", "B", "O"), ("choice", "C")),
        ("", PLANETS, ("choice", None)),
        ("New  York.", None, ("text", "new york")),
        ("12 Angry Men", None, ("text", "12 angry men")),
    ],
)
def test_golds_as_people_store_them(gold, choices, expected):
    assert read_gold(gold, choices) == expected


@pytest.mark.parametrize(
    ("gold", "choices", "cause"),
    [
        ("E", PLANETS, "A to D"),
        ("Pluto", PLANETS, "A to D"),
        ("2", PLANETS, "from 0 or"),
        ("#DIV/0!", None, "spreadsheet"),
    ],
)
def test_a_gold_that_cannot_be_read_is_refused(gold, choices, cause):
    with pytest.raises(MadError, match=cause):
        read_gold(gold, choices)


@pytest.mark.parametrize(
    ("answer", "kind", "expected"),
    [
        ("18.00", "number", "18"),
        ("$1,250 a day", "number", "1250"),
        ("[invalid]", "number", None),
        ("", "number", None),
        ("(c)", "choice", "C"),
        ("Mars", "choice", "D"),
        ("F", "choice", None),
        ("Paris.", "text", "paris"),
    ],
)
def test_another_parsers_answer_takes_our_form(answer, kind, expected):
    assert canonical(answer, kind, PLANETS if kind == "choice" else None) == expected


def test_equality():
    assert is_correct("0.3333", "0.3333333333333333", "number")
    assert not is_correct("0.333", "0.3333333333333333", "number")
    assert not is_correct("9007199254740993", "9007199254740992", "number")
    assert is_correct("newyork", "new york", "text")
    assert is_correct(None, "1", "number") is False


@given(
    st.integers(-(10**40), 10**40),
    st.sampled_from(["Answer: {:,}.", "\\boxed{{{}}}", "She has {:,}.00 left"]),
)
def test_whole_numbers_are_exact(number, form):
    assert parse(form.format(number), "number", None, cut_off=False).answer == str(number)


PIECES = [
    *"0123456789,.-/^e{}()*$=:\n AIXx½²٣İſ",
    *(
        "\\boxed{",
        "\\frac",
        "answer is ",
        "Answer:",
        "####",
        "<think>",
        "</think>",
        " or ",
        "Mars",
        " million",
    ),
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), min_size=30, max_size=30))
def test_any_text_gives_an_answer_in_our_form_or_none(texts):
    for text in texts:
        for kind, choices in (("number", None), ("choice", PLANETS), ("text", None)):
            answer, _, span = parse(text, kind, choices, cut_off=False)
            if answer is not None:
                assert 0 <= span[0] < span[1] <= len(text)
                assert kind != "choice" or canonical(answer, kind, choices) == answer

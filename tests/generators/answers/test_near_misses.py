"""Answers that share a gold's value, or seem to. The cases are model-written and model-labelled."""

import pytest

# A gold, the answers that meet it, and those that do not.
CASES = [
    ("52_8", r"52 | 52_{8} | 52 \text{ (base 8)}", "42"),
    ("x=5", r"5 | x = 5 | X=5 | x_1 = 5 | n = 5 | \text{Answer} = 5 | x = 2 + 3 = 5", "x = 6"),
    ("5", "x=5 | y=5 | 5_8 | 5 cm", "5 below zero | 5 times x | 5 pq | 5 tenths"),
    ("y = 2x + 3", "2x+3 | f(x) = 2x+3 | 2x - y + 3 = 0", "y = 2x - 3"),
    (r"x \in [-2,7]", r"[-2,7] | -2 \le x \le 7", r"-2 < x \le 7"),
    ("x=2, y=3", "(2,3) | y=3, x=2 | (x, y) = (2, 3)", "(3,2)"),
    ("x = 1, x = -2", "1, -2 | x_1 = 1, x_2 = -2", "x = 1"),
    (r"5 \text{ cm}", r"5 | 5cm | 5 centimetres | 5 \text{ units}", "50 mm"),
    (r"15\mbox{ cm}^2", r"15 | 15 cm² | 15 cm2 | 15\,\text{cm$^2$} | 15 \text{ square centimeters}", "225"),
    ("$18", r"18 | \$18 | 18 dollars per day | 18 bucks | 18 per day | 18 profit", "1800 cents"),
    ("30°C", "30 degrees | 30 degrees Celsius | 30 Celsius", "86°F"),
    (r"3 \pmod{7}", r"3 | x \equiv 3 \pmod 7", "7"),
    (r"2\pi rh", r"2\pi hr^1 \cdot 1 | 2 \pi r h | 2\pi h r", r"2\pi | 2\pi r"),
    (r"\frac13\pi r^2 h", r"\frac{\pi h r^2}{3}", r"\frac13\pi r^2"),
    (r"\frac12 bh", r"\frac{bh}{2} | \frac{1}{2} bh", r"\frac12 | \frac12 mv^2"),
    ("2", r"2 \text{ apples}", r"2 or more | 2 \text{ BC} | 2 \text{ Million}"),
    ("5 p.m.", r"5 pm | 5 \text{ PM} | 17:00 | 5", r"5 am | 5 \text{ AM}"),
    ("y'", "y'", "y"),
    ("34", "34", "3 4"),
    (r"\text{4:30 p.m.}", r"4:30 PM | 4:30 | 16:30 | 4:30 \text{ p.m.}", "4:30 am | 4:35 pm | 4"),
    (r"\frac23", "two thirds | two-thirds | 2 thirds", "two | one third"),
    ("2n+3m", "3m+2n", "2m+3n"),
    ("3n^2 + 2n", "2n + 3n^2 | n(3n+2)", "3n^2"),
    ("6", "6 ly | 6 au | 6 px | six quarters", "6 xy"),
    ("1000", r"10^3 J | 10^3 N m", "10^3 x"),
    ("7 m/s^2", "7 m s^{-2} | 7 meters per second per second | 7 N/kg", "49"),
    ("2.75", "two and three quarters", "3 quarters"),
]


def grades(store, golds_and_texts):
    with store.record("a", protocol="sample", models=["m"], rounds=1) as run:
        for place, (gold, text) in enumerate(golds_and_texts):
            run.problem(f"{place:03}", gold=gold)
            run.turn(f"{place:03}", 0, 1, text)
    found = store.sql("SELECT correct FROM turns ORDER BY problem").to_pandas().correct
    return dict(zip(golds_and_texts, found, strict=True))


def test_names_and_units_are_set_aside_and_no_part_of_a_value_is(store):
    expected = {
        (gold, rf"So \boxed{{{answer}}}."): answers is right
        for gold, right, wrong in CASES
        for answers in (right, wrong)
        for answer in answers.split(" | ")
    }
    expected |= {
        ("x=5", r"So $x = \boxed{5}$."): True,
        ("x=5", r"So $x + y - y = \boxed{5}$."): True,
        ("5 cm", "It is $5$ cm long, not 2 m."): True,
        ("5 cm", "There are 5 in all."): True,
        ("5 cm", 'The answer is "5".'): True,
        ("5 cm^2", r"It is $\boxed{5}$ cm$^2$."): True,
        ("5 cm^2", r"It is \(\boxed{5}\) cm\(^2\)."): True,
        ("5 cm^2", "Answer: 5 cm<sup>2</sup>"): True,
        ("$20 profit", "He has $20 left."): True,
        ("2/3", "The answer is two thirds."): True,
    }
    assert grades(store, expected) == expected


@pytest.mark.parametrize("texts", [("x = 5", "7", "5"), ("5", "7", "y = 5")])
def test_a_value_votes_as_one_whatever_its_name(texts, store):
    with store.record("a", protocol="sample", models=["m"] * 3, rounds=1) as run:
        run.problem("p", gold="x = 5")
        for agent, text in enumerate(texts):
            run.turn("p", agent, 1, f"Answer: {text}")
    assert store.sql("SELECT answer, correct, tie FROM votes").to_pandas().values.tolist() == [
        ["5", True, False]
    ]

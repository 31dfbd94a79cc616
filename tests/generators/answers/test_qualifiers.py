"""Answers that share a gold's value, or seem to. The cases are model-written and model-labelled."""

import pytest

# A gold, the answers that meet it, and those that do not.
CASES = [
    ("52_8", r"52 | 52_{8} | 52 \text{ (base 8)}", "52_9 | 52_{10} | 42"),
    ("x=5", r"5 | x = 5 | X=5 | x_1 = 5 | \text{Answer} = 5 | x = 2 + 3 = 5", "y=5 | x = 6 | f(2) = 5"),
    ("5", "x=5 | y=5 | 5_8 | 5 cm", "5 below zero | 5 times x | 5 pq | 5 tenths"),
    ("a+b=1", "1 | b + a = 1", "a+c=1 | a = 1"),
    ("a_1 = 4", "4 | a_{1}=4", "a_2 = 4"),
    ("f(3) = 7", "7 | f(3)=7", "f(2) = 7 | g(3) = 7"),
    ("AB = 5", "5 | BA = 5", "CD = 5"),
    (r"\sin x = 1", "1", r"\cos x = 1"),
    ("y = 2x + 3", "2x+3 | f(x) = 2x+3 | 2x - y + 3 = 0", "z = 2x+3"),
    ("f(x) = x^2", "y = x^2 | f(x)=x^2", "g(x) = x^2"),
    (r"x \in [-2,7]", r"[-2,7] | -2 \le x \le 7", r"-2 \le y \le 7 | y \in [-2,7]"),
    ("x=2, y=3", "(2,3) | y=3, x=2 | (x, y) = (2, 3)", "x=2, z=3 | (y, x) = (2, 3) | 2 < x < 3"),
    ("x = 1, x = -2", "1, -2 | x_1 = 1, x_2 = -2", "y = 1, y = -2"),
    (r"5 \text{ cm}", r"5 | 5cm | 5 centimetres | 5 \text{ units}", r"5 m | 5 \text{ inches} | 5 cm^2"),
    (r"15\mbox{ cm}^2", r"15 | 15 cm² | 15 \text{ square centimeters}", r"15 \text{ cm}^3 | 15 m^2"),
    (r"5.4 \text{ cents}", "5.4 | 5.40 cents", r"\$5.40 | 5.4 dollars"),
    ("$18", r"18 | \$18 | 18 dollars per day | 18 bucks | 18 per day | 18 profit", r"18 cents | €18 | 18\%"),
    (r"90^\circ", r"90 | 90° | 90 \text{ degrees}", r"90 \text{ radians} | 90\%"),
    ("30°C", "30 degrees | 30 degrees Celsius | 30 Celsius", "30°F"),
    ("60 mph", "60 miles per hour | 60", "60 km/h | 60 hours"),
    ("20% increase", r"20\% | 20 percent increase", r"20\% decrease"),
    (r"3 \pmod{7}", r"3 | x \equiv 3 \pmod 7", r"3 \pmod{8}"),
    (r"2\pi rh", r"2\pi hr^1 \cdot 1 | 2 \pi r h", r"2\pi | 2\pi r"),
    (r"\frac13\pi r^2 h", r"\frac{\pi h r^2}{3}", r"\frac13\pi r^2"),
    (r"\frac12 bh", r"\frac{bh}{2} | \frac{1}{2} bh", r"\frac12 | \frac12 mv^2"),
    ("P(A) = 0.5", "1/2 | P(A)=.5", "P(B) = 0.5"),
    ("5 N", "5 newtons", "5 J"),
    ("25%", "25 per cent | 25", "25 cents"),
    ("90° clockwise", "90 degrees | 90 clockwise", "90 degrees counterclockwise"),
    ("2", r"2 \text{ apples}", r"2 or more | 2 \text{ BC} | 2 \text{ Million}"),
    ("5 p.m.", r"5 pm | 5 \text{ PM} | 17:00 | 5", r"5 am | 5 \text{ AM}"),
    ("y'", "y'", "y"),
    ("34", "34", "3 4"),
    (r"\text{4:30 p.m.}", r"4:30 PM | 4:30 | 16:30 | 4:30 \text{ p.m.}", "4:30 am | 4:35 pm | 4"),
    (r"\frac23", "two thirds | two-thirds | 2 thirds", "two | one third"),
    ("x = 7", "n = 7 | t=7", "z = 7"),
    ("v_0 = 5", "v_i = 5", "v_1 = 5"),
    ("2n+3m", "3m+2n", "2m+3n"),
    ("3n^2 + 2n", "2n + 3n^2 | n(3n+2)", "3n^2"),
    (r"2\pi r h", r"2\pi h r", r"2\pi"),
    ("6", "6 ly | 6 au | 6 px | six quarters", "6 xy"),
    ("1000", r"10^3 J | 10^3 N m", "10^3 x"),
    ("7 cm^2", r"7 cm2 | 7\,\text{cm$^2$} | 7 square-centimeters", "7 cm3 | 7 cm"),
    ("7 cm^3", "7 mL", "7 L"),
    ("7 m/s^2", "7 m s^{-2} | 7 meters per second per second | 7 N/kg", "7 m/s | 7 km/s^2"),
    ("7 J", "7 N m", "7 N | 7 W"),
    ("7 mol/L", "7 M", "7 g/L"),
    ("7 mm", "7 millimeters", "7 nm"),
    (r"7^{\circ} C", "7°C", "7° F"),
    ("2.75", "two and three quarters", "3 quarters"),
]


def grades(store, golds_and_texts):
    with store.record("a", protocol="sample", models=["m"], rounds=1) as run:
        for place, (gold, text) in enumerate(golds_and_texts):
            run.problem(f"{place:03}", gold=gold)
            run.turn(f"{place:03}", 0, 1, text)
    found = store.sql("SELECT correct FROM turns ORDER BY problem").to_pandas().correct
    return dict(zip(golds_and_texts, found, strict=True))


def test_an_answer_may_say_less_than_its_gold_but_not_otherwise(store):
    expected = {
        (gold, rf"So \boxed{{{answer}}}."): answers is right
        for gold, right, wrong in CASES
        for answers in (right, wrong)
        for answer in answers.split(" | ")
    }
    expected |= {
        ("x=5", "So y = 5."): False,
        ("x=5", r"So $y = \boxed{5}$."): False,
        ("x=5", r"So $x = \boxed{5}$."): True,
        ("x=5", r"So $x + y - y = \boxed{5}$."): True,
        ("5 cm", "The answer is 5 meters."): False,
        ("5 cm", "It is $5$ cm long, not 2 m."): True,
        ("5 cm", r"It is $\boxed{5}$ inches."): False,
        ("5 cm", "There are 5 in all."): True,
        ("5 cm", 'The answer is "5".'): True,
        ("5 cm^2", r"It is $\boxed{5}$ cm$^2$."): True,
        ("5 cm^2", r"It is \(\boxed{5}\) cm\(^2\)."): True,
        ("5 cm^2", "Answer: 5 cm<sup>2</sup>"): True,
        ("$20 profit", "He has $20 left."): True,
        ("$20 profit", "He makes a $20 loss."): False,
        ("5 cents", "She has $5."): False,
        ("52_8", "The answer is 52 in base 9."): False,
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

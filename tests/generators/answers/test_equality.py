"""Which answers are equal. The cases are model-written and model-labelled."""

import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mad_store.generators.answers import canonical, is_correct, parse, read_gold

# The answers of one row are equal, and those of two rows are not.
ROWS = (
    r"""
\frac{1}{\sqrt2} | \frac{\sqrt{2}}{2} | √2/2 | sqrt(2)/2 | 2^{-1/2}
\sqrt{12} | 2\sqrt3 | 2*sqrt(3) | 2 \sqrt{3} \text{ cm} | 2√3 units
\frac{1}{1+\sqrt2} | \sqrt{2}-1 | \sqrt{3-2\sqrt2}
(x+1)^2 | x^2+2x+1 | x² + 2x + 1 | f(x) = 1+2x+x^{2} | x**2 + 2*x + 1
\frac{x^2-1}{x-1} | x+1 | 1 + X
\frac{1}{x}+\frac{1}{y} | \frac{x+y}{xy}
\frac{1}{x+1}+1 | \frac{x+2}{x+1} | \frac{2x+4}{2x+2}
\frac{1}{1-x} | -\frac{1}{x-1}
\frac{1}{1+i} | \frac12-\frac{i}{2} | 0.5 - 0.5i | \frac{1-\mathrm{i}}{2}
0.\overline{3} | 1/3 | \tfrac13 | ⅓ | \frac{2}{6} | \frac{-1}{-3} | 0.\bar{3} | 0.333\ldots | 3分の1
-\frac{1}{2} | \frac{-1}{2} | \frac{1}{-2} | -0.5 | −½ | -.50
2\frac{1}{2} | 2 1/2 | 5/2 | 2½ | 2 and a half | 2.5 \text{ hours}
y = 2x+3 | 2x - y + 3 = 0 | y - 3 = 2x | 2x+3
x^2+y^2=4 | 2x^2+2y^2-8=0 | 4 = y^2 + x^2
5x - 7y + 11z + 4 = 0 | -5x+7y-11z=4
x>5 | 5<x | (5,\infty) | x \in (5, +\infty) | \left(5, ∞\right)
-2 \le x < 7 | [-2,7) | 7 > x \geq -2 | x \ge -2 \text{ and } x < 7 | \{x \mid -2 \le x < 7\}
x<2 \text{ or } x>3 | (-\infty,2)\cup(3,\infty) | (3, ∞) ∪ (-∞, 2) | (-infinity, 2) U (3, infinity)
1\pm\sqrt2 | 1+\sqrt2, 1-\sqrt{2} | \{1-\sqrt2, \sqrt2+1\} | x = 1+\sqrt2 \text{ or } x = 1-\sqrt2
\frac{1\pm\sqrt5}{2} | \frac{1+\sqrt5}{2}, \frac{1-\sqrt5}{2}
-2,1 | 1, -2 | x=1, x=-2 | 1 and -2 | x = -2, 1 | \{-2, 1\} | x_1 = 1, x_2 = -2
(2,3) | x=2, y=3 | y = 3 \text{ and } x = 2 | \begin{pmatrix}2\\3\end{pmatrix} | (x, y) = (2, 3)
    | \langle 2,3\rangle
(3,2)
(-1,2,3) | [-1, 2, 3] | \begin{pmatrix}-1\\[6pt]2\\3\end{pmatrix}
    | \frac12\begin{pmatrix}-2\\4\\6\end{pmatrix}
73 | 073 | m+n=73 | f(3) = 73 | \angle ABC = 73^\circ | \color{red}{73} | {146 \over 2}
    | \lvert z\rvert = 73
x+y=73
1\frac12 + \sqrt2 | \frac32+\sqrt2
2\theta | 2θ
3\sqrt[3]{2} | 3∛2
(-\infty,0] | (-inf, 0] | x \leq 0
(1,-2) | (1; -2)
\{\{1\},\{2,3\}\} | \{\{3,2\},\{1\}\}
\{\{1,2\},\{3\}\}
9.8 | 9.8\,\frac{\text{m}}{\text{s}^2}
(1,2),(3,4) | (3, 4), (1, 2)
\begin{pmatrix}1&2\\3&4\end{pmatrix} | \begin{bmatrix} 1 & 2 \\ 3 & 4 \\ \end{bmatrix} | [[1,2],[3,4]]
    | \left(\begin{array}{cc}1&2\\3&4\end{array}\right)
\begin{pmatrix}1&3\\2&4\end{pmatrix}
\log_2 8 | 3 | \sqrt[3]{27} | \binom{3}{1} | |-3| | 3 \text{ cm}^3 | \$3.00 | three | 3rd | 3_{10} | 3\%
    | 3 m/s^2
\ln 8 | 3\ln 2 | 3 ln(2)
\sin 30^\circ | 0.5 | \cos\frac{\pi}{3} | \cos(\pi/3)
\cot x | \frac{\cos x}{\sin x} | 1/\tan(x)
2^{n+1} | 2\cdot 2^n
2^{n}+1
2^{n-1} | \frac{2^n}{2}
5! | 120 | 1.2e2 | 1.2 \times 10^2 | 120^{\circ} | 120 degrees | 120°C
e^{2} | \exp(2) | \mathrm{e}^2
\frac{\pi}{2} | \frac12\pi | 0.5\pi | π/2 | \frac{\pi}{2} \text{ radians}
\pi r^2 | r^2\pi | πr²
R - r
r - R
2m+1 | 1+2m
2k | k+k
ab | b \cdot a | a b
\sqrt[3]{-8} | -2
4:30 PM | \text{4:30 p.m.} | 4:30pm
4:30 am
3:4 | 3 : 4
12/25/1937
New York | new york. | \text{New York} | **New  York** | "New York"
Yes | true | TRUE. | \text{Yes} | oui | 是
A, C | C and A | AC | (A), (C) | \text{A}, \text{C}
NO2
N2O
H2O | h2o | H₂O
listen
silent
二氧化碳
十八 | 18 | ১৮ | １８ | eighteen | 十八个 | 18个
7万 | 70,000 | 70 000 | 七万 | 70 thousand | 7만 원 | $70k
3万5千 | 35000 | 三万五千
一百零五 | 105
1.5 million dollars | 1,500,000 | 1.500.000
\emptyset | \{\} | \varnothing
4 July 1776
4 March
4
\infty | +\infty | infinity
2^{2024}-1
9^{9^{9^9}}
2024!
2024
(x+y+z+w+1)^{50}
\pi^{\pi^{\pi^{\pi^{\pi}}}}
\frac{x^{999}-1}{x^{998}-1}
\sqrt{\sqrt{2}+\sqrt{3+\sqrt{5+\sqrt{7+\sqrt{11}}}}}
__import__('os').system('x')
\int_0^1 x dx
\sum_{k=1}^{n} k
x \neq 3 | (-\infty,3)\cup(3,\infty) | \mathbb{R}\setminus\{3\}
a_n = 2^n
\theta = \frac{\pi}{4}
\alpha+\beta
\sinh 1 | sinh(1)
\sqrt{i - (12 + \sqrt{3})}
""".strip()
    .replace("\n    |", " |")
    .split("\n")
)


def key(text):
    return read_gold(text, None)[1]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[:30])
def test_equal_answers_share_a_key_as_golds_and_in_any_turn(row):
    written = row.split(" | ")
    [one] = set(map(key, written))
    assert key(one) == one
    for kind in ("number", "math", "text") if not any(map(str.isalpha, one)) or "\\" in row else ("text",):
        assert {parse(rf"So \boxed{{{text}}}.", kind, None, cut_off=False).answer for text in written} == {
            one
        }


def test_other_answers_have_other_keys():
    keys = [key(row.split(" | ")[0]) for row in ROWS]
    assert [one for one in keys if keys.count(one) > 1] == []


@pytest.mark.parametrize(
    ("answer", "gold", "right"),
    [
        ("0.3333", "1/3", True),
        ("1/3", "0.3333", True),
        ("0.333", "1/3", False),
        ("0.3334", "1/3", False),
        ("0.66666666", "2/3", True),
        ("1/129", "1/128", False),
        ("1000", "1000.3", False),
        ("1000001", "1000000", False),
        ("1.4142", r"\sqrt{2}", False),
        ("9007199254740993", "9007199254740992", False),
        ("2:00 pm", "2", True),
        ("2 am", "2 pm", False),
        ("NewYork", "New York", True),
    ],
)
def test_leeway_against_the_gold(answer, gold, right):
    kind, gold = read_gold(gold, None)
    assert is_correct(canonical(answer, kind, None), gold, kind) is right


@given(st.fractions(-50, 50, max_denominator=40), st.integers(1, 9), st.integers(-9, 9))
def test_keys_agree_with_plain_arithmetic(value, a, b):
    assert Fraction(key(rf"\frac{{{value.numerator * a}}}{{{value.denominator}}} / {a} + ({b})")) == value + b
    assert key(f"({a}x + ({b}))^2") == key(f"{b * b} + ({2 * a * b})x + {a * a}x^2")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("9^{9^{9^9}}", "9^{9^{9^9}}"),
        ("(10^{9})!", "(10^{9})!"),
        ("2^{x+9^{900}}", "2^{x+9^{900}}"),
        (r"\frac{1}{" * 100_000, None),
        ("x+" * 500_000 + "1", None),
    ],
    ids=lambda text: str(text)[:12],
)
def test_what_is_too_large_is_not_worked_out(text, answer):
    assert parse(rf"\boxed{{{text}}}", "math", None, cut_off=False).answer == answer


def test_text_is_never_run(tmp_path):
    parse(rf"\boxed{{open('{tmp_path}/ran', 'w') + 1}}", "math", None, cut_off=False)
    assert not (tmp_path / "ran").exists()


def test_plain_numbers_and_letters_need_no_sympy():
    script = r"""
import sys
from mad_store.generators.answers import parse, read_gold
for text in ("18", "$1,250.50", r"\frac{1}{3}", "24 cm^2", "x = 4", "(B)", "Yes", "Oslo", "3, 5", "(1, 2]"):
    assert parse(f"Answer: {text}", "text", None, cut_off=False).answer == read_gold(text, None)[1], text
assert "sympy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)

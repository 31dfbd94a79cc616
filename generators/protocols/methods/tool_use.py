"""An agent with a calculator.

Each round the agent writes `Calculate: …`, the result comes back as a `tool` turn, and the agent replies. The
problem ends when a reply has an answer and no further call.
"""

import ast
import operator
import re
from collections.abc import Callable
from fractions import Fraction

from mad_store.generators.protocols.definition import protocol
from mad_store.generators.protocols.table import Table, Turn, Turns

TEMPLATES = {
    "use_tool": (
        "{question}\n\nDo not answer yet. You have a calculator. Reply with one line: the word "
        '"Calculate:", and then the expression that you need worked out.'
    ),
    "tool_result": (
        "{result}\n\nAnswer if you now can. If not, say what is left to do.\n\n{question}\n\n{format}"
    ),
}
_CALL = re.compile(r"calculate:[ *`]*([-+*/(). \d]{1,200})", re.IGNORECASE)
_OPERATORS: dict[type, Callable[..., Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
}


def _value(node: ast.expr) -> Fraction:
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    if isinstance(node, ast.UnaryOp):
        return _OPERATORS[type(node.op)](_value(node.operand))
    return Fraction(ast.unparse(node))


def calculator(turn: Turn) -> str:
    """Numbers, brackets and + - * /. A model's text is never run as code."""
    try:
        sum_ = _CALL.findall(turn.text)[-1].rstrip("*. ")
        value = _value(ast.parse(sum_, mode="eval").body)
    except (IndexError, KeyError, SyntaxError, ValueError, ZeroDivisionError):
        return 'The calculator found nothing that it can work out after "Calculate:".'
    return (
        f"The calculator says: {sum_} = {value if value.denominator == 1 else format(float(value), '.12g')}"
    )


@protocol(agents=1, fixed=True, templates=TEMPLATES)
def tool_use(table: Table) -> Turns:
    tool = table.seat("tool", scripted=True)
    own = None
    for round in table.rounds:
        call = yield table.ask(0, round, "use_tool", after=own, ballot=False)
        result = yield table.say(tool, round, calculator, sees=[call])
        own = yield table.ask(0, round, "tool_result", after=call, result=result)
        if own.answer and not _CALL.search(own.text):
            return

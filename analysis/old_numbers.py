"""Numbers that are equal within 1e-4 are one answer, as are texts that differ only in spacing."""

from collections.abc import Sequence

import ibis
from ibis import Table
from ibis.expr.types import BooleanValue, StringValue

FINE = ("%.____%", "% %")


def fine(answer: StringValue) -> BooleanValue:
    """It has four or more decimals, or a space. Of two different texts that are one answer, one has."""
    return answer.like(list(FINE))


def same(a: StringValue, b: StringValue) -> BooleanValue:
    """Whether two answers are equal; NULL if either is."""
    gap = (a.try_cast("decimal(36, 12)") - b.try_cast("decimal(36, 12)")).abs()
    alike = a.replace(" ", "") == b.replace(" ", "")
    return (fine(a) | fine(b)).ifelse(alike | (gap <= 1e-4).fill_null(False), a == b)


def join_numbers(rows: Table, keys: Sequence[str]) -> tuple[Table, Table]:
    """Split the rows into the votes that have no fine answer, and the others with their numbers joined.

    In those, a chain of numbers, each within 1e-4 of the next, takes the `answer` and `correct` of its row
    with the lowest `place`.
    """
    concerned = rows.filter(fine(rows.answer)).select(*keys)
    near = rows.semi_join(concerned, keys)
    text = near.answer.replace(" ", "")
    ascending = ibis.window(
        group_by=keys, order_by=[text.try_cast("decimal(36, 12)"), text, "place"], rows=(None, 0)
    )
    near = near.mutate(starts=~same(near.answer, near.answer.lag().over(ascending)).fill_null(False))
    near = near.mutate(chain=near.starts.sum().over(ascending))
    chain = ibis.window(group_by=[*keys, "chain"], order_by="place")
    near = near.mutate(answer=near.answer.first().over(chain), correct=near.correct.first().over(chain))
    return rows.anti_join(concerned, keys), near.select(*rows.columns)

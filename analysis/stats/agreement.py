"""How far two raters agree."""

from collections.abc import Sequence

import ibis
from ibis import Table


def kappa(rows: Table, a: str, b: str, by: Sequence[str] = ()) -> Table:
    """Cohen's κ between the text columns `a` and `b`: a row for each `by` group.

    `pairs` counts the rows that have both labels, which alone are compared, and `unparsed` the others.
    κ is NULL where both raters gave one and the same label throughout.
    """
    both = rows[a].notnull() & rows[b].notnull()
    cells = rows.aggregate(
        by=[*by, rows[a].name("_a"), rows[b].name("_b")],
        n=rows.count(where=both),
        others=rows.count(where=~both),
    )
    sides = ibis.union(
        cells.select(*by, "others", _label="_a", first="n", second=cells.n * 0, same=cells._a == cells._b),
        cells.select(*by, others=cells.n * 0, _label="_b", first=cells.n * 0, second="n", same=False),
    )
    labels = sides.aggregate(
        by=[*by, "_label"],
        **{name: sides[name].sum() for name in ("others", "first", "second")},
        agreed=sides["first"].sum(where=sides.same),
    )
    counts = labels.aggregate(
        by=list(by),
        pairs=labels["first"].sum().fill_null(0),
        unparsed=labels.others.sum().fill_null(0),
        agreed=labels.agreed.sum().fill_null(0),
        chance=(labels["first"] * labels.second).sum(),
    )
    return counts.select(
        *(*by, "pairs", "unparsed"),
        agreement=counts.agreed / counts.pairs.nullif(0),
        kappa=(counts.pairs * counts.agreed - counts.chance)
        / (counts.pairs * counts.pairs - counts.chance).nullif(0),
    )

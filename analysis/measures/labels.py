"""A label as a metric."""

from ibis import Table

from mad_store.analysis.measures.metrics import READING, metric
from mad_store.analysis.scope import Scope
from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import Resolved


def of_label(name: str) -> Resolved:
    @metric(options=READING)
    def value(scope: Scope) -> Table:
        if scope.labels[name] == "string":
            raise MadError(f'The label "{name}" is text, so it has no mean. Group by it with --by {name}.')
        return scope.ballots.mutate(value=scope.ballots[name])

    return Resolved(name, value, built_in=True)

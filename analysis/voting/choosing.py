"""Which rule each run votes by: those that were asked for, or else its own default."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from mad_store.analysis.scope import Scope
from mad_store.analysis.voting.rules import RULES
from mad_store.analysis.voting.weighing import Rule, of_function, of_sql
from mad_store.schemas.errors import MadError, some
from mad_store.schemas.functions import resolve

Assignment = Sequence[tuple[Rule, Sequence[str]]]
"""Rules, each with the runs that vote by it. Every run of the scope has one."""

_NEEDS = {"calibrate": {"skill"}, "in_sample": {"skill"}, "options": {"options", "inferred"}}
"""The options that bear only on a rule that reads one of these columns."""


def assignments(scope: Scope) -> list[Assignment]:
    """One for each rule asked for, or else one of the runs' defaults."""
    found = _wanted(scope)
    names = some(rule.name for assignment in found for rule, _ in assignment)
    scope.options.refuse(_unused(found), f"the rule {names}")
    return found


def assigned(scope: Scope) -> Assignment:
    """The one rule that each run votes by."""
    if len(scope.assignments) > 1:
        raise MadError("This takes one rule. Give --rule or --weight, once; `mad vote` compares several.")
    return scope.assignments[0]


def defaults(scope: Scope) -> Assignment:
    runs, tried = defaultdict(list), scope.source.default_rules
    for name, facts in scope.facts.items():
        runs[facts.rule].append(name)
    for stored, names in runs.items():
        # A store may be a stranger's, so no file that it names is ever run.
        if stored.partition("(")[0] not in RULES or ":" in stored:
            raise MadError(
                f'The default rule of {some(names)} is "{stored}", which is not built in. Give --rule.'
            )
        if stored not in tried:
            tried[stored] = of_function(scope, resolve(stored, RULES, "rule"))
    return [(tried[stored], names) for stored, names in runs.items()] or [(Rule("plurality"), [])]


def apportioned(scopes: Sequence[Scope]) -> list[Scope]:
    """Leave an option that A and B share to the one whose rule uses it, if just one does."""
    if not any(scope.options.given.keys() & _NEEDS for scope in scopes):
        return list(scopes)
    unused = [set(_unused(_wanted(scope))) for scope in scopes]
    return [
        scope.with_(**{name: False if name == "in_sample" else None for name in own - other})
        for scope, own, other in zip(scopes, unused, unused[::-1], strict=True)
    ]


def _wanted(scope: Scope) -> list[Assignment]:
    given: Any = scope.options.rule
    specs = [] if given is None else [given] if isinstance(given, str) or callable(given) else given
    resolved = [resolve(spec, RULES, "rule") for spec in specs]
    found = [of_function(scope, one) for place, one in enumerate(resolved) if one not in resolved[:place]]
    if scope.options.weight is not None:
        found.append(of_sql(scope, scope.options.weight))
    names = [rule.name for rule in found]
    for place, name in enumerate(names):
        if name in names[:place]:  # Two lambdas, or functions of one name from two files, must stay apart.
            found[place] = found[place]._replace(name=f"{name} ({place + 1})")
    return [[(rule, scope.names)] for rule in found] or [defaults(scope)]


def _unused(found: Iterable[Assignment]) -> list[str]:
    reads = {name for assignment in found for rule, _ in assignment for name in rule.reads}
    return [option for option, columns in _NEEDS.items() if not columns & reads]

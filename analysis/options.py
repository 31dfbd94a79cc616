"""The options that analyses share. Methods of Store and commands both get theirs from this one list."""

# ruff: noqa: RUF009
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, TypeVar, get_args

from mad_store.schemas.errors import MadError
from mad_store.schemas.functions import Spec

Selectors = str | Sequence[str] | None
"""Names, globs or `key=value[,key=value]`. None means all runs, and an empty list none."""

Ties = Literal["first", "split", "wrong"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _option(flag_type: Any, metavar: str | None, help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"type": flag_type, "metavar": metavar, "help": help})


@dataclass(frozen=True)
class Options:
    """Which problems and answers to analyse, and how to vote on them. None is "not given"."""

    where: str | None = _option(str, "SQL", 'Keep the problems for which this holds, such as "level >= 4".')
    parser: str | None = _option(str, "NAME", "Use this stored reading of the answers, such as source.")
    rule: Spec | Sequence[Spec] | None = _option(
        str, "RULE", "A rule that `mad vote --help` lists, or FILE.py:FUNCTION. Default: the run's own."
    )
    round: int | None = _option(int, "N", "The round to vote on. Default: each problem's last.")
    ties: Ties | None = _option(
        Ties, None, "A tie goes to the lowest seat (the default), shares its credit evenly, or is wrong."
    )
    calibrate: Selectors = _option(
        list[str], "RUNS", "Learn voters' skill from these runs. Default: the voted run."
    )
    in_sample: bool = _option(bool, None, "Learn skill from the problem being voted on, too.", False)
    weight: str | None = _option(str, "SQL", "Weigh each ballot by SQL over its turn's columns.")
    options: int | None = _option(int, "K", "The number of options assumed for open answers. Default: 10.")

    def __post_init__(self) -> None:
        if self.ties not in (None, *get_args(Ties)):
            raise MadError(f'--ties takes first, split or wrong, not "{self.ties}".')
        if self.options is not None and self.options < 2:
            raise MadError(f"--options is the number of possible answers, so at least 2, not {self.options}.")

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None and value is not False}

    def refuse(self, names: Iterable[str], reason: str) -> None:
        for name in names:
            if name in self.given:
                raise unused(name, reason)


def unused(option: str, reason: str) -> MadError:
    """An option that changed nothing would let a result pass for what it is not."""
    return MadError(f"--{option.replace('_', '-')} has no bearing on {reason}. Leave it out.")


VOTE = tuple(one.name for one in fields(Options) if one.name not in ("where", "parser"))

_SIDED = ("rule", "round", "parser")


def declared(names: Sequence[str], without: Sequence[str], sides: bool) -> Iterator[tuple[str, Field[Any]]]:
    """The options named, or else all, each under its keyword. `sides` adds `rule_a` and its like."""
    chosen = [one for one in fields(Options) if (one.name in names or not names) and one.name not in without]
    yield from ((one.name, one) for one in chosen)
    if sides:
        yield from ((f"{one.name}_{side}", one) for one in chosen if one.name in _SIDED for side in "ab")


def with_keywords(function: _Function, added: Sequence[inspect.Parameter], *, evaluate: bool) -> _Function:
    """Make a function's `**options` stand for these keywords and no others."""
    signature = inspect.signature(function, eval_str=evaluate)
    own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    signature = signature.replace(parameters=[*own, *added])

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if unknown := keywords.keys() - signature.parameters.keys():
            raise TypeError(f"{function.__qualname__}() got an unexpected keyword argument '{min(unknown)}'")
        return function(*arguments, **keywords)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    checked.__annotations__ = {name: one.annotation for name, one in signature.parameters.items()}
    return checked  # type: ignore[return-value]


def takes(*names: str, without: Sequence[str] = (), sides: bool = False) -> Callable[[_Function], _Function]:
    """Give a method that ends in `**options` the options named, or else all."""
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=one.default, annotation=one.type)
        for name, one in declared(names, without, sides)
    ]
    return lambda method: with_keywords(method, added, evaluate=False)


def two_sides(options: Mapping[str, Any]) -> list[Options]:
    """Each side's options, given the shared ones and `rule_a`, `round_b`, `parser_a` and their like."""
    shared = dict(options)
    own = [{name: shared.pop(f"{name}_{side}", None) for name in _SIDED} for side in "ab"]
    for name in _SIDED:
        if all(side[name] is not None for side in own):
            Options(**shared).refuse([name], f"A and B, which have their own (--{name}-a, --{name}-b)")
    sides = []
    for given, other in zip(own, own[::-1], strict=True):
        # Beside one side's own rule, a weight is the other side's.
        rest = shared | {"weight": None} if given["rule"] and not other["rule"] else shared
        sides.append(Options(**rest | {name: value for name, value in given.items() if value is not None}))
    return sides

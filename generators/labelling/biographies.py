"""The verdicts that biographies lack: copied where a judge has given them, and else generated."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import cycle, groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self

from mad_store.generators.engines.base import ModelSpec, Reply
from mad_store.generators.labelling.asking import Inquiry
from mad_store.generators.labelling.driver import Driver
from mad_store.generators.labelling.verdicts import Question, read_essay, read_label
from mad_store.generators.tasks.biography import split_claims
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ClaimJudged

Row = Mapping[str, Any]
_SAID = ("label", "overflow", "truncated", "prompt_tokens", "completion_tokens", "reasoning", "completion")


@lru_cache(maxsize=1024)
def _facts(reference: str) -> tuple[str, list[str]]:
    """Cached, so that all essays on a subject share one copy."""
    return reference.strip(), split_claims(reference)


class Essay(NamedTuple):
    """A seat's final biography of one subject."""

    run: str
    problem: str
    agent: int
    subject: str
    text: str
    claims: list[str]
    refused: bool
    reference: str
    facts: list[str]

    @classmethod
    def of(cls, row: Row) -> Self:
        place = row["run"], row["problem"], row["agent"]
        return cls(*place, row["subject"], *read_essay(row["completion"]), *_facts(row["reference"]))

    def question(self, direction: str, claim: str) -> Question:
        return Question(self.subject, self.reference if direction == "claims" else self.text, claim)


class _Place(NamedTuple):
    run: str
    problem: str
    agent: int
    direction: str
    position: int
    claim: str


class Judge:
    """`essays` are those to label, by subject. `store` takes each verdict."""

    def __init__(
        self, name: str, vendor: str, essays: Mapping[str, list[Essay]], store: Callable[[ClaimJudged], None]
    ) -> None:
        self.name, self.vendor, self._essays = name, vendor, essays
        self._driver: Driver[_Place, Question, Row] = Driver(
            lambda place, said: store(ClaimJudged(**place._asdict(), judge=name, vendor=vendor, **said))
        )
        self._unparsed = 0
        self._done: defaultdict[tuple[Any, ...], int] = defaultdict(int)
        """The positions that have a verdict, as bits, by run, problem, agent and direction."""

    @property
    def counts(self) -> dict[str, int]:
        own = {"earlier": sum(map(int.bit_count, self._done.values())), "unparsed": self._unparsed}
        names = ("earlier", "generated", "reused", "unparsed", "cut_off", "failed")
        return {name: own.get(name, self._driver.counts[name]) for name in names}

    def skip(self, stored: Iterable[Row]) -> None:
        """Take note of stored verdicts, as rows with a list of `positions`."""
        for row in stored:
            self._done[itemgetter(*_Place._fields[:4])(row)] = sum(1 << one for one in row["positions"])

    def _open(self, subject: str) -> Iterator[tuple[_Place, Question]]:
        """Questions that share a source are neighbours, for the prefix cache."""
        # A refusal or a blank supports no fact, and it takes no judge to say so.
        essays = [essay for essay in self._essays[subject] if essay.claims]
        for direction in ("claims", "facts"):
            for essay in essays:
                key = essay.run, essay.problem, essay.agent, direction
                for position, claim in enumerate(getattr(essay, direction)):
                    if not self._done[key] >> position & 1:
                        yield _Place(*key, position, claim), essay.question(direction, claim)

    def open_subjects(self) -> list[str]:
        return [subject for subject in self._essays if any(self._open(subject))]

    def remember(self, stored: Iterable[Row], essays: Mapping[tuple[str, str, int], Essay]) -> None:
        """Keep those verdicts, ordered by `subject`, whose question is open. `essays` holds theirs."""
        for subject, rows in groupby(stored, itemgetter("subject")):
            questions = {question for _, question in self._open(subject)}
            for row in rows:
                essay = essays[row["run"], row["problem"], row["agent"]]
                if (question := essay.question(row["direction"], row["claim"])) in questions:
                    self._driver.remember(question, {field: row[field] for field in _SAID})

    def inquiry(self, spec: ModelSpec) -> Inquiry:
        def places() -> Iterator[tuple[_Place, Question]]:
            return (pair for subject in self._essays for pair in self._open(subject))

        return Inquiry(self.name, spec, self._driver, places(), sum(1 for _ in places()), self._read)

    def _read(self, question: Question, reply: Reply, cut_off: bool) -> Row:
        label = read_label(reply.completion, question.claim, cut_off=cut_off)
        self._unparsed += label is None
        return {"label": label} | {field: getattr(reply, field) for field in _SAID[1:]}


def specs_by_judge(
    models: Sequence[str], name: str | None, base_url: str | Sequence[str] | None, engine: Row
) -> dict[str, ModelSpec]:
    models = [models] if isinstance(models, str) else models
    urls: Sequence[str | None] = [base_url] if isinstance(base_url, str) else base_url or [None]
    if not models:
        raise MadError("There is no judge. Name one or more with --model.")
    if len(urls) not in (1, len(models)):
        raise MadError(
            f"There are {len(urls)} URLs for {len(models)} judges. Give --base-url once, or once for each."
        )
    specs = [ModelSpec(name=model, base_url=url, **engine) for model, url in zip(models, cycle(urls))]
    if name and len(specs) > 1:
        raise MadError("--name renames one judge. Give one --model with it.")
    return {name or spec.name: spec for spec in specs}

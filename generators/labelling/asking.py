"""Having models answer a driver's questions."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from mad_store.generators import engines
from mad_store.generators.engines.base import ModelSpec, Reply
from mad_store.generators.labelling.driver import Driver
from mad_store.generators.running.scheduler import Job, Progress, Scheduler, Source
from mad_store.generators.seeds import draw_seed
from mad_store.schemas.errors import MadError
from mad_store.schemas.run_options import check_shard

logger = logging.getLogger(__name__)


@dataclass
class Inquiry:
    """One model's work. Each question is a tuple of texts, with a method that gives its `messages`."""

    name: str
    spec: ModelSpec
    driver: Driver[Any, Any, Any]
    places: Iterable[tuple[Any, Any]]
    size: int
    """The number of places."""
    read: Callable[[Any, Reply, bool], Any]
    """Takes a question, the reply, and whether that was cut off. Gives the answer."""


def check_options(shard: tuple[int, int], max_tokens: int, temperature: float) -> None:
    check_shard(shard)
    if max_tokens < 1 or not 0 <= temperature < math.inf:
        raise MadError("A model needs --max-tokens of 1 or more, and a --temperature of 0 or more.")


def ask(
    inquiries: Sequence[Inquiry],
    *,
    temperature: float,
    max_tokens: int,
    ray: str | None,
    progress: Progress | None,
) -> None:
    """Answer every open question. A model with nothing to do is never loaded."""
    busy = [inquiry for inquiry in inquiries if inquiry.size]
    for inquiry in busy:
        engines.describe(inquiry.spec)  # A mistyped last model should not wait for the first to finish.
    failures: dict[str, str] = {}
    cut_offs = dict.fromkeys((inquiry.name for inquiry in inquiries), 0)
    tokens = 0

    def done(inquiry: Inquiry, question: Any, reply: Reply, _seconds: float) -> list[Job]:
        nonlocal tokens
        # A server may not say whether the cap or the window ended a text, only that one did.
        cut_off = bool(reply.overflow or reply.truncated or reply.finish_reason == "length")
        inquiry.driver.settle(question, inquiry.read(question, reply, cut_off))
        cut_offs[inquiry.name] += cut_off
        tokens += reply.completion_tokens or 0
        if progress:
            progress(sum(one.driver.counts.total() for one in busy), sum(one.size for one in busy), tokens)
        return []

    def failed(inquiry: Inquiry, question: Any, reason: str) -> None:
        inquiry.driver.abandon(question)
        failures[inquiry.name] = reason

    def jobs(inquiry: Inquiry) -> Iterator[Job]:
        for question in inquiry.driver.questions(inquiry.places):
            yield Job(
                model=inquiry.name,
                messages=question.messages,
                temperature=temperature,
                max_tokens=max_tokens,
                seed=draw_seed(inquiry.name, *question),
                done=partial(done, inquiry, question),
                failed=partial(failed, inquiry, question),
            )

    with Scheduler({inquiry.name: inquiry.spec for inquiry in busy}, ray=ray) as scheduler:
        scheduler.run(Source([inquiry.name], jobs(inquiry)) for inquiry in busy)
    for inquiry in inquiries:
        inquiry.driver.counts["cut_off"] = cut_offs[inquiry.name]
        if cut_offs[inquiry.name]:
            logger.warning(
                "%s ran out of room in %s texts, which give no label. To label them all afresh, "
                "raise --max-tokens or --context and give a new --name.",
                *(inquiry.name, f"{cut_offs[inquiry.name]:,}"),
            )
    if lines := [
        f"{inquiry.name} failed to give {inquiry.driver.counts['failed']:,} labels: {failures[inquiry.name]}"
        for inquiry in busy
        if inquiry.name in failures
    ]:
        raise MadError("\n".join([*lines, "The others are stored, and the same command resumes."]))

"""The one way to add facts to stored turns: each distinct question is asked once, for all its places."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Generic, TypeVar

from msgspec import msgpack

Place = TypeVar("Place")
Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Driver(Generic[Place, Question, Answer]):
    """`record` takes each place's answer as soon as there is one, so that stopping loses nothing.

    Questions are the same if their `identity` is, which is any plain value.
    """

    def __init__(
        self,
        record: Callable[[Place, Answer], None],
        identity: Callable[[Question], object] = lambda one: one,
    ) -> None:
        self._record, self._identity = record, identity
        self._known: dict[bytes, Answer] = {}
        self._waiting: dict[bytes, list[Place]] = {}
        self.counts: Counter[str] = Counter()
        """Places whose answer was `generated` or `reused`, or `failed` to come."""

    def _key(self, question: Question) -> bytes:
        return hashlib.blake2b(msgpack.encode(self._identity(question)), digest_size=16).digest()

    def remember(self, question: Question, answer: Answer) -> None:
        """Take note of a stored answer."""
        self._known.setdefault(self._key(question), answer)

    def forget(self) -> None:
        """Free the answers so far, which no later place can use."""
        self._known.clear()

    def questions(self, places: Iterable[tuple[Place, Question]]) -> Iterator[Question]:
        """The questions that have no answer and await none. Each needs `settle` or `abandon`."""
        for place, question in places:
            if (key := self._key(question)) in self._known:
                self._give(place, self._known[key], "reused")
            elif key in self._waiting:
                self._waiting[key].append(place)
            else:
                self._waiting[key] = [place]
                yield question

    def settle(self, question: Question, answer: Answer) -> None:
        self._known[key := self._key(question)] = answer
        for rank, place in enumerate(self._waiting.pop(key)):
            self._give(place, answer, "reused" if rank else "generated")

    def abandon(self, question: Question) -> None:
        self.counts["failed"] += len(self._waiting.pop(self._key(question)))

    def _give(self, place: Place, answer: Answer, how: str) -> None:
        self._record(place, answer)
        self.counts[how] += 1

    def call(
        self,
        places: Iterable[tuple[Place, Question]],
        function: Callable[[list[Question]], Sequence[Answer]],
        batch: int,
    ) -> None:
        """Have a function answer, `batch` questions at a time."""
        questions = self.questions(places)
        while some := list(islice(questions, batch)):
            for question, answer in zip(some, function(some), strict=True):
                self.settle(question, answer)

"""A protocol under way on one problem: its requests go out, checked and filled in, and turns come back."""

import traceback
from collections import Counter
from pathlib import Path

from mad_store.generators.protocols.definition import Protocol
from mad_store.generators.protocols.messages import Prompt, Wording
from mad_store.generators.protocols.table import Request, Table, Turn
from mad_store.schemas.errors import MadError
from mad_store.schemas.events import ProblemPosed, TurnTaken

MAX_STEPS = 1_000
"""Turns of one seat in one round. More is a loop that never ends."""


class ProtocolError(MadError):
    """A protocol raised, or asked for what cannot be."""


class Play:
    """`advance` gives the prompts that are due, and `hear` takes each one's turn. `chance` seeds lots."""

    def __init__(
        self,
        protocol: Protocol,
        problem: ProblemPosed,
        agents: int,
        rounds: int,
        wording: Wording,
        chance: str,
    ) -> None:
        self.table = Table(problem, agents, rounds, chance)
        self._protocol, self._problem, self._wording = protocol, problem, wording
        self._generator = protocol.start(self.table)
        self._due: dict[Prompt, Turn | None] = {}
        self._single = self._begun = False
        self._steps = Counter[tuple[int, int]]()
        self._ballots: dict[int, set[int]] = {}
        self.waiting = 0
        """The prompts that are out and have no turn yet."""
        self.last_round = 0

    def advance(self) -> list[Prompt]:
        """The next prompts, to be answered in any order. None are left once the problem has ended."""
        turns = [turn for turn in self._due.values() if turn]
        self.table._turns += turns
        reply: object = (turns[0] if self._single else turns) if self._begun else None
        self._begun = True
        try:
            for _ in range(MAX_STEPS):
                if (asked := self._generator.send(reply)) not in ([], ()):
                    break
                reply = []
            else:
                raise MadError(f"It has yielded {MAX_STEPS:,} empty lists in a row. Give the loop an end")
        except StopIteration:
            self._check_end()
            return []
        except (Exception, SystemExit) as error:
            raise self.failure(error) from error
        self._single = not isinstance(asked, list | tuple)
        try:
            prompts = list(map(self._prompt, asked if isinstance(asked, list | tuple) else [asked]))
        except Exception as error:
            raise self.failure(error) from error
        self._due, self.waiting = dict.fromkeys(prompts), len(prompts)
        return prompts

    def hear(self, prompt: Prompt, event: TurnTaken) -> None:
        self._due[prompt] = Turn(prompt.request, event, self.table.reads, alone=prompt.alone)
        self.waiting -= 1

    def script(self, prompt: Prompt) -> str:
        """The text of a turn that no model makes."""
        request = prompt.request
        if not request.function:
            return prompt.messages[0]["content"]
        read = dict(self.table.reads.turns)
        try:
            if (result := request.function(*request.text.sees)) is None:
                raise MadError("The function given to table.say returned nothing. Return the turn's text")
            return str(result)
        except (Exception, SystemExit) as error:
            raise self.failure(error) from error
        finally:  # Resuming does not call it, so what it reads must not steer a fork.
            self.table.reads.turns = read

    def failure(self, error: BaseException) -> ProtocolError:
        """With the protocol's line: where it raised, or else where it waits."""
        file, frames = self._protocol.file, []
        generator: object = self._generator
        while frame := getattr(generator, "gi_frame", None):
            frames.append((frame, frame.f_lineno))
            generator = getattr(generator, "gi_yieldfrom", None)
        frames += traceback.walk_tb(error.__traceback__)
        lines = [f", line {line}" for frame, line in frames if frame.f_code.co_filename == file]
        where = self._protocol.name if self._protocol.built_in else Path(file).name + "".join(lines[-1:])
        cause = str(error) if isinstance(error, MadError) else f"{type(error).__name__}: {error}"
        return ProtocolError(f'Protocol {where}, problem "{self._problem.problem}": {cause.rstrip(".")}.')

    def _prompt(self, request: object) -> Prompt:
        if not isinstance(request, Request):
            raise MadError(
                f"It yielded a {type(request).__name__}. Yield a request from table.ask, or a list of them"
            )
        if request.yielded:
            raise MadError("It yielded one request twice. Call table.ask for each turn")
        seat, round = request.agent, request.round
        request.step, request.yielded = self._steps[seat, round], True
        self._steps[seat, round] += 1
        if request.step == MAX_STEPS:
            raise MadError(
                f"Seat {seat} has spoken {MAX_STEPS:,} times in round {round}. Give the loop an end"
            )
        if request.ballot:
            if seat in self._ballots.setdefault(round, set()):
                raise MadError(
                    f"Seat {seat} casts a second ballot in round {round}. Give its drafts ballot=False"
                )
            self._ballots[round].add(seat)
        self.last_round = max(self.last_round, round)
        return Prompt(request, self.table.reads, self._problem, self._wording)

    def _check_end(self) -> None:
        if not self._ballots:
            raise self.failure(MadError("It ended before any debater had cast a ballot"))
        debaters = self.table.debaters
        for round, cast in self._ballots.items():
            if len(cast) < len(debaters):
                cause = (
                    f"Of {len(debaters)} debaters, seat {min(set(debaters) - cast)} cast no ballot in round "
                    f"{round}. Ask each in every round that has ballots, or give fewer --agents"
                )
                raise self.failure(MadError(cause))

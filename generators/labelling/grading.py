"""Labels from a model: what it is asked about a turn, and how its reply is read."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from mad_store.generators import answers, engines
from mad_store.generators.engines import options
from mad_store.generators.engines.base import ModelSpec
from mad_store.generators.labelling.turns import Turn, Value
from mad_store.schemas.errors import MadError
from mad_store.schemas.prompts import Message

# The turn and the question come last, so that an engine's prefix cache holds all that precedes them.
PROMPT = """\
Read a turn that an agent took while working on a problem, and then answer a question about that turn.

<problem>
{problem}
</problem>

{earlier}The turn in question:

{turn}

Question about that turn: {question}

Give your reason briefly. End with a line that has "Label:" and one of these: {choices}."""

_TURN = "<turn agent={turn.agent} round={turn.round}>\n{turn.text}\n</turn>"
_END = r"(?= ?(?:$|[.,;!)](?!\d)|[:(–—]|- |because\b))"


class Question(NamedTuple):
    """All that the model is told. Equal questions share one label."""

    text: str

    def messages(self) -> list[Message]:
        return [{"role": "user", "content": self.text}]


class Grader:
    def __init__(self, prompt: str, choices: Sequence[str]) -> None:
        self.prompt, self.choices = prompt.strip(), [str(choice).strip() for choice in choices]
        self._values: dict[str, Value] = {_plain(choice): choice for choice in self.choices}
        if not self.prompt:
            raise MadError('--prompt is the question to ask of each turn, such as "Does it defer to a peer?"')
        if len(self._values) < max(2, len(self.choices)) or "" in self._values:
            raise MadError("Give two or more different --choices, as in --choices yes,no.")
        self.type = "text"
        if all(re.fullmatch(r"-?\d{1,9}(\.\d+)?", choice) for choice in self.choices):
            self.type, self._values = "number", {choice: float(choice) for choice in self._values}
        one = "|".join(map(re.escape, sorted(self._values, key=len, reverse=True)))
        self._choice = re.compile(rf"\(?({one}){_END}", re.MULTILINE)
        self._hedge = re.compile(rf"\)?[,;]? (?:or |and |- )?(?:{one})(?: ?[,.]| or |$)", re.MULTILINE)
        # The reply may quote the turn's own "Answer: 4", or "Answer: B".
        short = self.type == "number" or any(len(choice) == 1 for choice in self._values)
        marks = ["label", "verdict|score|rating|choice" + ("" if short else "|answer")]
        self._marks = [re.compile(rf"\b(?:{mark})(?: is:?| ?[:=])\s*") for mark in marks]

    def source(self, spec: ModelSpec, temperature: float) -> str:
        """Everything that decides the labels."""
        settings = {
            "temperature": temperature or None,
            "revision": spec.revision,
            "template_options": spec.template_options,
            "options": msgspec.json.decode(options.recorded(spec.engine_options)),
            "served": engines.describe(spec).served,
        }
        given = {key: value for key, value in settings.items() if value and value != spec.name}
        more = f" {msgspec.json.encode(given, order='sorted').decode()}" if given else ""
        return f'model {spec.name}, asked "{self.prompt}" ({", ".join(self.choices)}){more}'

    def question(self, turn: Turn) -> Question:
        gold = turn.gold_text or turn.gold or turn.reference
        if "{gold}" in self.prompt and gold is None:
            raise MadError(f"The prompt has {{gold}}, and there is none for {turn}. Label other runs.")
        earlier = "".join(f"{_TURN.format(turn=one)}\n\n" for one in turn.saw)
        return Question(
            PROMPT.format(
                problem=turn.statement or "(not stored)",
                earlier=earlier and f"The agent had seen these turns:\n\n{earlier}",
                turn=_TURN.format(turn=turn),
                question=self.prompt.replace("{gold}", gold or ""),
                choices=", ".join(self.choices),
            )
        )

    def read(self, completion: str, *, cut_off: bool) -> Value:
        """The choice after the last "Label:" or like word, else on the last line, else at the very start."""
        text = "" if cut_off else _plain(answers.visible(completion))
        if self.type == "number":
            text = re.sub(rf"(?<=\d) ?(?:/|out of) ?{re.escape(max(self._values, key=float))}\b", "", text)
        for mark in self._marks:
            if found := list(mark.finditer(text)):
                value = self._at(text, found[-1].end())
                if value is not None or mark is self._marks[0]:
                    return value
        first, last = text.partition("\n")[0], text.rpartition("\n")[2]
        alone = [line.strip(" .!()") for line in (last, first) if line.strip(" .!()") in self._values]
        # A list of all the choices is no choice, and "1." may open a list of reasons.
        if len({line.strip(" .!()") for line in text.splitlines()} & self._values.keys()) > 1:
            return None
        return self._values[alone[0]] if alone else None if self.type == "number" else self._at(text, 0)

    def _at(self, text: str, start: int) -> Value:
        found = self._choice.match(text, start)
        return self._values[found[1]] if found and not self._hedge.match(text, found.end()) else None


def _plain(text: str) -> str:
    """Without case, emphasis, quotes or spare space."""
    bare = re.sub(r"\\boxed|\\text|</?label>|[*`\"“”\[\]{}#$]|(?<!\w)['_]|['_](?!\w)", "", text.casefold())
    return "\n".join(filter(None, (" ".join(line.split()) for line in bare.splitlines())))

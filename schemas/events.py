"""The events. Each declaration gives the Python type, the Arrow schema and the table in the docs.

A field that its source does not state is None, never 0 or False. A new field needs a default, which is
its value in every file written before it existed.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct


def doc(text: str) -> Meta:
    return Meta(description=text)


Run = Annotated[str, doc("The run's name.")]
ProblemId = Annotated[str, doc("The id that the source gave the problem.")]
ProblemKey = Annotated[str, doc("A hash of the question and its options, by which runs are paired.")]
Agent = Annotated[int, doc("The seat's number in speaking order, from 0.")]
Round = Annotated[int, doc("The round, from 1.")]
Step = Annotated[int, doc("How many turns the agent had already taken in this round.")]
Role = Annotated[str, doc("`debater`, `judge`, or another word of the protocol's.")]
Model = Annotated[str | None, doc("The model's name.")]
Persona = Annotated[str | None, doc("The persona's name, or its text if it has none.")]
Temperature = Annotated[float | None, doc("The sampling temperature.")]
Answer = Annotated[str | None, doc("The parsed answer in its normal form, or NULL if there is none.")]
Correct = Annotated[bool | None, doc("False if nothing parsed; NULL if the problem has no gold.")]
Parser = Annotated[str, doc("The name and version of the parser that read the answer.")]
How = Annotated[str | None, doc("The name of the pattern that found the answer.")]
PromptTokens = Annotated[int | None, doc("The prompt's tokens, as the engine counted them.")]
CompletionTokens = Annotated[int | None, doc("The generated tokens, reasoning included.")]

DEBATER, JUDGE = "debater", "judge"


class TurnRef(Struct, frozen=True):
    """A turn on the same problem."""

    agent: Agent
    round: Round
    step: Step = 0


class Seat(Struct, frozen=True, kw_only=True):
    """One place in a run's speaking order."""

    model: Model = None
    revision: Annotated[str | None, doc("The model's revision.")] = None
    quantization: Annotated[str | None, doc("The model's quantisation.")] = None
    template_options: Annotated[str | None, doc("Options of the chat template, as a JSON object.")] = None
    persona: Persona = None
    persona_prompt: Annotated[str | None, doc("The text that gave the seat its persona.")] = None
    temperature: Temperature = None
    top_p: Annotated[float | None, doc("The nucleus-sampling bound.")] = None
    max_tokens: Annotated[int | None, doc("The cap on generated tokens.")] = None
    context: Annotated[int | None, doc("The window, in tokens.")] = None
    source_run: Annotated[str | None, doc("In an ensemble, the run that this seat's turns come from.")] = None
    source_agent: Annotated[int | None, doc("The seat in that run.")] = None
    source_round: Annotated[int | None, doc("The round in that run.")] = None
    role: Role = DEBATER
    label: Annotated[str | None, doc("The model's alias in a study file.")] = None
    options: Annotated[str | None, doc("Engine options that shape a reply, as JSON without secrets.")] = None
    served: Annotated[str | None, doc("What the server says that it serves under the model's name.")] = None


class RunStarted(Struct, frozen=True, kw_only=True):
    """A run's settings. One per run."""

    run: Run
    task: Annotated[str | None, doc("The task's name.")] = None
    protocol: Annotated[str, doc("The protocol's name.")]
    rule: Annotated[str, doc("The default voting rule.")]
    agents: Annotated[int, doc("The number of debaters: the seats that cast ballots.")]
    rounds: Annotated[int, doc("The most rounds that a problem has.")]
    seats: Annotated[tuple[Seat, ...], doc("The debaters in speaking order, then any other seats.")]
    planned: Annotated[int | None, doc("The number of problems, if it was known at the start.")] = None
    seed: Annotated[int | None, doc("The seed of the draws.")] = None
    problem_seed: Annotated[int | None, doc("The seed that picked the problems.")] = None
    templates: Annotated[dict[str, str], doc("The prompt templates, by name.")] = {}
    settings: Annotated[dict[str, str], doc("Any other setting that shaped the turns.")] = {}
    engine: Annotated[str | None, doc("The engine that generated the turns.")] = None
    engine_version: Annotated[str | None, doc("The engine's version when the run started.")] = None
    source: Annotated[str | None, doc("The format that the run was imported from.")] = None
    salt: Annotated[str | None, doc("The aliases that enter its seeds, where a model has several.")] = None
    irregular: Annotated[
        bool, doc("Problems may end early, or have turns besides one ballot per debater and round.")
    ] = False
    parent: Annotated[str | None, doc("For a fork, the run that it was forked from.")] = None
    change: Annotated[str | None, doc("What the fork changed, or `control` for its control.")] = None


class ProblemPosed(Struct, frozen=True, kw_only=True):
    """A problem as one run posed it. One per run and problem."""

    run: Run
    problem: ProblemId
    problem_key: ProblemKey
    position: Annotated[int, doc("The problem's place in the run, from 0.")]
    kind: Annotated[str, doc("The kind of answer, such as `number` or `choice`. An `essay` has no vote.")]
    gold: Annotated[str | None, doc("The right answer, in the form of `answer`.")] = None
    gold_text: Annotated[str | None, doc("The gold as it was written; NULL in runs of release 0.2.0.")] = None
    question: Annotated[str | None, doc("The question, without instructions or options.")] = None
    choices: Annotated[tuple[str, ...] | None, doc("The options' texts, from A.")] = None
    reference: Annotated[str | None, doc("The text that an essay is judged against.")] = None
    meta: Annotated[dict[str, str], doc("Whatever else the source says of the problem.")] = {}
    passage: Annotated[str | None, doc("The text that the question is about.")] = None
    also: Annotated[tuple[str, ...] | None, doc("Other answers that the source accepts, as written.")] = None


class TurnTaken(Struct, frozen=True, kw_only=True, gc=False):
    """One completion. One per run, problem, agent, round and step."""

    run: Run
    problem: ProblemId
    problem_key: ProblemKey
    agent: Agent
    round: Round
    step: Step = 0
    role: Role = DEBATER
    ballot: Annotated[bool, doc("The turn's answer is voted on.")] = True
    model: Model = None
    persona: Persona = None
    temperature: Temperature = None
    answer: Answer = None
    correct: Correct = None
    parser: Parser
    how: How = None
    unaided: Annotated[bool, doc("The turn saw no other agent. In a solo run, only the last round counts.")]
    overflow: Annotated[bool | None, doc("The prompt did not fit, or the window ended the text.")] = None
    truncated: Annotated[bool | None, doc("The cap, or a server's filter, ended the text.")] = None
    empty: Annotated[bool, doc("The completion is blank.")]
    finish_reason: Annotated[str | None, doc("Why the engine stopped, in its own word.")] = None
    prompt_tokens: PromptTokens = None
    completion_tokens: CompletionTokens = None
    words: Annotated[int, doc("The words of the completion outside any reasoning block.")]
    origin: Annotated[str | None, doc("The run that this turn was copied from.")] = None
    edited: Annotated[bool, doc("A fork put this text in place of the model's.")] = False
    confidence: Annotated[float | None, doc("The geometric mean of its tokens' probabilities.")] = None
    seconds: Annotated[float | None, doc("Its share of the engine's busy time.")] = None
    # From here on the fields are bulky, and checksummed apart so that a vote need not read them.
    seed: Annotated[int | None, doc("The seed of this draw.")] = None
    saw: Annotated[tuple[TurnRef, ...] | None, doc("The earlier turns that its prompt held.")] = None
    prompt_hash: Annotated[str | None, doc("A hash of the exact messages.")] = None
    prompt: Annotated[str | None, doc("The messages as JSON, with references in place of stored text.")] = (
        None
    )
    reasoning: Annotated[str | None, doc("Reasoning that arrived in a field of its own.")] = None
    completion: Annotated[str, doc("The text as it arrived, an inline reasoning block included.")]


class TurnParsed(Struct, frozen=True, kw_only=True, gc=False):
    """Another parser's reading of a turn. One per turn and parser."""

    run: Run
    problem: ProblemId
    agent: Agent
    round: Round
    step: Step = 0
    parser: Parser
    answer: Answer = None
    correct: Correct = None
    how: How = None


class ProblemEnded(Struct, frozen=True, kw_only=True, gc=False):
    """Marks a problem of an irregular run as finished. One per run and problem."""

    run: Run
    problem: ProblemId
    round: Annotated[int, doc("The problem's last round.")]


class TurnLabelled(Struct, frozen=True, kw_only=True, gc=False):
    """A number or a text that was attached to a turn. One per turn and name."""

    run: Run
    name: Annotated[str, doc("The label's name, which is its column in `turns`.")]
    problem: ProblemId
    agent: Agent
    round: Round
    step: Step = 0
    number: Annotated[float | None, doc("The value, if it is a number.")] = None
    text: Annotated[str | None, doc("The value, if it is text.")] = None
    source: Annotated[str, doc("What made the label.")]
    model: Annotated[str | None, doc("The model that was asked, if one was.")] = None
    completion: Annotated[str | None, doc("That model's reply.")] = None


class ClaimJudged(Struct, frozen=True, kw_only=True, gc=False):
    """One judge's verdict on one claim. One per run, problem, agent, judge, direction and position."""

    run: Run
    problem: ProblemId
    agent: Agent
    judge: Annotated[str, doc("The judging model.")]
    vendor: Annotated[str, doc("The judging model's vendor.")]
    direction: Annotated[str, doc("`claims` (against the reference) or `facts` (against the essay).")]
    position: Annotated[int, doc("The claim's place in its text, from 0.")]
    label: Annotated[str | None, doc("`supported`, `contradicted`, `unverifiable`, or NULL if unparsed.")]
    overflow: Annotated[bool | None, doc("The judge's window was too small.")] = None
    truncated: Annotated[bool | None, doc("The cap ended the judge's text.")] = None
    prompt_tokens: PromptTokens = None
    completion_tokens: CompletionTokens = None
    claim: Annotated[str, doc("The claim or the fact.")]
    reasoning: Annotated[str | None, doc("Reasoning that arrived in a field of its own.")] = None
    completion: Annotated[str, doc("The judge's text.")]


class RunAmended(Struct, frozen=True, kw_only=True):
    """A later change to a run. Of the changes with the same run, kind and key, the latest holds."""

    run: Run
    kind: Annotated[
        Literal["tagged", "retracted", "finished", "reparsed"],
        doc("`tagged`, `retracted`, `finished` or `reparsed`."),
    ]
    key: Annotated[str, doc("The tag's name; otherwise empty.")] = ""
    value: Annotated[
        str | None,
        doc("The tag's value, the reason to retract, or the parser now in force. NULL undoes the event."),
    ] = ""
    at: Annotated[int, doc("Microseconds since 1970, set by the store.")] = 0


Event = (
    RunStarted
    | ProblemPosed
    | TurnTaken
    | ProblemEnded
    | TurnParsed
    | TurnLabelled
    | ClaimJudged
    | RunAmended
)

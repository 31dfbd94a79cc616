"""The options that design a run. Each gives a keyword of `Store.run`, its check and its flag."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from mad_store.schemas.errors import MadError
from mad_store.schemas.limits import MAX_AGENTS, MAX_ROUNDS

Name = Annotated[str, Meta(min_length=1)]
Agents = Annotated[int, Meta(ge=1, le=MAX_AGENTS)]
Rounds = Annotated[int, Meta(ge=1, le=MAX_ROUNDS)]
Count = Annotated[int, Meta(ge=1, lt=2**31)]
Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]
TopP = Annotated[float, Meta(gt=0, le=1)]
Temperature = Annotated[float, Meta(ge=0, le=100)] | Literal["spread"]
Control = Literal["uniform", "spread"]

OF_PROTOCOL = ("topology", "memory", "until", "anonymous")
"""These go to the protocol's function, as its arguments."""


def _flag(usage: str, help: str) -> Meta:
    flag, _, metavar = usage.partition(" ")
    return Meta(description=help, extra={"flag": flag, "metavar": metavar})


class RunOptions(Struct, kw_only=True, forbid_unknown_fields=True):
    models: Annotated[
        list[Name], _flag("--model M", "A model. Repeat to fill the seats in speaking order.")
    ] = []
    task: Annotated[
        Name | None, _flag("--task NAME|FILE", "A task, such as arithmetic or gsm8k, or a file.")
    ] = None
    protocol: Annotated[
        Any, _flag("--protocol P", "debate (default), another name, NAME(OPTION=VALUE) or FILE.py:FUNCTION.")
    ] = None
    agents: Annotated[
        Agents | None, _flag("--agents N", "Debaters. Default: one per model, or the protocol's.")
    ] = None
    rounds: Annotated[
        Rounds | None, _flag("--rounds R", "Default: the protocol's, which is 3 for debate.")
    ] = None
    topology: Annotated[Name | None, _flag("--topology all|ring|star", "Who hears whom. Default: all.")] = (
        None
    )
    memory: Annotated[Count | None, _flag("--memory N", "Prompts hold only the last N rounds.")] = None
    until: Annotated[Name | None, _flag("--until consensus", "End a problem once all debaters agree.")] = None
    anonymous: Annotated[
        bool | None, _flag("--anonymous", "Show a seat's turns among its peers', unnamed and shuffled.")
    ] = None
    judge: Annotated[Name | None, _flag("--judge M", "This model judges the last round.")] = None
    limit: Annotated[Count | None, _flag("--limit K", "Problems. Default: all (100 of arithmetic).")] = None
    control: Annotated[Control | None, _flag("--control uniform|spread", "Also run a sampling control.")] = (
        None
    )
    name: Annotated[str | None, _flag("--name RUN", "The run's name, or the study's.")] = None
    tags: Annotated[dict[str, str], _flag("--tag KEY=VALUE", "A tag for the run. Repeat for more.")] = {}
    extend: Annotated[str | None, _flag("--extend RUN", "Start from this run's settings and turns.")] = None
    seed: Annotated[Seed | None, _flag("--seed S", "The seed of the draws. Default: 0.")] = None
    problem_seed: Annotated[Seed | None, _flag("--problem-seed S", "Picks the problems. Default: 42.")] = None
    difficulty: Annotated[
        str | None, _flag("--difficulty D", "Of arithmetic: easy, medium, hard or paper.")
    ] = None
    kind: Annotated[
        Any, _flag("--kind KIND", "Which answers are equal: a kind such as math, or FILE.py:FUNCTION.")
    ] = None
    personas: Annotated[
        list[str],
        _flag("--persona P", "A name such as low-agreeableness, a prompt, or none. Once, or per seat."),
    ] = []
    temperature: Annotated[
        Temperature | None,
        _flag("--temperature X|spread", "Default: 1, or spread in a debate where a seat has no persona."),
    ] = None
    top_p: Annotated[TopP | None, _flag("--top-p X", "The nucleus-sampling bound. Default: 1.")] = None
    max_tokens: Annotated[
        Count | None, _flag("--max-tokens T", "A turn's cap. Default: 1/16 of the window.")
    ] = None
    context: Annotated[Count | None, _flag("--context W", "The window in tokens. Default: the engine's.")] = (
        None
    )
    engine: Annotated[
        str | None,
        _flag("--engine E", "server if there is a URL, else vllm if installed, else transformers."),
    ] = None
    base_url: Annotated[
        list[Name], _flag("--base-url URL", "An OpenAI-compatible server. Once, or once per --model.")
    ] = []
    api_key_env: Annotated[str | None, _flag("--api-key-env VAR", "The variable with the server's key.")] = (
        None
    )
    engine_options: Annotated[
        dict[str, Any], _flag("--engine-option KEY=VALUE", "For the engine, such as tensor_parallel_size=2.")
    ] = {}
    template_options: Annotated[
        dict[str, Any],
        _flag("--template-option KEY=VALUE", "For the chat template, such as enable_thinking=false."),
    ] = {}
    revision: Annotated[
        list[Name], _flag("--revision REV", "A hub branch or commit. Once, or once per --model.")
    ] = []
    quantization: Annotated[Name | None, _flag("--quantization Q", "vLLM's method, such as fp8.")] = None


def check_shard(shard: tuple[int, int]) -> None:
    if not 0 <= shard[0] < shard[1]:
        raise MadError(
            f"There is no shard {shard[0]}/{shard[1]}. Shards count from 0, as SLURM arrays do: "
            "four shards are 0/4, 1/4, 2/4 and 3/4."
        )


def described(key: str) -> Meta:
    """An option's help, with its `flag` and `metavar` in `extra`."""
    meta: Meta = RunOptions.__annotations__[key].__metadata__[-1]
    return meta


def flag_of(key: str) -> str:
    return (described(key).extra or {})["flag"] if key in RunOptions.__struct_fields__ else key

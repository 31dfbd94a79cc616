"""The OpenAI chat protocol, and what each kind of server adds to it or does differently."""

import json
from collections.abc import Set
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct

from mad_store.generators.engines.base import ModelSpec, Request
from mad_store.generators.engines.completions import Completion
from mad_store.generators.engines.endpoint import Endpoint, Refused
from mad_store.generators.engines.turns import without_system
from mad_store.schemas.errors import MadError
from mad_store.schemas.finish_reasons import token_count


class Listed(Struct):
    """An entry of the server's list of models."""

    id: str
    owned_by: str | None = None
    root: str | None = None
    max_model_len: Any = None
    context_length: Any = None
    meta: dict[str, Any] | None = None
    supported_parameters: list[str] | None = None

    @property
    def window(self) -> int | None:
        return token_count(self.max_model_len) or token_count(self.context_length) or None


class Dialect:
    """A server of which nothing is known but the protocol."""

    neutral: ClassVar[dict[str, float]] = {
        "top_k": -1,
        "min_p": 0,
        "repetition_penalty": 1,
        "presence_penalty": 0,
        "frequency_penalty": 0,
    }
    """A server fills whatever is left out from the model's own defaults."""
    always: ClassVar[dict[str, Any]] = {}
    """Further fields of every request."""
    hosted = True
    """Whether it may serve names that it does not list, and have rules of its own for sampling."""
    may_shorten = True
    """Whether it may drop part of a long prompt without a word."""
    exact = False
    """Whether its `stop` always means that the model ended, and its `length` the cap or the window."""

    def __init__(
        self,
        spec: ModelSpec,
        endpoint: Endpoint,
        api: str,
        model: Listed,
        patience: float,
        extra: dict[str, Any],
    ) -> None:
        self.spec, self.endpoint, self.api, self.model = spec, endpoint, api, model
        self.patience, self.extra, self.root = patience, extra, api.removesuffix("/v1")
        self.window = model.window
        self.reserve = 0
        """The tokens of the window that the server keeps for itself."""
        self.served = model.root
        self.version: str | None = None
        self.sampling: Literal["free", "fixed", "ignored"] = "free"
        self.takes_seeds = True

    async def learn(self) -> None:
        """Ask the server about itself."""

    async def count(self, request: Request, lacks: Set[str]) -> int | None:
        """The prompt's tokens, if the server can count them without generating."""
        return None

    async def prompt(self, request: Request, lacks: Set[str]) -> str:
        """The prompt as the chat template writes it, if the server shows that."""
        return ""

    def scores_are_raw(self, request: Request) -> bool:
        return True

    async def complete(self, request: Request, cap: int, lacks: Set[str]) -> Completion:
        """`lacks` names what the server does not take."""
        own = self.prompt_body(request, lacks) | {
            "max_completion_tokens" if "max_tokens" in lacks else "max_tokens": cap
        }
        # Left out, either is 1. Any other value is sent even to be refused, since the arm would be another.
        sampling = {"temperature": request.temperature, "top_p": request.top_p}
        own |= {name: value for name, value in sampling.items() if name not in lacks or value != 1}
        optional = self.neutral | {"logprobs": True} | ({"seed": request.seed} if self.takes_seeds else {})
        body = {name: value for name, value in optional.items() if name not in lacks}
        body |= self.always | self.extra | own
        path = f"{self.api}/chat/completions"
        return self.read(await self.endpoint.call(path, body, patience=self.patience, tokens=cap))

    def read(self, answer: Any) -> Completion:
        try:
            return msgspec.convert(answer, Completion)
        except (ValueError, RecursionError):
            said = self.endpoint.brief(json.dumps(answer))[:200]
            raise MadError(f"The server at {self.endpoint.shown} sent no chat completion: {said}") from None

    def prompt_body(self, request: Request, lacks: Set[str]) -> dict[str, Any]:
        """The part of a request that decides its tokens."""
        messages = without_system(request.messages) if "system" in lacks else request.messages
        options = self.extra.get("chat_template_kwargs", {}) | self.spec.template_options
        return {"model": self.spec.name, "messages": messages} | (
            {"chat_template_kwargs": options} if options else {}
        )

    async def _beside(self, name: str, body: Any) -> dict[str, Any]:
        """The answer of a path beside the standard API, on which a turn depends."""
        try:
            answer = await self.endpoint.call(f"{self.root}/{name}", body, patience=self.patience)
        except Refused:
            return {}
        return answer if isinstance(answer, dict) else {}


class Vllm(Dialect):
    hosted = may_shorten = False

    async def learn(self) -> None:
        if version := (await self._beside("version", None)).get("version"):
            self.version = f"vllm {version}"
        # vLLM on a CPU crashes when it reads the prompt of a seeded request in pieces, as it does by default.
        self.takes_seeds = not str(version).endswith("cpu")

    async def count(self, request: Request, lacks: Set[str]) -> int | None:
        return token_count((await self._beside("tokenize", self.prompt_body(request, lacks))).get("count"))

    async def prompt(self, request: Request, lacks: Set[str]) -> str:
        body = self.prompt_body(request, lacks) | {"return_token_strs": True}
        return "".join((await self._beside("tokenize", body)).get("token_strs") or []).replace("Ċ", "\n")


class Sglang(Dialect):
    hosted = may_shorten = False
    exact = True

    async def learn(self) -> None:
        """Its memory may hold less than the window that it lists."""
        info = await self.endpoint.peek(f"{self.root}/server_info")
        info = info or await self.endpoint.peek(f"{self.root}/get_server_info")
        self.version = f"sglang {info['version']}" if "version" in info else None
        self.served, self.reserve = str(info.get("model_path") or "") or self.served, 6
        if longest := token_count(info.get("max_req_input_len")):
            self.window = min(self.window or longest + self.reserve, longest + self.reserve)

    def scores_are_raw(self, request: Request) -> bool:
        return request.temperature == 1


class LlamaCpp(Dialect):
    neutral: ClassVar[dict[str, float]] = Dialect.neutral | {"repeat_penalty": 1}
    always: ClassVar[dict[str, Any]] = {"top_logprobs": 1}  # It would send twenty for each token.
    hosted = may_shorten = False
    exact = True

    async def learn(self) -> None:
        props = await self.endpoint.peek(f"{self.root}/props")
        stated = props.get("default_generation_settings", {}) | (self.model.meta or {})
        self.window = token_count(stated.get("n_ctx")) or None
        self.version = f"llama.cpp {props['build_info']}" if "build_info" in props else None
        self.served = props.get("model_path")
        if slots := token_count(props.get("total_slots")):
            self.endpoint.throttle.most = min(self.endpoint.throttle.most, 2 * slots)

    async def count(self, request: Request, lacks: Set[str]) -> int | None:
        if not (prompt := await self.prompt(request, lacks)):
            return None
        return (
            len((await self._beside("tokenize", {"content": prompt, "add_special": True})).get("tokens", ()))
            or None
        )

    async def prompt(self, request: Request, lacks: Set[str]) -> str:
        return str((await self._beside("apply-template", self.prompt_body(request, lacks))).get("prompt", ""))


class OpenRouter(Dialect):
    # By default it cuts the middle out of a long prompt to a model with a small window.
    always: ClassVar[dict[str, Any]] = {
        "transforms": [],
        "plugins": [{"id": "context-compression", "enabled": False}],
    }

    async def learn(self) -> None:
        if self.model.supported_parameters and "temperature" not in self.model.supported_parameters:
            self.sampling = "ignored"


def dialect_of(model: Listed, host: str) -> type[Dialect]:
    if model.owned_by == "sglang":
        return Sglang
    if model.owned_by == "llamacpp" or "n_ctx" in (model.meta or {}):
        return LlamaCpp
    if f".{host}".endswith(".openrouter.ai") or model.supported_parameters is not None:
        return OpenRouter
    return Vllm if model.max_model_len else Dialect

"""Ollama, through its own API. Its OpenAI one shortens long prompts, and ignores `top_k` and the window."""

from collections.abc import Set
from typing import Any, ClassVar

from mad_store.generators.engines.base import Request
from mad_store.generators.engines.completions import Completion
from mad_store.generators.engines.dialects import Dialect
from mad_store.generators.engines.endpoint import Refused
from mad_store.schemas.errors import MadError
from mad_store.schemas.finish_reasons import token_count


class Ollama(Dialect):
    neutral: ClassVar[dict[str, float]] = {
        "top_k": 0,
        "min_p": 0,
        "repeat_penalty": 1,
        "presence_penalty": 0,
        "frequency_penalty": 0,
    }
    hosted = False
    exact = True
    answers = True
    """Whether its own API does."""

    async def learn(self) -> None:
        """Ollama settles a model's window when it loads it, so it is asked to load it."""
        self._fields = self._own_fields()
        self.version = f"ollama {(await self.endpoint.peek(f'{self.root}/api/version')).get('version')}"
        window = {"num_ctx": self.spec.context} if self.spec.context else {}
        body = {"model": self.spec.name, "messages": [], "options": self._fields["options"] | window}
        try:
            await self.endpoint.call(f"{self.root}/api/chat", body, patience=min(self.patience, 5))
        except Refused as refusal:
            if refusal.status not in (404, 405):
                raise
            self.answers = False
        for model in (await self.endpoint.peek(f"{self.root}/api/ps")).get("models") or ():
            if self.model.id in (model.get("name"), model.get("model")):
                self.window, self.served = token_count(model.get("context_length")), model.get("digest")

    def _own_fields(self) -> dict[str, Any]:
        """The template options and `extra_body`, under Ollama's names."""
        fields = dict(self.extra)
        template = fields.pop("chat_template_kwargs", {}) | self.spec.template_options
        if effort := fields.pop("reasoning_effort", None) or template.pop("reasoning_effort", None):
            fields["think"] = effort != "none" and effort
        if "enable_thinking" in template:
            fields["think"] = template.pop("enable_thinking")
        options = {name: fields.pop(name) for name in (*self.neutral, "stop") if name in fields}
        if ignored := [*template, *fields.keys() - {"think", "options", "format", "keep_alive"}]:
            raise MadError(
                f'Ollama would ignore "{ignored[0]}". Of the template options it takes enable_thinking and '
                "reasoning_effort. Its own settings go under options in extra_body."
            )
        return fields | {"options": options | fields.get("options", {})}

    async def complete(self, request: Request, cap: int, lacks: Set[str]) -> Completion:
        own = {
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed,
            "num_predict": cap,
        }
        own |= {"num_ctx": self.window} if self.window else {}
        body = self._fields | {
            "model": self.spec.name,
            "messages": self.prompt_body(request, lacks)["messages"],
            "options": self.neutral | self._fields["options"] | own,
            "logprobs": "logprobs" not in lacks,
            **dict.fromkeys(("stream", "truncate", "shift"), False),
        }
        answer = await self.endpoint.call(f"{self.root}/api/chat", body, patience=self.patience, tokens=cap)
        match answer:
            case {"message": dict(message), "done": True}:
                choice = {
                    "message": {"content": message.get("content"), "reasoning": message.get("thinking")},
                    "finish_reason": answer.get("done_reason") or "abort",
                    "logprobs": {"content": answer.get("logprobs")},
                }
                usage = {
                    "prompt_tokens": answer.get("prompt_eval_count"),
                    "completion_tokens": answer.get("eval_count"),
                }
                answer = {"choices": [choice], "usage": usage}
        return self.read(answer)

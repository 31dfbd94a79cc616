"""What the engines that load weights share: finding the model, its tokens, and a clean stdout."""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from mad_store.generators.engines import reasoning
from mad_store.generators.engines.base import ModelSpec, Reply, Request
from mad_store.generators.engines.turns import confidence, without_system
from mad_store.schemas.errors import MadError
from mad_store.schemas.prompts import Message

log = logging.getLogger(__name__)


def resolve_revision(spec: ModelSpec) -> str | None:
    """The commit that the model's name stands for on the hub. A folder has none."""
    if Path(spec.name).is_dir():
        return None
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(spec.name, "config.json", revision=spec.revision)).parent.name
    except errors.GatedRepoError:
        raise MadError(f"{spec.name} is gated. Accept its terms on the hub, then set HF_TOKEN.") from None
    except (OSError, ValueError, errors.EntryNotFoundError):
        at = f' at revision "{spec.revision}"' if spec.revision else ""
        raise MadError(
            f'The model "{spec.name}"{at} is no folder, and the Hugging Face hub did not supply it. '
            "Check the name (owner/model) and the connection; a private model needs HF_TOKEN."
        ) from None


@contextlib.contextmanager
def loading(spec: ModelSpec) -> Iterator[None]:
    """Send all that a library prints to stderr, and shorten whatever it raises to a message."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)  # For C code, and for the processes that the library starts.
    try:
        with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
            yield
    except MadError:
        raise
    except Exception as error:
        raise MadError(
            f"{spec.name} did not load: {cause(error)}\nCheck the model, --context and the engine's options."
        ) from error
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


def cpu_options() -> dict[str, str]:
    """Half precision is many times slower on a CPU that has to emulate it."""
    import torch

    return {} if torch.cpu._is_avx512_bf16_supported() else {"dtype": "float32"}


def cause(error: BaseException) -> str:
    return " ".join(str(error).split())[:400] or type(error).__name__


class Chat:
    """Messages into a model's tokens, whatever its template makes of a system message, and back."""

    def __init__(self, spec: ModelSpec, tokenizer: Any, render: Callable[[Sequence[Message]], list[int]]):
        self._name, self._render, self._spell = spec.name, render, tokenizer.decode
        user: Message = {"role": "user", "content": "Hello."}
        try:
            plain = tokenizer.decode(render([user]), skip_special_tokens=False)
        except ValueError as error:
            if getattr(tokenizer, "chat_template", None) or "chat_template" in spec.template_options:
                raise
            raise MadError(
                f"{spec.name} has no chat template. Use its instruction-tuned version, "
                'or give a Jinja template as the template option "chat_template".'
            ) from error
        self._opened = reasoning.opening(plain)
        try:  # Some templates refuse a system message, and some drop it without a word.
            shown = tokenizer.decode(render([{"role": "system", "content": "persona"}, user]))
            self._has_system = shown.count("persona") > plain.count("persona")
        except (TemplateError, ValueError):
            self._has_system = False
        self._told = self._has_system

    def tokens(self, messages: Sequence[Message]) -> list[int]:
        if not self._told and messages[0]["role"] == "system":
            self._told = True
            log.warning("%s has no system role, so that text leads the first user message.", self._name)
        return self._render(messages if self._has_system else without_system(messages))

    def reply(
        self,
        request: Request,
        prompt_tokens: int,
        tokens: list[int],
        log_probability: float,
        finish_reason: str,
    ) -> Reply:
        """A text that the model ended has the end token as its last."""
        cut = finish_reason != "stop"
        overflow = finish_reason == "length" and len(tokens) < request.max_tokens
        text = reasoning.decode(self._spell, tokens if cut else tokens[:-1])
        completion, thought = reasoning.split_unclosed(self._opened, text)
        return Reply(
            id=request.id,
            completion=completion,
            reasoning=thought,
            prompt_tokens=prompt_tokens,
            completion_tokens=len(tokens),
            finish_reason=finish_reason,
            overflow=overflow,
            truncated=cut and not overflow,
            confidence=confidence(log_probability, len(tokens)),
        )

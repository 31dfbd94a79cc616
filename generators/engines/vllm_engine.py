"""vLLM in this process. Requests join its running batch as they come."""

import contextlib
import gc
import logging
import os
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any
from unittest import mock

from huggingface_hub.utils import disable_progress_bars

from mad_store.generators.engines.base import Failure, ModelInfo, ModelSpec, Reply, Request
from mad_store.generators.engines.local import Chat, cause, cpu_options, loading, resolve_revision
from mad_store.generators.engines.turns import did_not_fit, window_of
from mad_store.schemas.errors import MadError
from mad_store.schemas.finish_reasons import meaning
from mad_store.schemas.prompts import Message

# Read at import. Each can be set beforehand, to see what vLLM has to say.
os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
logging.getLogger("torch._library.triton").setLevel(logging.ERROR)  # It warns that a CPU has no Triton.


def describe(spec: ModelSpec) -> ModelInfo:
    if str(spec.engine_options.get("max_model_len")) in ("-1", "auto") and not spec.context:
        raise MadError(
            "With that max_model_len vLLM picks a window as it loads, after the run has recorded its own. "
            "Give the window with --context."
        )
    revision = resolve_revision(spec)
    with loading(spec), disable_progress_bars():
        # Only the model's part of the configuration, which needs no GPU: this may be a login node.
        config = _arguments(spec).create_model_config()
    return ModelInfo(
        engine="vllm",
        engine_version=version("vllm"),
        context=window_of(spec, config.max_model_len),
        revision=revision,
        quantization=config.quantization,
    )


def load(spec: ModelSpec) -> "VllmEngine":
    resolve_revision(spec)
    with loading(spec), disable_progress_bars(), safe_from_ibis():
        from vllm import LLMEngine

        arguments = _arguments(spec)
        arguments.max_model_len = spec.context or arguments.max_model_len
        return VllmEngine(spec, LLMEngine.from_engine_args(arguments))


def default_options() -> dict[str, Any]:
    from vllm.platforms import current_platform

    options: dict[str, Any] = {"disable_log_stats": True, "use_tqdm_on_load": False}
    if current_platform.is_cpu():
        # Worker processes and compilation cost more than they save, and vLLM would claim most of the memory.
        os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
        options |= {"enforce_eager": True, "kv_cache_memory_bytes": 4 * 2**30} | cpu_options()
        # On a CPU vLLM 0.32 crashes when it reads the prompt of a seeded request in pieces.
        options["enable_chunked_prefill"] = False
        # A prefix is reused in whole blocks, and the CPU's default of 128 tokens is most of a short prompt.
        options["block_size"] = 32
    return options


def _arguments(spec: ModelSpec) -> Any:
    from vllm import EngineArgs
    from vllm.config.logging import LoggingConfig
    from vllm.logger import configure_logging_if_needed

    configure_logging_if_needed(LoggingConfig())
    return EngineArgs(
        model=spec.name,
        revision=spec.revision,
        tokenizer_revision=spec.revision,
        quantization=spec.quantization,
        logprobs_mode="raw_logprobs",
        **default_options() | spec.engine_options,
    )


def safe_from_ibis() -> contextlib.AbstractContextManager[object]:
    """At start vLLM asks each global of each module for `__dict__`. Some of Ibis's invent any attribute."""
    scanner = "vllm.triton_utils.dispatcher"
    if not find_spec(scanner):
        return contextlib.nullcontext()

    def really_has(value: object, name: str) -> bool:
        try:
            object.__getattribute__(value, name)
        except AttributeError:
            return False
        return True

    return mock.patch(f"{scanner}.hasattr", really_has, create=True)


def _chat(spec: ModelSpec, renderer: Any) -> Chat:
    from vllm.renderers import ChatParams, TokenizeParams
    from vllm.utils.mistral import is_mistral_tokenizer

    options = {"add_generation_prompt": True, "tokenize": is_mistral_tokenizer(renderer.tokenizer)}
    options |= spec.template_options
    chat = ChatParams(chat_template=options.pop("chat_template", None), chat_template_kwargs=options)
    # With a limit vLLM stops counting at the window, and the true length of a long prompt is lost.
    unlimited = TokenizeParams(max_total_tokens=None, add_special_tokens=False)

    def render(messages: Sequence[Message]) -> list[int]:
        _, (prompt,) = renderer.render_chat([list(messages)], chat, unlimited)
        return prompt["prompt_token_ids"]

    return Chat(spec, renderer.tokenizer, render)


class VllmEngine:
    def __init__(self, spec: ModelSpec, engine: Any) -> None:
        self._name = spec.name
        self._engine = engine
        self._chat = _chat(spec, engine.renderer)
        # Log-probabilities would have vLLM compile a kernel, which takes seconds, even when told not to.
        self._stance = "force_eager" if engine.model_config.enforce_eager else "default"
        logging.getLogger("vllm.logging_utils.dump_input").disabled = True  # Pages of state at any fault.
        self._running: dict[str, Request] = {}
        self._done: list[Reply | Failure] = []
        self.capacity: int = 2 * engine.vllm_config.scheduler_config.max_num_seqs

    def submit(self, request: Request) -> None:
        from vllm.inputs import tokens_input
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        try:
            prompt = self._chat.tokens(request.messages)
            room = self._engine.model_config.max_model_len - len(prompt)
            if room < 1:
                self._done.append(did_not_fit(request, len(prompt)))
                return
            sampling = SamplingParams(
                temperature=request.temperature,
                top_p=request.top_p,
                max_tokens=min(request.max_tokens, room),
                seed=request.seed,
                logprobs=0,
                flat_logprobs=True,
                detokenize=False,  # Decoding once at the end is cheaper than at every token.
                output_kind=RequestOutputKind.FINAL_ONLY,
            )
            self._engine.add_request(str(request.id), tokens_input(prompt), sampling)
            self._running[str(request.id)] = request
        except Exception as error:  # Templates and vLLM refuse a request with errors of many types.
            self._done.append(Failure(id=request.id, reason=f"{self._name}: {cause(error)}"))

    def poll(self) -> list[Reply | Failure]:
        done, self._done = self._done, []
        if done or not self._running:
            return done
        import torch

        try:
            with torch.compiler.set_stance(self._stance):
                outputs = self._engine.step()
        except Exception as error:
            raise MadError(
                f"vLLM stopped while running {self._name}: {cause(error)}\nRun the command again to resume."
            ) from error
        return [self._reply(output) for output in outputs if output.finished]

    def _reply(self, output: Any) -> Reply | Failure:
        request, (draw,) = self._running.pop(output.request_id), output.outputs
        if meaning(draw.finish_reason) in (None, "fault"):
            return Failure(id=request.id, reason=f'vLLM ended the turn with "{draw.finish_reason}".')
        prompt, tokens = len(output.prompt_token_ids), list(draw.token_ids)
        return self._chat.reply(request, prompt, tokens, draw.cumulative_logprob, draw.finish_reason)

    def close(self) -> None:
        if self._engine is not None:
            self._engine.engine_core.shutdown()
            self._engine = None
            del self._chat
            gc.collect()

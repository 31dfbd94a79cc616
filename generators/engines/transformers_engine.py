"""Transformers, in batches. `generate` has one seed and one temperature a batch, so the loop is ours."""

import gc
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import torch
from huggingface_hub.utils import enable_progress_bars
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from mad_store.generators.engines.base import Failure, ModelInfo, ModelSpec, Reply, Request
from mad_store.generators.engines.batches import ContinuousBatch, Draw, PaddedBatch
from mad_store.generators.engines.local import Chat, cause, cpu_options, loading, resolve_revision
from mad_store.generators.engines.prefixes import Prefixes
from mad_store.generators.engines.turns import did_not_fit, window_of
from mad_store.schemas.errors import MadError
from mad_store.schemas.prompts import Message


def describe(spec: ModelSpec) -> ModelInfo:
    return _inspect(spec)[0]


def load(spec: ModelSpec) -> "TransformersEngine":
    return TransformersEngine(spec)


def _inspect(spec: ModelSpec) -> tuple[ModelInfo, Any, Chat]:
    revision = resolve_revision(spec)
    source = {
        "revision": spec.revision,
        "trust_remote_code": spec.engine_options.get("trust_remote_code", False),
    }
    with loading(spec):
        config = AutoConfig.from_pretrained(spec.name, **source)
        tokenizer = AutoTokenizer.from_pretrained(spec.name, clean_up_tokenization_spaces=False, **source)

        def render(messages: Sequence[Message]) -> list[int]:
            options = {"add_generation_prompt": True} | spec.template_options
            text = tokenizer.apply_chat_template(list(messages), tokenize=False, **options)
            return tokenizer.encode(text, add_special_tokens=False, verbose=False)

        chat = Chat(spec, tokenizer, render)
    window = window_of(spec, getattr(config.get_text_config(), "max_position_embeddings", None))
    if window is None:
        raise MadError(f"{spec.name} does not state its window. Give it with --context.")
    quantization = (getattr(config, "quantization_config", None) or {}).get("quant_method")
    if spec.quantization not in (None, quantization):
        raise MadError(
            f"{spec.name} is not quantised with {spec.quantization}, and the transformers engine loads "
            "weights as they are. Name a quantised model, or use --engine vllm."
        )
    info = ModelInfo(
        engine="transformers",
        engine_version=version("transformers"),
        context=window,
        revision=revision,
        quantization=quantization,
    )
    return info, tokenizer, chat


def sample(logits: Any, temperatures: list[float], top_ps: list[float], chances: list[float]) -> Any:
    """Pick a token a row by inverting its distribution at a chance in (0, 1]. Temperature 0 is greedy."""
    temperature, top_p, chance = logits.new_tensor([temperatures, top_ps, chances]).unsqueeze(-1)
    best = logits.max(-1, keepdim=True)
    probabilities = ((logits - best.values) / temperature.clamp(min=1e-5)).softmax(-1)
    if min(top_ps) < 1:
        ranked, order = probabilities.sort(descending=True)
        outside = (ranked.cumsum(-1) - ranked >= top_p) & (top_p < 1)
        probabilities = probabilities.scatter(-1, order, ranked.masked_fill(outside, 0))
    below = probabilities.cumsum(-1)
    return torch.where(temperature > 0, torch.searchsorted(below, chance * below[:, -1:]), best.indices)


class TransformersEngine:
    def __init__(self, spec: ModelSpec) -> None:
        info, tokenizer, self._chat = _inspect(spec)
        self._name, self._window = spec.name, info.context or 0
        options = {"trust_remote_code": False} | spec.engine_options
        with loading(spec):
            found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
            device = torch.device(options.pop("device", found))
            on_cuda = device.type == "cuda"
            self._batch_size = max(1, int(options.pop("batch_size", 64)))
            self._batch_tokens = 2**18 if on_cuda else 2**15
            self._prefix_bytes = max(0, int(options.pop("prefix_cache_mib", 4096 if on_cuda else 1024))) << 20
            if device.type == "cpu":
                options = cpu_options() | options
            logging.disable_progress_bar()
            enable_progress_bars()  # Of downloads, which the line above hides too.
            model = AutoModelForCausalLM.from_pretrained(spec.name, revision=spec.revision, **options)
            self._model = model if "device_map" in options else model.to(device)
        ends = model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self.capacity = 4 * self._batch_size
        self._waiting: list[Draw] = []
        self._done: list[Reply | Failure] = []
        self._batch: Any = self._new_batch()

    def _new_batch(self) -> PaddedBatch | ContinuousBatch:
        limits = self._model, self._batch_size, self._batch_tokens
        if ContinuousBatch.suits(self._model):
            return ContinuousBatch(*limits, Prefixes(self._prefix_bytes))
        return PaddedBatch(*limits)

    def submit(self, request: Request) -> None:
        try:
            prompt = self._chat.tokens(request.messages)
        except Exception as error:  # A template may raise anything.
            self._done.append(Failure(id=request.id, reason=f"{self._name}: {cause(error)}"))
            return
        if len(prompt) >= self._window:
            self._done.append(did_not_fit(request, len(prompt)))
        else:
            most = min(request.max_tokens, self._window - len(prompt))
            self._waiting.append(Draw(request, prompt, most))

    def poll(self) -> list[Reply | Failure]:
        try:
            with torch.inference_mode():
                busy = self._batch.draws or self._waiting
                if busy and (logits := self._batch.step(self._waiting)) is not None:
                    self._advance(self._batch.draws, logits)
        except torch.OutOfMemoryError:
            self._shrink()
        except (RuntimeError, TypeError, LookupError, ValueError) as error:
            raise MadError(
                f"Transformers stopped while running {self._name}: {cause(error)}\n"
                "Run the command again to resume, or try --engine vllm."
            ) from error
        done, self._done = self._done, []
        return done

    def _advance(self, draws: list[Draw], logits: Any) -> None:
        """Add one token to every draw."""
        if logits.isnan().any():
            raise RuntimeError('its scores are not numbers. Set the engine option dtype to "float32".')
        tokens = sample(
            logits,
            [draw.request.temperature for draw in draws],
            [draw.request.top_p for draw in draws],
            [1 - draw.chance.random() for draw in draws],
        )
        log_probabilities = logits.log_softmax(-1).gather(-1, tokens)[:, 0].tolist()
        going, ended = [], []
        for row, (draw, token) in enumerate(zip(draws, tokens[:, 0].tolist(), strict=True)):
            draw.tokens.append(token)
            draw.log_probability += log_probabilities[row]
            cut = token not in self._ends
            if cut and len(draw.tokens) < draw.most:
                going.append(row)
            else:
                ended.append(
                    self._chat.reply(
                        draw.request,
                        len(draw.prompt),
                        draw.tokens,
                        draw.log_probability,
                        "length" if cut else "stop",
                    )
                )
        self._batch.keep(going)
        self._done += ended

    def _shrink(self) -> None:
        """Out of memory: begin the batch's draws again, without kept prefixes and then fewer at a time."""
        draws = self._batch.draws
        if self._prefix_bytes and isinstance(self._batch, ContinuousBatch):
            self._prefix_bytes = 0
        elif len(draws) > 1:
            self._batch_tokens = sum(draw.span for draw in draws) // 2
        else:
            reason = f"{self._name} ran out of memory on one turn. Give a smaller --context or --max-tokens."
            self._done.append(Failure(id=draws.pop().request.id, reason=reason))
        self._waiting[:0] = [Draw(draw.request, draw.prompt, draw.most) for draw in draws]
        self._batch = self._new_batch()

    def close(self) -> None:
        self._model = self._batch = None
        self._waiting = []
        gc.collect()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()

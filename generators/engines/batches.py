"""Two ways to take many draws through a transformers model, one token a step."""

import inspect
import random
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from mad_store.generators.engines.base import Request
from mad_store.generators.engines.prefixes import Prefixes, States

PREFILL_TOKENS = 4096  # Prompts go through the model in pieces of this size, which bounds memory.


@dataclass(eq=False)
class Draw:
    request: Request
    prompt: list[int]
    most: int
    tokens: list[int] = field(default_factory=list)
    log_probability: float = 0.0

    def __post_init__(self) -> None:
        self.chance = random.Random(self.request.seed)

    @property
    def span(self) -> int:
        return len(self.prompt) + self.most


def _forward(model: Any, cache: Any, **inputs: Any) -> tuple[Any, Any]:
    """The scores of each row's next token, and the cache."""
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    output = model(**inputs, use_cache=True, logits_to_keep=1, **{name: cache})  # Renamed within version 5.
    return output.logits[:, -1].float(), output[name]


class PaddedBatch:
    """For any model: up to `size` draws and `budget` tokens start together, and read their whole prompts."""

    def __init__(self, model: Any, size: int, budget: int) -> None:
        self._model, self._size, self._budget = model, size, budget
        self.draws: list[Draw] = []
        self._unread: Any = None
        self._mask: Any = None
        self._cache: Any = None

    def step(self, waiting: list[Draw]) -> Any:
        """The scores of each draw's next token, or None if the step only read prompts."""
        if not self.draws:
            self._start(waiting)
        piece = self._unread[:, : max(1, PREFILL_TOKENS // len(self.draws))]
        self._unread = self._unread[:, piece.shape[1] :]
        mask = self._mask[:, : self._mask.shape[1] - self._unread.shape[1]]
        positions = (mask.cumsum(-1) - 1).clamp(min=0)[:, -piece.shape[1] :]
        logits, self._cache = _forward(
            self._model, self._cache, input_ids=piece, attention_mask=mask, position_ids=positions
        )
        return None if self._unread.shape[1] else logits

    def keep(self, rows: list[int]) -> None:
        """Go on with these draws, each of which has gained a token."""
        if 0 < len(rows) < len(self.draws):
            self._cache.reorder_cache(torch.tensor(rows, device=self._mask.device))
        self.draws = [self.draws[row] for row in rows]
        self._unread = self._mask.new_tensor([draw.tokens[-1:] for draw in self.draws])
        self._mask = torch.nn.functional.pad(self._mask[rows], (0, 1), value=1)

    def _start(self, waiting: list[Draw]) -> None:
        """Batch the oldest request with those nearest in length, since padding costs as much as text."""
        length = len(waiting[0].prompt)
        width = most = 0
        for draw in sorted(waiting, key=lambda draw: abs(len(draw.prompt) - length))[: self._size]:
            width, most = max(width, len(draw.prompt)), max(most, draw.most)
            if self.draws and (len(self.draws) + 1) * (width + most) > self._budget:
                break
            self.draws.append(draw)
            waiting.remove(draw)
        width = max(len(draw.prompt) for draw in self.draws)
        rows = [[-1] * (width - len(draw.prompt)) + draw.prompt for draw in self.draws]
        padded = torch.tensor(rows, device=self._model.device)
        self._unread, self._mask = padded.clamp(min=0), (padded >= 0).long()
        self._cache = None


class _Rows(DynamicCache):
    """A cache with a row for each draw, written in place. The library's copies itself at every token."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: list[Any] = []
        """Each layer's keys and then its values, as rows × heads × tokens × channels."""

    def aim(self, positions: list[int]) -> None:
        self._at = torch.arange(len(positions)), slice(None), torch.tensor(positions)
        self._seen = slice(len(positions)), slice(None), slice(max(positions) + 1)

    def update(self, keys: Any, values: Any, layer_idx: int, *_: Any, **__: Any) -> tuple[Any, Any]:
        all_keys, all_values = self.tables[2 * layer_idx : 2 * layer_idx + 2]
        all_keys[self._at], all_values[self._at] = keys[:, :, 0], values[:, :, 0]
        return all_keys[self._seen], all_values[self._seen]

    def resize(self, rows: int, length: int, like: States) -> None:
        self.tables = self.tables or [one[None, :, :0] for one in like]
        for at, old in enumerate(self.tables):
            self.tables[at] = old.new_zeros(rows, old.shape[1], length, old.shape[3])
            kept = old[:rows, :, :length]
            self.tables[at][: len(kept), :, : kept.shape[2]] = kept


class ContinuousBatch:
    """A draw starts as soon as there is room, and reads only what no earlier prompt or reply began with."""

    def __init__(self, model: Any, size: int, budget: int, prefixes: Prefixes) -> None:
        self._model, self._size, self._budget, self._prefixes = model, size, budget, prefixes
        self.draws: list[Draw] = []
        self._cache, self._rows, self._length = _Rows(), 0, 0

    @staticmethod
    def suits(model: Any) -> bool:
        """Whether a token's states depend on its prefix alone, and every layer attends to them all."""
        config = model.config.get_text_config()
        layers = DynamicCache(config=model.config).layers
        rope = str(getattr(config, "rope_parameters", ""))
        return (
            model.is_backend_compatible()
            and config is model.config
            and config._attn_implementation == "sdpa"
            and {type(layer) for layer in layers} == {DynamicLayer}
            and not ("dynamic" in rope or "longrope" in rope)
        )

    def step(self, waiting: list[Draw]) -> Any:
        """The scores of each draw's next token, or None if the step only read a prompt."""
        if waiting and (shape := self._shape_with(waiting[0])):
            self.draws.append(waiting.pop(0))
            self._join(self.draws[-1].prompt, shape)
            return None
        positions = [len(draw.prompt) + len(draw.tokens) - 1 for draw in self.draws]
        self._cache.aim(positions)
        at = torch.tensor(positions, device=self._model.device)[:, None]
        seen = torch.arange(max(positions) + 1, device=at.device) <= at
        last = at.new_tensor([(draw.tokens or draw.prompt)[-1:] for draw in self.draws])
        return _forward(
            self._model, self._cache, input_ids=last, attention_mask=seen[:, None, None], position_ids=at
        )[0]

    def keep(self, rows: list[int]) -> None:
        """Go on with these draws. The last row fills each gap."""
        gaps = sorted(set(range(len(self.draws))) - set(rows), reverse=True)
        for row in gaps:
            read = self.draws[row].prompt + self.draws[row].tokens[:-1]
            self._prefixes.keep(read, [table[row] for table in self._cache.tables])
        for row in gaps:
            last = self.draws.pop()
            if row < len(self.draws):
                self.draws[row], length = last, len(last.prompt) + len(last.tokens)
                for table in self._cache.tables:
                    table[row, :, :length] = table[len(self.draws), :, :length]

    def _shape_with(self, draw: Draw) -> tuple[int, int] | None:
        """The rows and the length of a cache with room for one more draw, if the budget allows one."""
        length, count = max(one.span for one in (draw, *self.draws)), len(self.draws) + 1
        if count <= self._rows and length <= self._length:
            return self._rows, self._length
        length += -length % 64
        rows = max(1, min(2 * count, self._size, self._budget // length))
        return (rows, length) if count <= rows else None

    def _join(self, prompt: list[int], shape: tuple[int, int]) -> None:
        """Fill the last row. The prompt's last token is left to the next step, which gives its scores."""
        tokens = prompt[:-1] or prompt
        states = self._prefixes.longest(tokens)
        if (known := states[0].shape[1] if states else 0) < len(tokens):
            cache = DynamicCache(config=self._model.config)
            for layer, (keys, values) in enumerate(zip(states[::2], states[1::2], strict=True)):
                cache.update(keys[None], values[None], layer)
            for piece in torch.tensor([tokens[known:]], device=self._model.device).split(PREFILL_TOKENS, 1):
                _forward(self._model, cache, input_ids=piece)
            states = [half[0] for layer in cache.layers for half in (layer.keys, layer.values)]
            self._prefixes.keep(tokens, states)
        if shape != (self._rows, self._length):
            self._cache.resize(*shape, like=states)
            self._rows, self._length = shape
        for table, one in zip(self._cache.tables, states, strict=True):
            table[len(self.draws) - 1, :, : len(tokens)] = one

"""The attention keys and values of tokens that a model has read, so that it reads no prefix twice."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import count
from typing import Any

import torch

States = Sequence[Any]
"""Each layer's keys and then its values, as tensors of heads × tokens × channels."""


class Prefixes:
    """A tree of tokens within `size` bytes. The branch that was used longest ago gives way."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pool: States = []
        self._free: list[int] = []
        self._nodes: OrderedDict[tuple[int, int], tuple[int, int]] = OrderedDict()
        """From a parent's id and a token to the node's own id and its place in the pool."""
        self._ids = count(1)

    def longest(self, tokens: Sequence[int]) -> States:
        """The states of as many of the first tokens as are known, or nothing."""
        places = torch.tensor([self._nodes[key][1] for key in self._path(tokens)])
        return [pool.index_select(1, places.to(pool.device)) for pool in self._pool] if len(places) else []

    def keep(self, tokens: Sequence[int], states: States) -> None:
        if not self._pool:
            room = self.size // sum(one[:, 0].numel() * one.element_size() for one in states)
            self._pool = [one.new_empty(one.shape[0], room, one.shape[2]) for one in states]
            self._free = list(reversed(range(room)))
        tokens = tokens[: self._pool[0].shape[1]]
        path = self._path(tokens)
        known, parent, places = len(path), self._nodes[path[-1]][0] if path else 0, []
        for token in tokens[known:]:
            places.append(self._free.pop() if self._free else self._nodes.popitem(last=False)[1][1])
            path.append((parent, token))
            self._nodes[path[-1]] = (parent := next(self._ids), places[-1])
        if places:
            self._touch(path)
            index = torch.tensor(places)
            for pool, one in zip(self._pool, states, strict=True):
                pool.index_copy_(1, index.to(pool.device), one[:, known : len(tokens)])

    def _path(self, tokens: Sequence[int]) -> list[tuple[int, int]]:
        path, parent = [], 0
        for token in tokens:
            if (node := self._nodes.get((parent, token))) is None:
                break
            path.append((parent, token))
            parent = node[0]
        self._touch(path)
        return path

    def _touch(self, path: Sequence[tuple[int, int]]) -> None:
        """Parents last, so that none gives way before its children."""
        for key in reversed(path):
            self._nodes.move_to_end(key)

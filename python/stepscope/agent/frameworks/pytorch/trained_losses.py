"""Tells the losses that a backward pass trains on from those of forward passes that were only looked at."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

_TAG = "stepscope"
_MAX_LATER_LOSSES = 64


class LossTag(NamedTuple):
    group: int
    is_sum: bool


class ForwardGroups:
    """A group is the forward passes up to a loss. The next group begins when one of their modules is called again.

    Losses are tagged on their autograd nodes: keeping a node would keep its whole graph.
    """

    def __init__(self) -> None:
        self.number = 0
        self._first = 0  # since the last backward pass
        self._first_of_step = 0
        self._has_loss = False
        self._calls: set[int] = set()
        # The group, name and value of losses after the first group, to be saved anew if that was not trained on.
        self.later: collections.deque[tuple[int, str, Any]] = collections.deque(maxlen=_MAX_LATER_LOSSES)

    def begin_step(self) -> None:
        self.restart()
        self._first_of_step = self.number

    def restart(self) -> None:
        self._first = self.number = self.number + 1
        self._has_loss = False
        self._calls.clear()
        self.later.clear()

    def are_several(self) -> bool:
        return self.number > self._first

    def repeats(self, module: Any) -> bool:
        """Notes a call. True if the module has had one since the last backward pass."""
        if id(module) not in self._calls:
            self._calls.add(id(module))
            return False
        self.number += self._has_loss
        self._has_loss = False
        return True

    def tag(self, node: Any, *, is_sum: bool) -> None:
        node.metadata[_TAG] = LossTag(self.number, is_sum)
        self._has_loss = True

    def _tag_of(self, node: Any) -> LossTag | None:
        tag: LossTag | None = None if node is None else node.metadata.get(_TAG)
        return tag if tag is not None and tag.group >= self._first_of_step else None

    def loss_behind(self, node: Any) -> tuple[LossTag | None, bool]:
        """The loss that a node is a multiple of, as it is for one of several micro-batches, and if it has a factor."""
        tag, has_factor = self._tag_of(node), False
        while tag is None and type(node).__name__.startswith(("DivBackward", "MulBackward")):
            sources = [source for source, _ in node.next_functions if source is not None]
            if len(sources) != 1:
                break
            node, tag, has_factor = sources[0], self._tag_of(sources[0]), True
        return tag, has_factor

    def first_trained(self, roots: list[Any]) -> int | None:
        """The earliest group with a loss that the nodes reach, or else the latest. None if that is the first."""
        earliest, waiting, seen = self.number, collections.deque(roots), set(roots)
        while waiting and earliest > self._first:
            node = waiting.popleft()
            tag = self._tag_of(node)
            if tag is not None:
                earliest = min(earliest, tag.group)
            elif node is not None:
                sources = {source for source, _ in node.next_functions} - seen
                seen |= sources
                waiting.extend(sources)
        return earliest if earliest > self._first else None

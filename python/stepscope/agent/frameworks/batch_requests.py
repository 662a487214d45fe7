"""Brackets requests for batches, whichever library serves them, and logs how much work each batch is."""

from __future__ import annotations

from typing import Callable, Tuple

from ..core import native
from ..core.thread_state import ThreadState
from ..recorder import Recorder
from .batch_size import count_indices, count_samples, count_tokens

Request = Tuple[int, bool]  # its label, and whether the thread was busy
Size = Tuple[int, int, int]  # samples, tokens, and those of them that are padding or -1
UNSIZED: Size = (0, 0, -1)


class BatchRequests:
    def __init__(self, recorder: Recorder, state: ThreadState) -> None:
        self._recorder = recorder
        self._library = recorder.library
        self._state = state
        self.has_requests = False
        self.before_request: Callable[[], None] | None = None  # set once a model is on a GPU

    def begin(self, name: str, arguments: str = "") -> Request | None:
        """Iterators wrap each other, and only the outermost is a request. One inside it may leave its label."""
        state = self._state
        if state.in_request:
            if arguments:
                state.inner_request = self._recorder.label(native.INPUT, name, arguments)
            return None
        if self.before_request is not None and not state.busy:
            self.before_request()
        # Transforms are often modules, and are not forward passes.
        was_busy, state.busy, state.in_request, state.inner_request = state.busy, True, True, 0
        return self._recorder.begin(native.INPUT, name, arguments), was_busy

    def end(self, request: Request, size: Size, replacement: int = 0) -> None:
        state = self._state
        state.busy, state.in_request, state.has_forward, self.has_requests = request[1], False, False, True
        # A marked step can lack its request for the batch, so there the model's input is what counts.
        state.has_samples, state.has_tokens = size[0] > 0, size[1] > 0 and not self._recorder.has_markers
        if state.has_tokens:
            self._library.write(native.TOKENS, size[1:])
        self._library.end(request[0], size[0], replacement)

    def end_with(self, request: Request, batch: object, error: BaseException | None) -> None:
        """For an iterator that only passes batches on: a DataLoader inside it gives the request its name."""
        if isinstance(error, StopIteration):
            self.end(request, UNSIZED, self.exhausted("iterator"))
        else:
            self.end(request, self.measure(batch), self.inner_request())

    def inner_request(self) -> int:
        return self._state.inner_request

    def exhausted(self, name: str) -> int:
        return self._recorder.label(native.INPUT_END, name + " exhausted")

    def measure(self, batch: object, dimensions: int = 1) -> Size:
        size: Size | None = self._recorder.guard.run("batch sizes", _measure, batch, dimensions)
        return size or UNSIZED

    def bracket(self, owner: type, method: str, name: str) -> None:
        self._recorder.guard.bracket("input", [owner], method, lambda *_: self.begin(name), self.end_with)

    def bracket_start(self, owner: type, method: str, name: str) -> None:
        """For making an iterator. A batch that it takes ahead counts when it is handed out."""
        recorder, state = self._recorder, self._state

        def begin(*_: object) -> int | None:
            if state.in_request:
                return None
            state.in_request = True
            return recorder.begin(native.INPUT_START, name)

        def end(label: int, *_: object) -> None:
            state.in_request = False
            recorder.end(label)

        recorder.guard.bracket("input", [owner], method, begin, end)

    def size_model_input(self, inputs: object, *, embeds: bool = False) -> int:
        """Logs the tokens and returns the samples of a model's input, as far as no request has counted them."""
        state, run = self._state, self._recorder.guard.run
        has_samples, state.has_samples = state.has_samples and not self._recorder.has_markers, False
        if embeds and not state.has_tokens:
            run("batch sizes", self._log_tokens, inputs)
        return 0 if has_samples else run("batch sizes", count_samples, inputs) or 0

    def _log_tokens(self, inputs: object) -> None:
        tokens, padding = count_tokens(inputs)
        tokens = tokens or count_indices(inputs)
        if tokens:
            self._library.write(native.TOKENS, [tokens, padding])


def _measure(batch: object, dimensions: int) -> Size:
    return (count_samples(batch, dimensions), *count_tokens(batch))

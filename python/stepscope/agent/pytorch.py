"""Brackets the phases of any PyTorch loop."""

from __future__ import annotations

import collections
import sys
import threading
import weakref
from types import FrameType, ModuleType
from typing import Any

from . import native
from .cuda_events import CudaEvents
from .recorder import Recorder
from .torch_loader import LoaderHooks, batch_size

_MOST_MODULES = 4096


class ThreadState(threading.local):
    busy = False  # in a phase whose inner module calls are not phases of their own
    in_backward = False
    has_forward = False  # since the last backward pass, update or batch
    has_sized_batch = False  # from a loader, and not yet given to a model
    update: tuple[int, object] | None = None  # the open update's label, and the frame or optimizer that will end it


class _ModuleFacts:
    def __init__(self, module: Any) -> None:
        self.reference = weakref.ref(module)
        # torch.compile wraps the model in a module of its own.
        self.name = type(dict(vars(module).get("_modules", {}).items()).get("_orig_mod", module)).__name__
        parameter = next(module.parameters(), None)
        self.has_parameters = parameter is not None
        self.gpu = parameter.device.index if parameter is not None and parameter.device.type == "cuda" else None
        self.was_trained = False


def _is_worth_a_look(count: int) -> bool:
    """Often at first and ever more rarely, so that a later loop of the job is found too."""
    return count <= 8 or count % 257 == 0


class TorchHooks:
    def __init__(self, recorder: Recorder, torch: ModuleType) -> None:
        self._recorder = recorder
        self._library = recorder.library
        self._torch = torch
        self._is_grad_enabled = torch.is_grad_enabled
        self._state = ThreadState()
        self._events = CudaEvents(recorder, torch)
        self._modules: dict[int, _ModuleFacts] = {}
        self._optimizer_names: dict[object, str] = {}
        self._optimizer_counts: collections.Counter[str] = collections.Counter()
        self._first_model: _ModuleFacts | None = None
        self._forwards = self._backwards = self._update_started = 0
        recorder.has_framework = True
        guard = recorder.guard
        guard.run("input", LoaderHooks(recorder, torch, self._state).install)
        guard.bracket_outermost_calls(
            "forward passes", torch.nn.Module, self._begin_forward, self._end_forward, self._state
        )
        guard.run("backward passes", self._hook_backward)
        guard.run("optimizers", self._hook_optimizers)
        self._bracket_simply("checkpoints", [torch, torch.serialization], "save", native.CHECKPOINT)

    def patch_library(self, module: ModuleType) -> None:
        if module.__name__ == "torch._dynamo":
            self._recorder.guard.run("compilation", self._hook_compiler, module)
            return
        # Packages bind these names as they import them, so each is patched where it is defined and where it is offered.
        owners = [module, sys.modules[module.__name__.rpartition(".")[0]]]
        for name in ("save_file",) if module.__name__ == "safetensors.torch" else ("save", "async_save"):
            self._bracket_simply("checkpoints", owners, name, native.CHECKPOINT)

    def _bracket_simply(self, part: str, owners: list[Any], name: str, phase: int) -> None:
        recorder = self._recorder
        if name in vars(owners[0]):
            recorder.guard.bracket(
                part, owners, name, lambda *_: recorder.begin(phase, name), lambda label, *_: recorder.end(label)
            )

    def _facts_of(self, module: Any) -> _ModuleFacts:
        facts = self._modules.get(id(module))
        if facts is None or facts.reference() is not module:
            if len(self._modules) >= _MOST_MODULES:
                self._modules.clear()
            facts = self._modules[id(module)] = _ModuleFacts(module)
        return facts

    def _begin_forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, int, int] | None:
        module = args[0]
        facts = self._facts_of(module)
        # After the model, a module with no parameters is a loss. Before it, it is a transform of the data.
        if not (facts.has_parameters or self._state.has_forward):
            return None
        has_grad = self._is_grad_enabled()
        if has_grad and module.training:
            phase, name = native.FORWARD, facts.name
        elif has_grad:
            phase, name = native.INFERENCE, facts.name + " (eval)"
        else:
            is_held_out = facts.was_trained and not module.training
            phase, name = native.HELD_OUT if is_held_out else native.INFERENCE, facts.name + " (no grad)"
        facts.was_trained |= phase == native.FORWARD and facts.has_parameters
        samples = 0
        if not self._state.has_forward:
            samples = self._begin_batch(facts, has_grad, (args[1:], kwargs))
            self._events.begin_batch(facts.gpu)
        started = self._events.begin_phase()
        self._state.has_forward = self._state.busy = True
        return self._recorder.begin(phase, name), samples, started

    def _begin_batch(self, model: _ModuleFacts, has_grad: bool, inputs: object) -> int:
        """Returns the batch's size. With several models, one batch goes through many times, so it is not known."""
        recorder = self._recorder
        self._forwards += 1
        if _is_worth_a_look(self._forwards):
            recorder.follow_data(recorder.dataflow.trace_forward, sys._getframe())
        if has_grad and self._first_model is None:
            self._first_model = model
        # A marked step can lack its request for the batch, so there the model's input is sized too.
        is_sized, self._state.has_sized_batch = self._state.has_sized_batch and not recorder.has_markers, False
        if is_sized or len(self._optimizer_names) > 1 or (has_grad and model is not self._first_model):
            return 0
        return recorder.guard.run("batch sizes", batch_size, inputs, self._torch.Tensor) or 0

    def _end_forward(self, token: tuple[int, int, int], result: object, error: BaseException | None) -> None:
        self._state.busy = False
        if token[2]:
            self._events.end_phase(token[0], token[2])
        self._library.end(token[0], token[1], 0)

    def _hook_backward(self) -> None:
        autograd = self._torch.autograd
        # The inner function also serves autograd.grad, and the job never holds a reference to it.
        name = "_engine_run_backward" if "_engine_run_backward" in vars(autograd) else "backward"
        self._recorder.guard.bracket("backward passes", [autograd], name, self._begin_backward, self._end_backward)

    def _begin_backward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, bool, int] | None:
        state, recorder = self._state, self._recorder
        # A gradient that a model takes in its own forward pass is part of that pass.
        if state.in_backward or (state.busy and not kwargs.get("accumulate_grad", True)):
            return None
        self._become_rank()
        self._backwards += 1
        if _is_worth_a_look(self._backwards):
            recorder.follow_data(recorder.dataflow.trace_backward, sys._getframe())
        was_busy, state.busy, state.in_backward = state.busy, True, True
        return recorder.begin(native.BACKWARD, "backward"), was_busy, self._events.begin_phase()

    def _end_backward(self, token: tuple[int, bool, int], result: object, error: BaseException | None) -> None:
        self._state.busy = token[1]
        self._state.in_backward = self._state.has_forward = False
        if token[2]:
            self._events.end_phase(token[0], token[2])
        self._library.end(token[0], 0, 0)

    def _become_rank(self) -> None:
        if self._recorder.stepping_thread is None or self._backwards == 1:
            self._recorder.become_rank()
            self._library.write(native.FACT, [self._torch.get_num_threads()], "compute_threads")

    def _hook_optimizers(self) -> None:
        torch, guard = self._torch, self._recorder.guard
        optimizers = sys.modules["torch.optim.optimizer"]

        # Each passes on the frame of the step that called it. In compiled code there is none to be had.
        def before_step(optimizer: Any, args: object, kwargs: object) -> None:
            if guard.is_traced():
                guard.run_from_graph("optimizers", self._before_step, optimizer, None)
            else:
                guard.run("optimizers", self._before_step, optimizer, sys._getframe(1))

        def after_step(optimizer: Any, args: object, kwargs: object) -> None:
            if guard.is_traced():
                guard.run_from_graph("optimizers", self._after_step, optimizer)
            else:
                guard.run("optimizers", self._after_step, sys._getframe(1))

        guard.on_close(optimizers.register_optimizer_step_pre_hook(guard.hidden(before_step)).remove)
        guard.on_close(optimizers.register_optimizer_step_post_hook(guard.hidden(after_step)).remove)
        # When it skips an update, the scaler calls no optimizer and no hook. That still ends a step.
        scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
        guard.bracket("optimizers", [scaler], "step", self._begin_scaled_step, lambda *_: self._end_update())
        utils = torch.nn.utils
        for owners, name in [
            ([optimizers.Optimizer], "zero_grad"),
            ([torch.nn.Module], "zero_grad"),
            ([scaler], "unscale_"),
            ([scaler], "update"),
            ([utils, utils.clip_grad], "clip_grad_norm_"),
            ([utils, utils.clip_grad], "clip_grad_value_"),
        ]:
            self._bracket_simply("optimizers", owners, name, native.OPTIMIZER)

    def _optimizer_name(self, optimizer: Any) -> str:
        """Steps are told by an optimizer coming again, so one that is rebuilt for the same weights keeps its name."""
        kind = type(optimizer).__name__
        weights = optimizer.param_groups[0]["params"] if optimizer.param_groups else ()
        key = (kind, id(weights[0]) if weights else 0)
        name = self._optimizer_names.get(key)
        if name is None:
            # An inner loop that makes new weights each time, as meta-learning does, gets no new names.
            count = self._optimizer_counts[kind] = min(self._optimizer_counts[kind] + 1, 16)
            name = f"{kind}.step" if count == 1 else f"{kind}.step ({count})"
            if count < 16:
                self._optimizer_names[key] = name
        return name

    def _begin_update(self, optimizer: Any, owner: object) -> int:
        self._become_rank()
        label = self._recorder.begin(native.UPDATE, self._optimizer_name(optimizer))
        self._state.update = (label, owner)
        self._update_started = self._events.begin_phase()
        return label

    def _end_update(self) -> None:
        if self._state.update is not None:
            label, self._state.update = self._state.update[0], None
            self._state.has_forward = False
            if self._update_started:
                self._events.end_phase(label, self._update_started)
            self._library.end(label, 0, 0)
            self._recorder.steps.updated(label)

    def _begin_scaled_step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int | None:
        optimizer = args[1] if len(args) > 1 else kwargs.get("optimizer")
        return self._begin_update(optimizer, None) if self._state.update is None else None

    def _before_step(self, optimizer: Any, frame: FrameType | None) -> None:
        if self._state.update is not None:
            # Either a subclass or a wrapper is calling another step, or the last one raised and never ended.
            owner, caller = self._state.update[1], frame
            while caller is not None and caller is not owner:
                caller = caller.f_back
            if caller is owner:
                return
            self._end_update()
        self._begin_update(optimizer, frame or optimizer)

    def _after_step(self, owner: object) -> None:
        if self._state.update is not None and self._state.update[1] is owner:
            self._end_update()

    def _hook_compiler(self, dynamo: ModuleType) -> None:
        recorder, handler = self._recorder, dynamo.callback_handler

        def on_start(*_: object) -> None:
            recorder.guard.run("compilation", recorder.begin, native.COMPILE, "torch.compile")

        def on_end(*_: object) -> None:
            recorder.guard.run("compilation", lambda: recorder.end(recorder.label(native.COMPILE, "torch.compile")))

        def remove() -> None:
            for callbacks, ours in ((handler.start_callbacks, on_start), (handler.end_callbacks, on_end)):
                if ours in callbacks:  # torch._dynamo.reset() drops them
                    callbacks.remove(ours)

        handler.register_start_callback(on_start)
        handler.register_end_callback(on_end)
        recorder.guard.on_close(remove)

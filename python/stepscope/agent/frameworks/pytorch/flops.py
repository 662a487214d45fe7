"""Counts the FLOPs of one early step, with PyTorch's own formulas.

PyTorch's FlopCounterMode splits operators into simpler ones, which changes results, and hooks every module. The mode
here only looks on. Even so, some operators round differently under any mode, so the user has to ask for the count. A
job whose count would be wrong, or that the mode is known to change, gets none.
"""

from __future__ import annotations

import contextlib
import dataclasses
import re
import sys
import threading
from typing import Any

from ...core import native
from ...core.flops_options import flops_setting
from ...recorder import Recorder
from ..batch_size import arrays_in

_MAX_COUNTS = 8
_MAX_PASSES = 1024
_MAX_FORWARDS_IN_A_ROW = 64
# Operators that hold matrix products. If there is no formula for one, the count would be too low.
_HEAVY = re.compile(r"attention|attn|rnn|transformer|gemm|matmul|linear$|conv\dd|grouped_mm")
# Under any mode, their gradients are taken by other formulas, which round differently.
_SENSITIVE = ("Prod", "Cumprod", "Linalg")


def _has_sensitive_node(roots: Any) -> bool:
    waiting, seen = [getattr(root, "grad_fn", None) for root in roots], set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if node.name().startswith(_SENSITIVE):
                return True
            waiting += [following for following, _ in node.next_functions]
    return False


class FlopCounter:
    def __init__(self, recorder: Recorder, torch: Any) -> None:
        self._recorder = recorder
        self._torch = torch
        setting = flops_setting()
        self._counts_compiled = setting == "always"
        self._counts_left = _MAX_COUNTS if setting in ("on", "always") else 0
        self.optimizers: set[int] = set()
        self.anchor = 0  # while counting: the label of the update that will end it
        self._flops = self._passes = self._forwards = 0
        self._has_backward = self._has_logged = self._skips_recomputation = False
        self._is_sure = True
        self._mode: Any = None
        self._thread = 0  # the one whose passes are counted
        self._stance = contextlib.ExitStack()
        recorder.guard.on_close(self._stop)

    def after_update(self, label: int) -> None:
        """A step is counted from an optimizer's first update to its second, unless another new one comes between."""
        if label == self.anchor:
            self._stop()
            if self._is_sure and self._has_backward and self._flops:
                self._recorder.library.write(native.FLOPS, [self._flops, 0])
                self._has_logged = True
        elif label not in self.optimizers and len(self.optimizers) < 64:
            self.optimizers.add(label)
            self._stop()
            if self._has_logged:
                self._recorder.library.write(native.FLOPS, [-1, 0])  # it may be another model from here on
            if self._counts_left and (self._counts_compiled or not self._has_compiled()):
                self._start(label)

    def _start(self, label: int) -> None:
        self._counts_left -= 1
        self._flops = self._passes = self._forwards = 0
        self._has_backward, self._is_sure = False, True
        self._thread = threading.get_ident()
        if self._counts_compiled:
            self._keep_eager(self._stance)
        self.anchor = label

    def _stop(self) -> None:
        self.anchor = 0
        self._stance.close()

    def _has_compiled(self) -> bool:
        return bool(getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COUNTER", 0))

    def _keep_eager(self, stack: contextlib.ExitStack) -> None:
        """A function that is first compiled under a mode stays uncompiled for good."""
        frames: Any = sys.modules.get("torch._dynamo.eval_frame")
        before = getattr(frames, "_stance", None)
        if before is None:
            return
        ours = frames._stance = dataclasses.replace(before, stance="force_eager")

        # The job may set a stance meanwhile, which has to stay. It may also put ours back later.
        @stack.callback
        def restore() -> None:
            ours.stance = before.stance
            if frames._stance is ours:
                frames._stance = before

    def _is_plain(self, model: Any) -> bool:
        torch = self._torch
        for module in model.modules():
            is_compiled = "_orig_mod" in module._modules or vars(module).get("_compiled_call_impl") is not None
            if (is_compiled and not self._counts_compiled) or isinstance(module, torch.jit.ScriptModule):
                return False
            # Its products do not go through the dispatcher.
            if any(kind.__module__.startswith("transformer_engine.") for kind in type(module).__mro__):
                return False
        return all(type(weight) is torch.nn.Parameter for weight in model.parameters())

    def begin_forward(self, model: Any) -> contextlib.ExitStack | None:
        if threading.get_ident() != self._thread:
            return None
        self._forwards += 1
        return self._enter(self._forwards <= _MAX_FORWARDS_IN_A_ROW and self._is_plain(model), is_backward=False)

    def begin_backward(self, arguments: tuple[Any, ...]) -> contextlib.ExitStack | None:
        """The arguments are the autograd engine's: the outputs, their gradients, keep_graph and create_graph."""
        if threading.get_ident() != self._thread:
            return None
        self._forwards, self._has_backward = 0, True
        creates_graph = len(arguments) > 3 and arguments[3]
        return self._enter(not _has_sensitive_node(arrays_in(arguments[0])), is_backward=not creates_graph)

    def _enter(self, is_countable: bool, *, is_backward: bool) -> contextlib.ExitStack | None:
        """The mode is on for one pass at a time, so that it nests properly with any that the job enters."""
        torch = self._torch
        self._passes += 1
        is_watched = torch._C._len_torch_dispatch_stack() or torch.autograd._profiler_enabled()
        is_compiled = torch.jit.is_tracing() or (self._has_compiled() and not self._counts_compiled)
        if not (is_countable and self._is_sure) or is_watched or is_compiled or self._passes > _MAX_PASSES:
            self._stop()
            return None
        self._skips_recomputation = is_backward
        if self._mode is None:
            label = self._recorder.begin(native.PROFILER, "stepscope")
            self._make_mode()
            self._recorder.end(label)
        with contextlib.ExitStack() as stack:
            if not self._counts_compiled:
                self._keep_eager(stack)
            stack.enter_context(self._mode)
            return stack.pop_all()

    def _make_mode(self) -> None:
        from torch.utils._python_dispatch import TorchDispatchMode
        from torch.utils.flop_counter import flop_registry

        run, count = self._recorder.guard.run, self._count

        def wrapper(mode: object, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            try:
                result = operator(*args, **(kwargs or {}))
            except BaseException as error:
                error.__traceback__ = None  # the job's traceback ends where it called the operator
                raise
            if not run("FLOPs", count, flop_registry, operator, types, args, kwargs or {}, result):
                self._is_sure = False
            return result

        members = {"__torch_dispatch__": wrapper, "supports_higher_order_operators": True}
        # Otherwise the first operator imports torch._dynamo, which takes seconds.
        members["_should_skip_dynamo"] = classmethod(lambda _: False)
        self._mode = type("CountingMode", (TorchDispatchMode,), members)()

    def _count(self, formulas: Any, operator: Any, types: Any, args: Any, kwargs: Any, result: Any) -> bool:
        """False if the count can no longer be trusted."""
        packet = getattr(operator, "_overloadpacket", None)
        formula = formulas.get(packet)
        if formula is None:
            return packet is not None and not _HEAVY.search(packet.__name__)
        if any(kind is not self._torch.Tensor for kind in types):
            return False  # a sharded tensor's shape is not that of this rank's part
        # Checkpointing repeats forward work in the backward pass, with gradients on. That is not the model's work.
        if not (self._skips_recomputation and self._torch.is_grad_enabled()):
            self._flops += int(formula(*args, **kwargs, out_val=result))
        return True

"""Wraps Module.__call__, so that a thread's outermost call of a module is a forward pass."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, Callable

from ...core.call_wrapper import CallWrapper, in_c
from ...core.guard import Begin, End, Guard, copy_signature
from ...core.thread_state import ThreadState
from ...recorder import Recorder

_PART = "forward passes"


def bracket_outermost_calls(recorder: Recorder, owner: type, begin: Begin, end: End, state: ThreadState) -> None:
    """Calls go straight through while `state.busy`, and for a module that holds nothing."""
    guard, original = recorder.guard, vars(owner)["__call__"]

    def begin_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        module = args[0] if args else None
        if guard.is_compiling() or not (getattr(module, "_modules", None) or getattr(module, "_parameters", None)):
            return None
        try:
            return begin(args, kwargs)
        except Exception:
            state.busy = False
            raise

    def end_call(token: Any, result: Any, error: BaseException | None) -> None:
        try:
            end(token, result, error)
        finally:
            state.busy = False

    in_python = _in_python(guard, owner, guard.wrap(_PART, original, begin_call, end_call), state)
    hooks = partial(guard.run, _PART, begin_call), partial(guard.run, _PART, end_call)
    wrapper = in_c(recorder.library, guard, owner, in_python, state, *hooks)
    guard.replace(owner, "__call__", wrapper)


def _in_python(guard: Guard, owner: type, bracketed: Callable[..., Any], state: ThreadState) -> Callable[..., Any]:
    original = vars(owner)["__call__"]

    # PyTorch's profiler takes each frame of Module.__call__'s code for a module, and reads its `self`. So this code
    # serves nothing else, and has that argument.
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if guard.is_traced():
            return original(self, *args, **kwargs)
        try:
            return (original if state.busy else bracketed)(self, *args, **kwargs)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    copy_signature(guard.hidden(wrapper), original)
    # A function is pickled by its name, and the original's leads to the original.
    wrapper.__qualname__ = owner.__qualname__ + ".__call__"
    return wrapper


def give_way_to_compiler(guard: Guard, owner: type) -> None:
    """torch.compile follows `super().__call__` only to a Python function, so it gets one before it traces anything.

    Being imported is no sign of that, as making any optimizer imports it.
    """
    graph = getattr(sys.modules.get("torch._dynamo.output_graph"), "OutputGraph", None)
    if graph is None or "__init__" not in vars(graph):
        _use_python(guard, owner)
        return
    original = vars(graph)["__init__"]

    def wrapper(*args: Any, **kwargs: Any) -> None:
        guard.run("compilation", _use_python, guard, owner)
        original(*args, **kwargs)

    guard.replace(graph, "__init__", copy_signature(guard.hidden(wrapper), original))


def _use_python(guard: Guard, owner: type) -> None:
    wrapper = vars(owner)["__call__"]
    if not isinstance(wrapper, CallWrapper):
        return
    # The compiler keeps copies, by which it tells that a module's call is the usual one.
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("torch._dynamo.") and module]
    for holder in (*_family(owner), *modules):
        for name in [name for name, value in vars(holder).items() if value is wrapper]:
            guard.replace(holder, name, wrapper.in_python)


def _family(kind: type) -> set[type]:
    return {kind}.union(*map(_family, type.__subclasses__(kind)))

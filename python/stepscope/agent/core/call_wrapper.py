"""A `__call__` method in C. Its other half is src/annotate/python/call_wrapper.c."""

from __future__ import annotations

from typing import Any, Callable

from .c_callable import CCallable
from .guard import Guard, copy_signature
from .native import Native

_FUNCTION_ATTRIBUTES = ("__code__", "__defaults__", "__kwdefaults__", "__globals__", "__closure__")


class CallWrapper(CCallable):
    """To code that inspects it, this is the function that it wraps."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name not in _FUNCTION_ATTRIBUTES:
            raise AttributeError(f"'function' object has no attribute {name!r}")
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.owner, "__call__")


def in_c(
    library: Native,
    guard: Guard,
    owner: type,
    in_python: Callable[..., Any],
    state: object,
    begin: Callable[..., Any],
    end: Callable[..., Any],
) -> Callable[..., Any]:
    """Does as `in_python` does: calls the hooks around `owner.__call__`, except inside them or while `state.busy`."""
    if library.wrapper_type is None:
        return in_python
    for method in (CallWrapper.__getattr__, CallWrapper.__eq__, CallWrapper.__hash__):
        guard.hidden(method)
    original = vars(owner)["__call__"]
    wrapper = library.wrapper_type.new(CallWrapper, in_python, original, state, begin, end, guard.note_interruption)
    wrapper.owner = owner
    return copy_signature(wrapper, original)

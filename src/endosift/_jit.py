"""The one place that sets Numba's compile options."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from endosift.notices import announce_compile

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered and fused, which lets loops vectorise; NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: event.Event) -> None:
        announce_compile()

    def on_end(self, ended: event.Event) -> None:
        return


event.register("numba:compile", _Announcer())


def _compile(function: _Function, **options: Any) -> _Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return cast(_Function, numba.njit(**options)(function))


def kernel(function: _Function) -> _Function:
    """Compile a function with floating-point operations in the order written."""
    return _compile(function)


def fast_kernel(function: _Function) -> _Function:
    """Compile a function whose floating-point sums may be reordered."""
    return _compile(function, fastmath=_REORDER)

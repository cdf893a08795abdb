"""The one place that sets Numba's compile options."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import DTypeLike

from endosift._types import Array

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered and fused, which lets loops vectorise; NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}


class _Announcer(event.Listener):  # type: ignore[misc]
    has_spoken = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_spoken:
            logging.getLogger("endosift").info(
                "Compiling kernels; this happens once after installing."
            )
        self.has_spoken = True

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


def inlined(function: _Function) -> _Function:
    """Compile a function, like a `fast_kernel`, into each kernel that calls it.

    A plain call passes seven or more words for each array and counts references atomically,
    which costs more than the arithmetic on a handful of values. The function cannot allocate or
    return arrays. Numba renews a kernel's cache only when the kernel's own file changes.
    """
    options = {"fastmath": _REORDER, "error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(_Function, register_jitable(**options)(function))


def read_only(array: Array, dtype: DTypeLike | None = None) -> Array:
    """Give an array the one layout that kernels are compiled for, copying only if need be."""
    view: Array = np.require(array, dtype, ("C", "A")).view()
    view.flags.writeable = False
    return view

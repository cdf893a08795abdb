"""Compile options for the small functions that kernels call in their inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.extending import register_jitable

from endosift._jit import _REORDER

_Function = TypeVar("_Function", bound=Callable[..., Any])


def inlined(function: _Function) -> _Function:
    """Compile a function, like a `fast_kernel`, into each kernel that calls it.

    A plain call passes seven or more words for each array and counts references atomically,
    which costs more than the arithmetic on a handful of values. The function cannot allocate or
    return arrays. Numba renews a kernel's cache only when the kernel's own file changes.
    """
    options = {"fastmath": _REORDER, "error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(_Function, register_jitable(**options)(function))

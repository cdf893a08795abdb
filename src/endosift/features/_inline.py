"""Compile options for the small functions that kernels call in their inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar

from endosift._jit import _REORDER, _compile

_Function = TypeVar("_Function", bound=Callable[..., Any])


def inlined(function: _Function) -> _Function:
    """Compile a function into each kernel that calls it. It cannot allocate or return arrays.

    A plain call passes seven or more words for each array and counts references atomically,
    which costs more than the arithmetic on a handful of values.
    """
    return _compile(function, fastmath=_REORDER, forceinline=True, _nrt=False)

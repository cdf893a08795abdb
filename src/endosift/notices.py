"""Telling a caller that kernels are being compiled, without importing Numba to ask."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_waiting: list[Callable[[], None]] = []


@contextmanager
def on_first_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call back once if a kernel is compiled, rather than read from the cache, in this block."""
    _waiting.append(callback)
    try:
        yield
    finally:
        if callback in _waiting:
            _waiting.remove(callback)


def announce_compile() -> None:
    while _waiting:
        _waiting.pop()()

"""Telling a caller that kernels are being compiled, without importing Numba to ask."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_waiting: list[Callable[[], None]] = []


@contextmanager
def on_first_compile(*callbacks: Callable[[], None]) -> Iterator[None]:
    """Call back once if a kernel is compiled, rather than read from the cache, in this block."""
    _waiting.extend(callbacks)
    try:
        yield
    finally:
        _waiting[:] = [callback for callback in _waiting if callback not in callbacks]


def waiting_callbacks() -> list[Callable[[], None]]:
    """Those not yet called, for a worker process to take on."""
    return list(_waiting)


def announce_compile() -> None:
    while _waiting:
        _waiting.pop()()

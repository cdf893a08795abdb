"""How long jobs tell a caller where they are."""

from collections.abc import Callable

#: Called with the name of a stage, the count done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]


def silent(stage: str, done: int, total: int | None) -> None:
    """Report nothing."""

"""The errors that endosift raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """A file, array or setting cannot be used. The message says which, why, and what to do."""


class Cancelled(Exception):
    """A job was stopped through its `cancel` event. It left no partial output."""


class FieldError(InputError):
    """A picture's field cannot be used: it is too small, shows cores, or has no known scale."""


class MissingExtraError(InputError):
    """A feature needs packages that are not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(extra)
        self.extra = extra

    def __str__(self) -> str:
        return (
            f"This needs the '{self.extra}' extra. "
            f'In the endosift folder, run: pip install ".[{self.extra}]"'
        )


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put a file's path before the message of any InputError that does not name it yet."""
    try:
        yield
    except InputError as error:
        subject, colon, _ = str(error).partition(": ")
        if isinstance(error, MissingExtraError) or (
            colon and Path(path).name in Path(subject).parts
        ):
            raise
        kind = FieldError if isinstance(error, FieldError) else InputError
        raise kind(f"{path}: {error}") from error

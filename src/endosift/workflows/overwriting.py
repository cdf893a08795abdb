"""The one thing that `force` never allows: an output in the place of an input."""

from collections.abc import Iterable
from pathlib import Path

from endosift.errors import InputError


def refuse_input(output: Path, inputs: Iterable[Path]) -> None:
    """Raise if `output` is one of `inputs`, or a folder that holds one."""
    target = output.resolve()
    for path in inputs:
        if path.resolve().is_relative_to(target):
            raise InputError(f"{output}: is, or holds, the input {path.name}. Name another place.")

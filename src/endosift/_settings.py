"""Bounds for settings, checked alike whether they come from a caller or from a file."""

from functools import cache
from typing import Annotated, Any, get_type_hints

import msgspec
import numpy as np

from endosift.errors import InputError

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]
Count = Annotated[int, msgspec.Meta(ge=1, le=100_000)]
Index = Annotated[int, msgspec.Meta(ge=0, le=100_000)]
Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class Checked:
    """A base for frozen dataclasses that refuses values outside their annotations."""

    def __post_init__(self) -> None:
        kind: type = type(self)
        for name, annotation in _annotations(kind).items():
            value = getattr(self, name)
            try:
                msgspec.convert(
                    value.item() if isinstance(value, np.generic) else value, annotation
                )
            except msgspec.ValidationError as error:
                raise InputError(f"{name} cannot be {value!r}: {error}.") from None


@cache
def _annotations(settings: type) -> dict[str, Any]:
    return get_type_hints(settings, include_extras=True)

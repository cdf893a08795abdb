"""The verdict on a frame, and the rows of `frames.csv`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from endosift.errors import MissingExtraError

QUALITIES = ("informative", "noise", "motion")

_BEFORE = (
    *("frame", "time", "file", "repeat_of", "quality", "reason"),
    *("noise_score", "motion_score", "review", "tissue", "confidence"),
)
_AFTER = ("uncertain", "corrected")


@dataclass(slots=True)
class FrameResult:
    """One row of `frames.csv`. Columns read as attributes or by name: `result["p_tumour"]`."""

    frame: int
    time: float | None = None
    file: str | None = None
    repeat_of: int | None = None
    quality: str = "informative"
    reason: str | None = None
    noise_score: float | None = None
    motion_score: float | None = None
    review: bool = False
    tissue: str | None = None
    confidence: float | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    uncertain: bool | None = None
    corrected: bool = False

    def row(self, classes: Sequence[str] = ()) -> dict[str, Any]:
        """The columns by name, rounded as written; `classes` get a column even if it is empty."""
        row = {name: getattr(self, name) for name in _BEFORE}
        row |= {f"p_{name}": self.probabilities.get(name) for name in classes or self.probabilities}
        row |= {name: getattr(self, name) for name in _AFTER}
        return {
            name: round(value, 6 if name == "time" else 4) if isinstance(value, float) else value
            for name, value in row.items()
        }

    def __getitem__(self, column: str) -> Any:
        return self.probabilities.get(column[2:]) if column[:2] == "p_" else self.row()[column]


class Results(list[FrameResult]):
    """The results of every frame of a recording, in order."""

    classes: Sequence[str] = ()

    def rows(self) -> list[Mapping[str, Any]]:
        """The rows of `frames.csv`."""
        return [result.row(self.classes) for result in self]

    def to_pandas(self) -> Any:
        """The rows as a DataFrame. Needs the `pandas` extra."""
        try:
            import pandas
        except ImportError:
            raise MissingExtraError("pandas") from None
        table = pandas.DataFrame(self.rows(), columns=columns(self.classes))
        return table.astype({"repeat_of": "Int64", "uncertain": "boolean"})


def columns(classes: Sequence[str]) -> list[str]:
    """The header of `frames.csv` for a tissue model with these classes."""
    return [*_BEFORE, *(f"p_{name}" for name in classes), *_AFTER]

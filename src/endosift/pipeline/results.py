"""The verdict on a frame, and the rows of `frames.csv`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

from endosift._wording import counted
from endosift.errors import MissingExtraError
from endosift.models.verdicts import SiteVerdict

QUALITIES = ("informative", "noise", "motion")

_BEFORE = (
    *("frame", "time", "file", "repeat_of", "quality", "reason"),
    *("noise_score", "motion_score", "review", "tissue", "confidence"),
)
_AFTER = ("uncertain", "corrected", "mosaic", "x", "y", "new_area", "uncertain_reason")


@dataclass(slots=True)
class FrameResult:
    """The verdict on one frame: a row of ``frames.csv``.

    Columns read as attributes or by name, as in ``result["p_tumour"]``.

    Attributes
    ----------
    frame : int
        The position in the recording, from 0.
    time : float or None
        In seconds.
    file : str or None
        The image's name, in a folder of images.
    repeat_of : int or None
        The frame that this one repeats, whose verdict it carries.
    quality : {"informative", "noise", "motion", "dropped"}
    reason : str or None
        Why the frame was rejected.
    noise_score, motion_score : float or None
        From 0 to 1. A frame is rejected from 0.5.
    review : bool
        Triage is unsure of this frame.
    tissue : str or None
        The class after voting, for an informative frame.
    confidence : float or None
        The probability of `tissue`.
    probabilities : dict
        By class: the mean of the frames that voted.
    uncertain : bool or None
        The tissue model would rather abstain.
    uncertain_reason : str or None
        "low probability", "unlike the training frames", "unknown scale" or "unreliable model".
    unvoted : dict
        By class: the frame's own probabilities, from which a site's verdict comes. Not a column.
    corrected : bool
        A label set `quality` or `tissue`.
    mosaic : int or None
        The mosaic of a kept frame, from 1. Stills have none.
    x, y : float or None
        The field's centre, in pixels of the frame, from that of the mosaic's first frame.
    new_area : float or None
        The share of the field that no earlier frame of the mosaic saw.
    """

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
    mosaic: int | None = None
    x: float | None = None
    y: float | None = None
    new_area: float | None = None
    uncertain_reason: str | None = None
    unvoted: dict[str, float] = field(default_factory=dict, repr=False)

    def row(self, classes: Sequence[str] = ()) -> dict[str, Any]:
        """Give the columns by name, rounded as they are written.

        Parameters
        ----------
        classes : sequence of str, optional
            Classes that get a ``p_CLASS`` column even where it is empty.

        Returns
        -------
        dict
        """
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
    """A list of the `FrameResult` of every frame of a recording, in order.

    Attributes
    ----------
    classes : sequence of str
        The tissue model's classes.
    verdict : SiteVerdict or None
        On the whole site: its ``tissue``, ``confidence``, ``share``, ``uncertain`` and
        ``uncertain_reason``, with the ``shares`` and ``probabilities`` of every class.
    """

    classes: Sequence[str] = ()
    verdict: SiteVerdict | None = None

    def rows(self) -> list[Mapping[str, Any]]:
        """Give the rows of ``frames.csv``.

        Returns
        -------
        list of dict
        """
        return [result.row(self.classes) for result in self]

    def to_pandas(self) -> Any:
        """Give the rows of ``frames.csv`` as a data frame. This needs the ``pandas`` extra.

        Returns
        -------
        pandas.DataFrame
        """
        try:
            import pandas
        except ImportError:
            raise MissingExtraError("pandas") from None
        table = pandas.DataFrame(self.rows(), columns=columns(self.classes))
        return table.astype({"repeat_of": "Int64", "mosaic": "Int64", "uncertain": "boolean"})

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {name}" for name, count in self._counts().items())
        return f"<results of {counted(len(self), 'frame')}: {counts}>"

    def _repr_html_(self) -> str:
        rows = (f"<tr><th>{escape(k)}</th><td>{n}</td></tr>" for k, n in self._counts().items())
        return f"<table><caption>{counted(len(self), 'frame')}</caption>{''.join(rows)}</table>"

    def _counts(self) -> Counter[str]:
        return Counter((r.tissue or r.quality) if r.repeat_of is None else "repeats" for r in self)


def columns(classes: Sequence[str]) -> list[str]:
    """The header of `frames.csv` for a tissue model with these classes."""
    return [*_BEFORE, *(f"p_{name}" for name in classes), *_AFTER]

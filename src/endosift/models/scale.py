"""The scale that a model was trained at, and how frames are brought to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, mode
from typing import Literal, NamedTuple, Protocol, Self

from endosift._settings import Checked, Positive
from endosift.errors import FieldError, InputError
from endosift.geometry.field import Field, FieldKind
from endosift.geometry.view import Limits, View

Contrast = Literal["frame", "recording"]

_DIAMETERS = (16, 4096)
_USABLE_SIDES = (40, 4000)


class Geometry(NamedTuple):
    """What a recording's field says about its scale.

    `among_other_sizes` tells a fold's model that it will meet sizes which its own frames lack.
    """

    kind: FieldKind
    diameter: float
    pitch: float
    size: tuple[int, int]
    pixel_size: float | None
    has_cores: bool
    among_other_sizes: bool = False

    @classmethod
    def of(cls, view: View) -> "Geometry":
        field, has_cores = view.field, view.bundle is not None
        return cls(field.kind, field.diameter, field.pitch, field.size, view.pixel_size, has_cores)


@dataclass(frozen=True)
class Scale(Checked):
    """The training frames' scale, once resized to the size that the model works at.

    Attributes
    ----------
    kind : {"disc", "rectangle"}
    diameter, pitch : float
        In working pixels.
    pixel_size : float or None
        Micrometres per working pixel.
    size : (width, height) or None
        The training rectangles' size before resizing.
    has_cores : bool
        Whether training frames were raw.
    any_size : bool
        Whether training rectangles had several sizes and no pixel size. Their pixels were then
        taken to be equal, and so are those of any other rectangle.
    """

    kind: FieldKind
    diameter: Positive
    pitch: Positive
    pixel_size: Positive | None
    size: tuple[int, int] | None
    has_cores: bool
    any_size: bool = False

    @classmethod
    def fit(cls, geometries: Sequence[Geometry], diameter: float | None = None) -> Self:
        """The typical scale of training recordings, at `diameter` pixels or else at their own."""
        kind = mode(geometry.kind for geometry in geometries)
        alike = [geometry for geometry in geometries if geometry.kind == kind]
        size = mode(each.size for each in alike) if kind == "rectangle" else None
        any_size = size is not None and (
            has_several_sizes(alike) or any(each.among_other_sizes for each in alike)
        )
        if any_size:
            alike = [each for each in alike if each.size == size]
        # Rounding lets folds with nearly the same median share their features.
        diameter = diameter or _rounded(median(geometry.diameter for geometry in alike))
        spans = [each.pixel_size * each.diameter for each in alike if each.pixel_size is not None]
        return cls(
            kind,
            diameter,
            _rounded(diameter * median(each.pitch / each.diameter for each in alike)),
            _rounded(median(spans) / diameter) if spans else None,
            size,
            alike[0].has_cores,
            any_size,
        )

    def factor(self, view: View) -> float:
        """By how much to resize this frame.

        Raises
        ------
        InputError
            If its scale cannot be matched to the model's.
        """
        geometry = Geometry.of(view)
        if self.pixel_size is not None and geometry.pixel_size is not None:
            factor = geometry.pixel_size / self.pixel_size
        elif geometry.kind == "rectangle" and self.size is not None and self._takes(view.field):
            factor = self._at_equal_pixels(geometry.diameter, min(self.size))
        elif geometry.kind == "rectangle" and self.size is not None:
            raise FieldError(
                "these {}x{} frames cannot be matched to the model's {}x{} ones: ".format(
                    *geometry.size, *self.size
                )
                + "rectangles of another size need a pixel size, in training and in use "
                "(`pixel_size`)."
            )
        else:
            factor = self.diameter / geometry.diameter
        if not _DIAMETERS[0] <= factor * geometry.diameter <= _DIAMETERS[1]:
            raise FieldError(
                f"at the model's scale the field would be {factor * geometry.diameter:.0f} px "
                "across. Check the pixel size, which is in micrometres."
            )
        return 1.0 if abs(factor - 1) < 0.025 else round(factor, 3)

    def is_guessed(self, view: View) -> bool:
        """Whether a disc meets a model of rectangles, or the reverse, with no pixel size."""
        return view.field.kind != self.kind and None in (self.pixel_size, view.pixel_size)

    def explain(self, view: View) -> str:
        """One sentence on how this frame's scale is matched."""
        resized = f"Frames are resized by {self.factor(view):.2f}"
        if self.pixel_size is not None and view.pixel_size is not None:
            return f"{resized}, from their pixel size."
        if self.is_guessed(view):
            return (
                f"{resized}. The model was trained on {self.kind}s and these are not, so the scale "
                "is only assumed and every tissue verdict is uncertain."
            )
        if self.any_size and view.field.kind == "rectangle":
            return f"{resized}. Their pixels are assumed to be as large as in training."
        return f"{resized}. The field is assumed to span as much tissue as in training."

    def _at_equal_pixels(self, side: float, training_side: int) -> float:
        """The training rectangles' factor, unless it leaves this one too small or large to use."""
        least, most = min(_USABLE_SIDES[0], self.diameter), max(_USABLE_SIDES[1], self.diameter)
        return min(max(self.diameter / training_side, least / side), most / side)

    def _takes(self, field: Field) -> bool:
        """Whether a rectangle has the training pixels. It may have lost a dark edge."""
        return self.any_size or sorted(self.size or ()) in (sorted(field.size), sorted(field.shape))


def has_several_sizes(geometries: Sequence[Geometry]) -> bool:
    """Whether there are rectangles that differ in size, and one of them has no pixel size."""
    rectangles = [each for each in geometries if each.kind == "rectangle"]
    is_unknown = any(each.pixel_size is None for each in rectangles)
    return is_unknown and len({tuple(sorted(each.size)) for each in rectangles}) > 1


class _HasContrast(Protocol):
    @property
    def contrast(self) -> Contrast: ...


class _Model(Protocol):
    @property
    def recipe(self) -> _HasContrast: ...


def needs_limits(*models: _Model | None) -> bool:
    """Whether any of the models was trained with one contrast map per recording."""
    return any(model is not None and model.recipe.contrast == "recording" for model in models)


def check_contrast(limits: Limits | None, *models: _Model | None) -> None:
    """Refuse to run a model without the contrast map that it needs."""
    if limits is None and needs_limits(*models):
        raise InputError(
            "this model uses one contrast map per recording, which only a whole file can give."
        )


def framed(view: View, square: bool, contrast: Contrast) -> View:
    """The frame with the papers' optional preprocessing: a square crop, one map per recording."""
    if not square and contrast == "frame":
        return view
    limits = view.recording_limits if contrast == "recording" else None
    return view.within(view.field.square if square else view.field, limits)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}") if value < 20 else float(round(value / 2) * 2)

"""The settings with which a tissue model is trained, all of which it stores."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec

from endosift._settings import Checked, Count, Positive, Seed
from endosift.errors import InputError
from endosift.io.label_row import parse_label
from endosift.models.classifiers import ClassifierName
from endosift.models.scale import Contrast
from endosift.models.textures import TEXTURES, TextureSettings

CODING_METHODS = ("bow", "sc", "llc", "lsc")
METHODS = ("default", "deep", *CODING_METHODS, *TEXTURES)

_MOST_ENTROPY = 8


@dataclass(frozen=True)
class CodingSettings(Checked):
    """Settings of the pipeline of Kamen et al.: local descriptors, a codebook, a coder, pooling."""

    descriptor: str = "sift"
    patch: Annotated[int, msgspec.Meta(ge=8, le=256)] = 20
    step: Annotated[int, msgspec.Meta(ge=2, le=256)] = 10
    n_words: Annotated[int, msgspec.Meta(ge=2, le=16384)] = 256
    tree: bool = False
    k: Count | None = None
    penalty: Positive = 0.1
    sigma: Positive = 0.5
    solver: Literal["active-set", "admm"] = "active-set"
    pooling: Literal["mean", "max"] = "mean"


@dataclass(frozen=True)
class TissueRecipe(Checked):
    """How to train a tissue model.

    Attributes
    ----------
    method : str
        One of `METHODS`.
    classifier : {"svm", "rbf", "forest", "lda", "logistic"}, optional
        By default the method's own.
    diameter : float, optional
        The size in pixels to which the training field is resized. By default that of the training
        frames, and for `default` and `deep` at most 200.
    prune : str, optional
        Reject frames of low entropy: under a percentile of the training frames ("10%", or any
        number above 8), or under a number of bits ("4.05").
    window : int
        The number of distinct frames that vote.
    square, contrast
        Use only the inscribed square; stretch by one map per recording.
    backbone : str
        For `deep`, a model name or a local folder. A model stores "local" in place of a folder.
    atlas : bool
        Store small pictures of training frames, to show beside verdicts.
    background : str, optional
        The healthy class, which any site may show. Another label for a whole recording or folder
        then means "somewhere in this site".
    purpose : str, optional
        Your own words on what the model is for, which every page shows. They are stored in the
        model, so name no patient.
    """

    method: str = "default"
    classifier: ClassifierName | None = None
    diameter: Annotated[float, msgspec.Meta(ge=32, le=2048)] | None = None
    coding: CodingSettings = field(default_factory=CodingSettings)
    texture: TextureSettings = field(default_factory=TextureSettings)
    prune: str | None = None
    window: Count = 5
    square: bool = False
    contrast: Contrast = "frame"
    backbone: str = "facebook/dinov2-small"
    atlas: bool = False
    seed: Seed = 0
    background: str | None = None
    purpose: Annotated[str, msgspec.Meta(max_length=500)] | None = None

    def __post_init__(self) -> None:
        if self.background is not None:  # Spelt as a label table's cell would be read.
            name = str(self.background)
            object.__setattr__(self, "background", parse_label(name) or name)
        super().__post_init__()
        if self.method not in METHODS:
            raise InputError(f"'{self.method}' is not a method. Use one of {', '.join(METHODS)}.")
        self.pruning()

    def pruning(self) -> tuple[float, bool] | None:
        """The number in `prune`, and whether it is a percentile."""
        if self.prune is None:
            return None
        try:
            number = float(self.prune.removesuffix("%"))
        except ValueError:
            number = -1
        if not 0 <= number < 100:
            raise InputError(
                f"prune cannot be '{self.prune}'. Give a percentile (10%) or bits (4.05)."
            )
        return number, self.prune.endswith("%") or number > _MOST_ENTROPY

"""How a tissue model did on patients that training held out, which it carries wherever it goes."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from endosift._wording import counted
from endosift.models.verdicts import Share

_Number = Annotated[int, msgspec.Meta(ge=0, le=10**9)]


@dataclass(frozen=True)
class Validation:
    """Balanced accuracies from 0 to 1, measured during training by folds that share no patient.

    Attributes
    ----------
    chance : float
        What guessing would score.
    n_patients : int
        Those held out. Where the labels name no patients, each recording counts as one.
    balanced_accuracy : float or None
        Of single frames, before voting. None where labels do not say which frames show a disease.
    n_frames : int
    site_balanced_accuracy : float or None
        Of the verdicts on sites. None unless each class is the truth of some site.
    n_sites : int
    by_patient : bool
        Whether the labels named every patient. If not, the figures may flatter.
    """

    chance: Share
    n_patients: _Number
    balanced_accuracy: Share | None
    n_frames: _Number
    site_balanced_accuracy: Share | None
    n_sites: _Number
    by_patient: bool = True

    def __str__(self) -> str:
        levels = (
            (self.site_balanced_accuracy, counted(self.n_sites, "site")),
            (self.balanced_accuracy, counted(self.n_frames, "frame")),
        )
        figures = " and ".join(f"{x:.0%} for {what}" for x, what in levels if x is not None)
        unit = counted(self.n_patients, "patient" if self.by_patient else "recording")
        return (
            f"Balanced accuracy on {unit} held out in turn: {figures}; chance is {self.chance:.0%}."
        )

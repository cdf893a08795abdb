"""What a user can say about recordings, and about how their verdicts are smoothed."""

from dataclasses import dataclass

from endosift._settings import Checked, Count, Positive
from endosift.geometry.field import parse_field
from endosift.pipeline.voting import Voting


@dataclass(frozen=True)
class Settings(Checked):
    """Settings of an analysis that belong to the recordings rather than to a model.

    Attributes
    ----------
    stills : bool
        The frames are unrelated: each has its own field, and nothing temporal applies.
    field : str, optional
        `X,Y,DIAMETER`, `LEFT,TOP,WIDTH,HEIGHT` or `full`, in place of the field that is found.
    pixel_size : float, optional
        Micrometres per pixel.
    pitch : float, optional
        Pixels between cores in a reconstructed frame.
    fps : float, optional
        Frames a second.
    width : int, optional
        The frame width of an `.mkt` file that has lost its metadata.
    reconstructed : bool
        Skip the check that refuses frames with visible cores when there is no bundle.
    window : int, optional
        The number of distinct frames that vote on the tissue, in place of the model's own.
    centred : bool
        Centre the voting window on each frame, which delays results by half of it.
    """

    stills: bool = False
    field: str | None = None
    pixel_size: Positive | None = None
    pitch: Positive | None = None
    fps: Positive | None = None
    width: Count | None = None
    reconstructed: bool = False
    window: Count | None = None
    centred: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.field is not None:
            parse_field(self.field)

    def voting(self, model_window: int) -> Voting:
        """How frames vote, given the window that the tissue model asks for."""
        return Voting(1 if self.stills else self.window or model_window, self.centred)

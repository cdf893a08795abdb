"""What a user can say about recordings, and about how their verdicts are smoothed."""

from dataclasses import dataclass

from endosift._settings import Checked, Count, Index, Positive
from endosift.geometry.field import parse_field
from endosift.io.hints import Hints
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
        Text on it is still blanked, except with `full`, which keeps every pixel.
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
    channel : int, optional
        Which channel to read, from 0, of a file that has several; or red, green or blue.
    plane : int, optional
        Which plane in depth to read, from 0, of a file that has several at each time.
    scale_bar : float, optional
        The micrometres for which the frames' burnt-in scale bar stands. The bar is found and
        measured, which gives the pixel size unless `pixel_size` does.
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
    channel: Index | None = None
    plane: Index | None = None
    scale_bar: Positive | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.field is not None:
            parse_field(self.field)

    @property
    def hints(self) -> Hints:
        """Those that the readers need."""
        return Hints(self.fps, self.pixel_size, self.width, self.channel, self.plane, self.stills)

    @property
    def blanks_text(self) -> bool:
        """Whether burnt-in text is taken out of the field, as it is unless that is `full`."""
        return self.field is None or bool(parse_field(self.field))

    def voting(self, model_window: int) -> Voting:
        """How frames vote, given the window that the tissue model asks for."""
        return Voting(1 if self.stills else self.window or model_window, self.centred)

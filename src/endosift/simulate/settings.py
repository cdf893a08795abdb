"""What to simulate."""

from dataclasses import dataclass
from typing import Literal

from endosift.errors import InputError

TISSUES = (
    *("elastin", "nuclei", "whorls", "epithelium", "villi", "stroma", "crypts", "vessels"),
    *("nerves", "elongated"),
)
FORMER_NAMES = {"mosaic": "epithelium"}
NO_SIGNALS = ("grain", "lines", "white", "dark", "saturated", "sparks", "hum")
BLURS = ("defocus", "bubble")
NOISES = NO_SIGNALS + BLURS
MOTIONS = ("shear", "stretch", "squeeze", "shake", "smear", "press", "jump")
PACES = ("still", "drift", "fast")
SUFFIXES = {"mpeg": ".mpeg", "mp4": ".mp4", "tif": ".tif"}

_MPEG_RATES = (24, 25, 30, 50, 60)
_RANGES = {
    "n_patients": (1, 10_000),
    "n_frames": (1, 1_000_000),
    "size": (64, 2048),
    "fps": (1, 120),
    "focus": (0, 1),
    "noise_share": (0, 1),
    "motion_share": (0, 1),
    "grain": (0, 100),
    "bundle_drift": (0, 100),
    "repeats": (1, 8),
    "pitch": (3, 16),
    "seed": (0, 2**63),
}


@dataclass(frozen=True)
class Simulation:
    """The settings of a simulated cohort, which has one recording for each patient.

    Attributes
    ----------
    n_patients, n_frames
        The number of recordings, and of distinct frames in each.
    size
        The width and height of a frame, in pixels.
    fps
        Distinct frames a second. A file plays at ``fps * repeats``.
    tissues, tissues_per_patient
        The kinds of scene, dealt to the patients in turn, and how many each patient shows.
    focus
        Above 0, the first tissue is healthy and every patient shows it. Any other is a patch that
        covers this share of the area that the probe sweeps.
    noise_share, motion_share
        The shares of each recording's distinct frames that are noise and motion.
    noises, motions, paces
        The kinds of noise, of motion artefact and of clean movement to draw from. Besides
        those of `PACES` there is the pace "apart", at which each frame is an unrelated still.
    grain
        Detector noise in each core of a tissue frame, as a multiple of the scene's own standard
        deviation. At 4, thin strands can only just be seen.
    format, repeats
        The file format, and how many times each frame is stored.
    overlay
        Whether to burn a logo and a scale bar into the corners.
    raw, pitch
        Whether frames show the cores, ``pitch`` pixels apart. All patients then share one
        bundle, and a recording is a 16-bit TIFF with no repeats and no overlay.
    bundle_drift
        How far a raw recording's bundle has slid from its place in the flat field by the last
        frame, in pixels. It slides steadily, and starts from that place.
    seed
        Equal settings give equal frames.
    """

    n_patients: int = 8
    n_frames: int = 60
    size: int = 320
    fps: float = 12.0
    tissues: tuple[str, ...] = ("epithelium", "nuclei")
    tissues_per_patient: int = 1
    noise_share: float = 0.1
    motion_share: float = 0.1
    noises: tuple[str, ...] = ("grain", "lines", "dark", "saturated")
    motions: tuple[str, ...] = MOTIONS
    paces: tuple[str, ...] = PACES
    grain: float = 0.0
    format: Literal["mpeg", "mp4", "tif"] = "mpeg"
    repeats: int = 2
    overlay: bool = True
    raw: bool = False
    pitch: float = 5.0
    bundle_drift: float = 0.0
    seed: int = 0
    focus: float = 0.0

    def __post_init__(self) -> None:
        _check_names("tissues", tuple(FORMER_NAMES.get(t, t) for t in self.tissues), TISSUES)
        _check_names("noises", self.noises, NOISES)
        _check_names("motions", self.motions, MOTIONS)
        _check_names("paces", self.paces, (*PACES, "apart"))
        _check_names("format", (self.format,), tuple(SUFFIXES))
        for name, (low, high) in (
            _RANGES | {"tissues_per_patient": (1, len(self.tissues))}
        ).items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} is {getattr(self, name)}. Give {low} to {high}.")
        if self.noise_share + self.motion_share > 1:
            raise InputError("noise_share and motion_share add up to more than 1. Lower one.")
        if self.focus and (len(set(self.tissues)) < 2 or self.tissues_per_patient > 1):
            raise InputError("a `focus` needs two or more `tissues`, and one for each patient.")
        self._check_file()

    def _check_file(self) -> None:
        if self.suffix != ".tif" and self.size % 2:
            raise InputError(f"size is {self.size}, but video needs an even one. Add 1.")
        if self.suffix == ".mpeg" and self.file_fps not in _MPEG_RATES:
            raise InputError(
                f"MPEG-1 cannot play at {self.fps:g} x {self.repeats} frames a second. Make fps x "
                f"repeats one of {', '.join(map(str, _MPEG_RATES))}, or use the format mp4 or tif."
            )

    def diagnosis(self, patient: int) -> str:
        """The tissue that a patient is dealt: the focus, or else the first that they show."""
        return self.tissues[patient % len(self.tissues)]

    @property
    def copies(self) -> int:
        """How many times a file stores each frame."""
        return 1 if self.raw else self.repeats

    @property
    def file_fps(self) -> float:
        """The rate at which a file plays."""
        return self.fps * self.copies

    @property
    def suffix(self) -> str:
        """How the name of a recording ends."""
        return SUFFIXES["tif" if self.raw else self.format]


def _check_names(setting: str, given: tuple[str, ...], known: tuple[str, ...]) -> None:
    if not given or not set(given) <= set(known):
        shown = ", ".join(given) or "empty"
        raise InputError(f"{setting} is {shown}. Choose from {', '.join(known)}.")


PRESETS = {
    "small": Simulation(),
    # The cohort of Leonovych et al., with shorter recordings.
    "paper": Simulation(
        n_patients=9,
        n_frames=400,
        size=384,
        fps=8.0,
        tissues=("elastin",),
        noise_share=0.0725,
        motion_share=0.035,
        format="mp4",
        repeats=1,
    ),
}

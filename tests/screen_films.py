"""Simulated films on recorded screens, and what the engine shows of them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from films import disc

from endosift import Analyzer, Settings
from endosift.io.recording import Frame
from endosift.simulate.frames import simulate_frames
from endosift.simulate.screens import record
from endosift.simulate.settings import Simulation

SIZE, SCREEN = 224, (256, 480)
DISC = disc((SIZE, SIZE), 111.5, 111.5, 212)
# The text network has seen none of these families.
FONTS = [
    str(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / name)
    for name in ("cmr10.ttf", "cmss10.ttf", "cmtt10.ttf", "STIXGeneralBolIta.ttf")
] + [None]


@cache
def tissue(kind="crypts", pace="drift"):
    """Sixty-four stored frames of clean tissue, each stored twice."""
    clean = {"noise_share": 0, "motion_share": 0, "overlay": False, "paces": (pace,)}
    settings = Simulation(n_frames=32, size=SIZE, tissues=(kind,), seed=5, **clean)
    return [pixels for pixels, _ in simulate_frames(settings) for _ in range(2)]


def on_screen(layout="plain", frames=None, **options):
    frames = tissue() if frames is None else frames
    return list(record(frames, DISC, layout, **({"shape": SCREEN} | options)))


def rectangles(layout="plain", **options):
    frames = [pixels[40:184, 36:188] for pixels in tissue()]
    return list(record(frames, np.ones(frames[0].shape, bool), layout, **options))


class Shown(NamedTuple):
    """For each stored frame, its result, and its field or None."""

    results: list
    fields: list

    def leaks(self, screens):
        """The frames that show text, or that are shown although they have no tissue."""
        return [
            index
            for index, (field, screen) in enumerate(zip(self.fields, screens, strict=True))
            if field and (not screen.tissue.any() or screen.text[field.frame_mask].any())
        ]

    def kept(self, screens):
        """The share of its tissue that each frame with any keeps."""
        return np.array(
            [
                field.frame_mask[screen.tissue].mean() if field else 0
                for field, screen in zip(self.fields, screens, strict=True)
                if screen.tissue.any()
            ]
        )

    def strays(self, screens):
        """The largest share of a field that is not tissue."""
        pairs = zip(self.fields, screens, strict=True)
        return max(1 - screen.tissue[field.frame_mask].mean() for field, screen in pairs if field)


def shown(frames, live=False, **settings):
    """Run the engine on frames or screens, as on a file or as they arrive."""
    frames = [getattr(frame, "pixels", frame) for frame in frames]
    analyzer = Analyzer(triage_model=None, settings=Settings(**settings))
    if live:
        pairs = [pair for pixels in frames for pair in analyzer.feed(analyzer.admit(pixels))]
        pairs += analyzer.feed([], last=True)
    else:
        pairs = list(
            analyzer.run(Frame(index=n, time=None, pixels=p) for n, p in enumerate(frames))
        )
    fields = []
    for result, frame in pairs:
        fields.append(frame and frame.view.field if result.repeat_of is None else fields[-1])
    return Shown([result for result, _ in pairs], fields)

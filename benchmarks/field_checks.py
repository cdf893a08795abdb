"""Print how much text is hidden, and how much tissue is kept, on real pictures.

    python benchmarks/field_checks.py FOLDER_OF_FONTS [films] [stills]

Names, windows and cards are drawn over the data in the folder that ENDOSIFT_DATA names. Give fonts
that the text network has not seen. Films go through a codec and the whole engine.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import endosift
from endosift.geometry.finding import find_field, find_outline
from endosift.io.labels import read_labels
from endosift.pipeline.recordings import ReadOptions
from endosift.simulate.export import write_video
from endosift.simulate.screens import Caption, Screen, interlude, record

DATA = Path(os.environ["ENDOSIFT_DATA"])
SCREEN, ZOOM = (416, 752), 0.6
NAMES = ("DOE, JANE", "Smith, John 12/03/1961", "Li Wu", "ID 0048213")
# White and black, then the grey levels of yellow, cyan, green and red.
LEVELS = (255, 0, 226, 179, 150, 76)
N_ROUNDS = 4


def caption(rng, fonts, **given):
    place = tuple(rng.uniform(0.42, 0.58, 2))
    size, level = int(rng.integers(11, 27)), int(rng.choice(LEVELS))
    drawn = Caption(str(rng.choice(NAMES)), place, size, level, font=str(rng.choice(fonts)))
    return replace(drawn, **given)


def films_of(frames, disc, rng, fonts):
    """Each kind of film, with its name."""

    def film(layout="plain", *captions, **options):
        options = {"shape": SCREEN, "zoom": (ZOOM, ZOOM)} | options
        return list(record(frames, disc, layout, captions=captions, **options))

    beside, plain = caption(rng, fonts, place=(0.13, 0.05), level=255), film()
    for layout in ("grey window", "black window", "header", "pillarbox", "wallpaper", "endoscope"):
        yield "A disc on a screen", film(layout, beside, place=(0.9, 0.9))
    yield "Oblong pixels", film("plain", beside, zoom=(ZOOM * 27 / 32, ZOOM))
    for kind in ("snow", "bars", "black card", "grey card", "picture card"):
        other = list(interlude(kind, SCREEN, rng.choice([12, 48]), caption(rng, fonts, level=255)))
        yield "Snow, bars or a card at both ends", other + plain + other
    for style in ({}, {"text": "{clock}"}, {"opacity": 0.5}, {"frames": range(40, 999)}):
        yield "Text in the disc", film("plain", caption(rng, fonts, **style))
    squares = [pixels[100:484, 96:480] for pixels in frames]
    whole = np.ones(squares[0].shape, bool)
    yield "Text on a rectangle", list(record(squares, whole, captions=[caption(rng, fonts)]))
    for change in ({"place": (0.8, 0.5)}, {"zoom": (0.45, 0.45)}):
        at = rng.integers(8, 60)
        yield "The disc moves or shrinks", plain[:at] + film("plain", beside, **change)[at:]


def judged(screens, path):
    """Whether any frame shows text or no tissue, and the share of the tissue that is kept."""
    write_video(path, (screen.pixels for screen in screens), screens[0].pixels.shape, fps=24)
    leaks, kept = False, []
    with endosift.open(path) as recording:
        pairs = ReadOptions().of(recording).in_field(recording)
        for screen, (_, view) in zip(screens, pairs, strict=True):
            mask = view.field.frame_mask if view else np.zeros_like(screen.text)
            leaks |= mask[screen.text].any() or (mask.any() and not screen.tissue.any())
            kept += [mask[screen.tissue].mean()] if screen.tissue.any() else []
    return leaks, np.mean(kept)


def films(fonts):
    with endosift.open(DATA / "colon" / "colon.mpeg") as recording:
        frames = [frame.pixels for frame in recording]
    rng, outcomes = np.random.default_rng(11), {}
    disc = find_outline(frames[:32]).disc.mask(frames[0].shape)
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, 60 * N_ROUNDS, 60):
            for name, screens in films_of(frames[start : start + 72], disc, rng, fonts):
                path = Path(folder) / f"film{rng.choice(['.mpeg', '.mp4'])}"
                outcomes.setdefault(name, []).append(judged(screens, path))
    print("| Made from the colon clip | Films | With a leak | Tissue kept |\n|---|--:|--:|--:|")
    for name, each in outcomes.items():
        leaks, kept = np.transpose(each)
        print(f"| {name} | {len(each)} | {leaks.sum():.0f} | {kept.mean():.0%} |")


def hides(pixels, name):
    """Whether a still, taken alone, loses at least 95% of the ink of a name on it."""
    screen = name.on(Screen(pixels, pixels > 0, pixels < 0))
    return find_field([screen.pixels]).frame_mask[screen.text].mean() < 0.05


def stills(fonts):
    print("| Stills | Clean: with a box | Tissue lost | Hidden: white | Black | Colours |")
    print("|---|--:|--:|--:|--:|--:|")
    rng = np.random.default_rng(11)
    for name in ("oesophagus", "histology"):
        pictures = []
        for row in read_labels(DATA / name / "labels.csv"):
            with endosift.open(row.path) as recording:
                pictures.append(recording.frame(0).pixels)
        fields = [find_field([pixels]) for pixels in pictures]
        whole = sum(find_outline([pixels]).mask.sum() for pixels in pictures)
        cells = [f"{sum(bool(field.text) for field in fields)} of {len(fields)}"]
        cells.append(f"{1 - sum(field.mask.sum() for field in fields) / whole:.2%}")
        for levels in (LEVELS[:1], LEVELS[1:2], LEVELS[2:]):
            names = [caption(rng, fonts, level=int(rng.choice(levels))) for _ in range(200)]
            hidden = [hides(pictures[rng.integers(len(pictures))], each) for each in names]
            cells.append(f"{np.mean(hidden):.0%}")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    typefaces = sorted(Path(sys.argv[1]).rglob("*.[ot]tf"))
    for part in sys.argv[2:] or ("films", "stills"):
        {"films": films, "stills": stills}[part](typefaces)

"""From a flat field's file to a bundle file and a picture for checking it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from endosift._types import Array
from endosift.errors import InputError, naming
from endosift.geometry.bundle import Bundle
from endosift.geometry.gaps import dead_cores
from endosift.io.atomic import atomic_file, check_file, refuse_input
from endosift.io.hints import Hints
from endosift.io.readers import open_with
from endosift.report.calibration import draw_calibration, neighbour_counts


def calibrate(
    flat: str | Path,
    output: str | Path,
    *,
    dark: str | Path | None = None,
    centres: str | Path | None = None,
    channel: int | None = None,
    plane: int | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Calibrate a bundle, and save it with a picture beside it named `output` plus ``.png``.

    Parameters
    ----------
    flat, dark : path
        The evenly lit bundle, and optionally the same with no light. Each is an image, or a
        recording whose frames are averaged.
    output : path
    centres : path, optional
        A table with the columns x and y, to use instead of searching for the cores.
    channel, plane : int, optional
        Which to read, from 0, of a file that has several.
    force : bool
        Whether earlier outputs may be replaced.

    Returns
    -------
    dict
        Ready for JSON: `n_cores`, `pitch`, `n_dead`, `share_5_to_7_neighbours`, `warnings`, the
        paths written, and more.
    """
    output, picture = Path(output), Path(f"{output}.png")
    inputs = [Path(centres)] if centres else []
    notes: list[str] = []
    hints = Hints(channel=channel, plane=plane)
    for path in (output, picture):
        check_file(path, force=force)
    image, n_frames = _average(flat, hints, inputs, notes)
    dark_image = _average(dark, hints, inputs, notes)[0] if dark else None
    for path in (output, picture):
        refuse_input(path, inputs)
    known = Bundle.from_csv(centres).centres if centres else None
    with naming(flat):
        bundle = Bundle.from_flat_field(image, dark_image, centres=known)
        dead = dead_cores(bundle)
    with atomic_file(picture, force=force) as partial:
        draw_calibration(partial, image, bundle, dead)
        bundle.save(output, force=force)
    summary = _measures(bundle, image, len(dead))
    return summary | {
        "frames_averaged": n_frames,
        "bundle": str(output),
        "picture": str(picture),
        "digest": bundle.digest,
        "warnings": [*notes, *_doubts(summary)],
    }


def _average(
    path: str | Path, hints: Hints, inputs: list[Path], notes: list[str]
) -> tuple[Array, int]:
    """Average a recording, adding its files to `inputs` and its warnings to `notes`."""
    with open_with(path, hints) as recording:
        total, count = np.zeros(recording.shape), 0
        for frame in (frame for frame in recording if not frame.damaged):
            if frame.pixels.shape != total.shape:
                raise InputError(f"{path}: its images differ in size. Name one of them.")
            total += frame.pixels
            count += 1
        inputs += recording.files
        notes += recording.warnings
    return (total / count).astype(np.float32), count


def _measures(bundle: Bundle, image: Array, n_dead: int) -> dict[str, Any]:
    assert bundle.response is not None
    counts = neighbour_counts(bundle)
    usual = int(np.count_nonzero(abs(counts - 6) <= 1))
    columns, rows = np.rint(bundle.centres).astype(np.intp).T
    peaks = image.take(np.ravel_multi_index((rows, columns), image.shape, mode="clip"))
    return {
        "n_cores": len(bundle.centres),
        "pitch": round(bundle.pitch, 3),
        "n_dead": n_dead,
        "share_5_to_7_neighbours": round(usual / max(len(counts), 1), 4),
        "share_saturated": round(float(np.mean(peaks == image.max())), 4),
        "diameter": round(float(np.ptp(bundle.centres, axis=0).max()), 1),
        "frame_size": list(image.shape[::-1]),
        "dark_level": float(f"{np.median(bundle.response.dark):.4g}"),
        "core_level": float(f"{bundle.response.level:.4g}"),
        "gain_range": [round(float(g), 2) for g in np.percentile(bundle.response.gain, (1, 99))],
    }


def _doubts(summary: dict[str, Any]) -> Iterator[str]:
    if (share := summary["share_saturated"]) > 0.02:
        yield f"{share:.0%} of cores are saturated, so their gains are wrong. Expose for less."
    if (share := summary["share_5_to_7_neighbours"]) < 0.98:
        yield f"Only {share:.1%} of cores have 5 to 7 neighbours. Check the picture."
    low, high = summary["gain_range"]
    if summary["n_dead"] > 0.03 * summary["n_cores"] or high > 8 * low:
        yield (
            "Part of the bundle is dark. Whatever this picture shows will be imprinted on every "
            "frame; calibrate on an evenly lit flat field if you can."
        )

"""Writing the frames that an analysis kept."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import msgspec
import numpy as np

from endosift._types import Mask
from endosift.errors import InputError, naming
from endosift.geometry.view import View
from endosift.io.atomic import refuse_input
from endosift.io.files import files_digest
from endosift.io.label_row import fold_text
from endosift.io.labels import LabelRow
from endosift.io.recording import Frame, Recording
from endosift.io.tables import read_table
from endosift.io.writers import write_frames
from endosift.models.loading import as_bundle
from endosift.pipeline.analyzer import AnalyzedFrame
from endosift.pipeline.recordings import ReadOptions
from endosift.pipeline.results import QUALITIES, FrameResult
from endosift.pipeline.settings import Settings
from endosift.pipeline.tasks import Progress, silent
from endosift.workflows.corrections import corrected, located, read_corrections
from endosift.workflows.results_folder import read_summary


def export(
    path: Path,
    results: Path,
    output: Path,
    *,
    keep: str = "informative",
    labels: Sequence[Path] = (),
    bundle: Path | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> int:
    """Write the distinct frames of one quality or tissue class, blanked outside the field.

    `output` is an ImageJ TIFF, an MP4 or a folder of images. Returns the number of frames.
    """
    summary = read_summary(results)
    read_options = ReadOptions(msgspec.convert(summary["settings"], Settings), as_bundle(bundle))
    if summary["models"]["bundle"] != (read_options.bundle and read_options.bundle.digest):
        raise InputError(f"{results}: give the same --bundle, or none, as the analysis had.")
    (rows,) = read_corrections(labels, [path])
    with naming(path), read_options.open(path) as recording:
        refuse_input(output, [*recording.files, results, *labels])
        if files_digest(recording.files) != summary["input_digest"]:
            raise InputError(f"the results in {results} are of another recording.")
        wanted = _wanted(results, located(rows, recording), fold_text(keep))
        rate = recording.fps and recording.fps * summary["n_distinct"] / summary["n_frames"]
        frames = _blanked(recording, read_options, wanted, progress)
        return write_frames(output, frames, fps=rate, pixel_size=recording.pixel_size, force=force)


def _wanted(results: Path, rows: Sequence[LabelRow], keep: str) -> set[int]:
    stored = (
        FrameResult(
            int(row["frame"]),
            repeat_of=int(row["repeat_of"]) if row["repeat_of"] else None,
            quality=row["quality"],
            tissue=row["tissue"] or None,
        )
        for row in read_table(results / "frames.csv")
    )
    pairs = corrected((AnalyzedFrame(result, None) for result in stored), rows)
    distinct = [result for result, _ in pairs if result.repeat_of is None]
    names = {r.frame: r.quality if keep in QUALITIES else r.tissue for r in distinct}
    if keep not in names.values():
        found = {name for r in distinct for name in (r.quality, r.tissue) if name}
        raise InputError(f"no frame is '{keep}'. There are: {', '.join(sorted(found))}.")
    return {frame for frame, name in names.items() if name == keep}


def _blanked(
    recording: Recording, read_options: ReadOptions, wanted: set[int], progress: Progress
) -> Iterator[Frame]:
    waiting: dict[int, Frame] = {}

    def noted() -> Iterator[Frame]:
        for frame in recording:
            progress("Exporting", frame.index, recording.n_frames)
            if frame.index in wanted:
                waiting[frame.index] = frame
            yield frame

    for result, view in read_options.in_field(noted()):
        if (frame := waiting.pop(result.frame, None)) is not None:
            mask = _frame_mask(view, frame.pixels.shape)
            yield replace(frame, pixels=np.where(mask, frame.pixels, 0), file=None)


def _frame_mask(view: View | None, shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape, np.uint8)
    if view is not None and view.bundle is not None:
        outline = cv2.convexHull(view.bundle.centres.round().astype(np.int32))
        cv2.fillConvexPoly(mask, outline, 1)
        cv2.polylines(mask, [outline], True, 1, round(view.bundle.pitch))
    elif view is not None:
        mask[view.field.box] = view.mask
    return mask.view(bool)

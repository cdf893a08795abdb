"""The technical facts of a recording."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from endosift.errors import InputError, naming
from endosift.pipeline.recordings import ReadOptions


def describe_recording(path: Path, read_options: ReadOptions) -> dict[str, Any]:
    """Size, depth, length, rate, pixel size and field, and nothing about the patient."""
    with naming(path), read_options.open(path) as recording:
        n_frames, dtype = recording.count(), recording.dtype
        view, notes = None, []
        try:
            options = read_options if recording.format == "folder" else read_options.of(recording)
            view = next(options.views(recording), None)
        except InputError as error:
            notes.append(str(error))
        return {
            "path": str(path),
            "format": recording.format,
            "n_frames": n_frames,
            "shape": list(recording.shape),
            "width": recording.shape[1],
            "height": recording.shape[0],
            "dtype": dtype.name,
            "fps": recording.fps,
            "pixel_size": (view and view.field.pixel_size) or recording.pixel_size,
            "field": view and view.field.summary(),
            "warnings": [*recording.warnings, *notes],
        }


def describe_chunks(path: Path) -> dict[str, Any]:
    """The structure of an `.mkt` file, with none of its content."""
    from endosift.io.mkt import list_chunks

    return {"chunks": [asdict(chunk) | {"kind": chunk.kind} for chunk in list_chunks(path)]}

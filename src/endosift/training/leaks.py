"""Finding test data that a model has, in effect, already seen."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.view import View
from endosift.io.files import file_digest
from endosift.training.dataset import Dataset, LabelledFrame, column

_SIDE = 20
_NEAR_DUPLICATE = 0.97
_BLOCK = 1024


def fingerprint(view: View) -> Array:
    """A unit vector of the frame's coarse detail, which survives resizing, codecs and contrast."""
    if view.values is not None:
        return _unit(view.values[:: max(1, len(view.values) // _SIDE**2)][: _SIDE**2])
    rows, columns = view.field.square.box
    top, left = view.field.box[0].start, view.field.box[1].start
    middle = view.stretched[
        rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
    ]
    small = cv2.resize(middle, (2 * _SIDE, 2 * _SIDE), interpolation=cv2.INTER_AREA).astype(
        np.float32
    )
    # Uneven light is the same in every frame of a probe, so only finer structure counts.
    detail = small - cv2.GaussianBlur(small, (0, 0), 2.0)
    return _unit(cv2.resize(detail, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))


def shared_files(dataset: Dataset) -> list[str]:
    """A sentence for each file, or copy of one, that stands under two patients."""
    by_content: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for recording in dataset.recordings:
        key = file_digest(recording.path) if recording.path.is_file() else str(recording.path)
        by_content[key] += [(patient, recording.name) for patient in sorted(recording.patients)]
    leaks = []
    for (patient, path), *others in by_content.values():
        for other, other_path in [each for each in others if each[0] != patient][:1]:
            leaks.append(f"{path} ({patient}) and {other_path} ({other}) are the same file")
    return leaks


def near_duplicates(
    dataset: Dataset, examples: Sequence[LabelledFrame], fingerprints: Sequence[Array | None]
) -> list[str]:
    """A sentence for each pair of recordings of two patients that share a frame, or nearly."""
    examples = [
        example
        for example, vector in zip(examples, fingerprints, strict=True)
        if vector is not None
    ]
    vectors = np.array([vector for vector in fingerprints if vector is not None], np.float32)
    patients = np.unique(column(examples, "patient"), return_inverse=True)[1]
    leaks: dict[tuple[int, int], str] = {}
    for start in range(0, len(examples), _BLOCK):
        block = slice(start, start + _BLOCK)
        close = vectors[block] @ vectors[start:].T > _NEAR_DUPLICATE
        close &= patients[block, None] != patients[start:]
        for row in np.flatnonzero(close.any(axis=1)):
            pair = sorted([examples[start + row], examples[start + close[row].argmax()]])
            first, second = (_place(dataset, example) for example in pair)
            leaks.setdefault(
                (pair[0].recording, pair[1].recording), f"{first} and {second} look the same"
            )
    return list(leaks.values())


def seen_in_training(
    dataset: Dataset, examples: Sequence[LabelledFrame], trained_on: Array
) -> list[str]:
    """A sentence for each recording that has a frame on which the model was trained."""
    seen = np.isin(column(examples, "digest"), trained_on)
    numbers = np.unique(column(examples, "recording")[seen])
    return [f"the model was trained on {dataset.recordings[number].name}" for number in numbers]


def _place(dataset: Dataset, example: LabelledFrame) -> str:
    return (
        f"frame {example.frame} of {dataset.recordings[example.recording].name} ({example.patient})"
    )


def _unit(values: Array) -> Array:
    vector = np.zeros(_SIDE**2, np.float32)
    vector[: values.size] = values.ravel() - values.mean()
    return (vector / max(float(np.linalg.norm(vector)), 1e-6)).astype(np.float16)

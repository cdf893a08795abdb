"""Finding test data that a model has, in effect, already seen."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial

import cv2
import numpy as np

from endosift._types import Array
from endosift.geometry.view import View
from endosift.io.files import file_digest
from endosift.io.locations import read_note, write_note
from endosift.models.tissue import TissueModel
from endosift.models.triage import TriageModel, builtin_triage
from endosift.pipeline.stages import FrameWithNeighbours
from endosift.training.dataset import Dataset, LabelledFrame, LabelledRecording, column
from endosift.training.signatures import MOST_BITS_APART, bits_apart

_SIDE = 20
# Of the bits of two frames whose details correlate by 0.97, agreement less disagreement.
_NEAR_DUPLICATE = _SIDE**2 * (1 - 2 * math.acos(0.97) / math.pi)
_BLOCK = 1024


def fingerprint(view: View) -> Array:
    """Packed bits of the frame's coarse detail, which survive resizing, codecs and contrast."""
    if view.values is not None:
        return _signs(view.values[:: max(1, len(view.values) // _SIDE**2)][: _SIDE**2])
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
    return _signs(cv2.resize(detail, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))


def shared_files(dataset: Dataset) -> list[str]:
    """A sentence for each file, or copy of one, that stands under two patients."""
    by_content: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for recording, content in zip(dataset.recordings, dataset.content_keys, strict=True):
        places = [(patient, recording.name) for patient in sorted(recording.patients)]
        by_content[content] += places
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
    bits = np.array([each for each in fingerprints if each is not None], np.uint8)
    vectors = np.unpackbits(bits, axis=-1) * np.float32(2) - 1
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


def seen_in_training(dataset: Dataset, model: TissueModel | TriageModel) -> list[str]:
    """A sentence for each recording that has a training frame of the model, or a copy of one."""
    if not len(model.trained_on):
        return []
    task = partial(_first_seen, frozenset(model.trained_on.tolist()), model.signatures)
    return dataset.map("Looking for training frames", task)


class TrainingNote:
    """Which patients and recordings trained a model, as noted on the computer that trained it.

    A model travels, so it holds none of this. The note stays in the user's own folder, and holds
    digests, which are salted by the model's frames, in place of names and paths.
    """

    def __init__(self, model: TissueModel | TriageModel) -> None:
        self._key = hashlib.sha256(model.trained_on.tobytes()).hexdigest()
        self._marks = set(read_note("training", self._key).split())

    @property
    def exists(self) -> bool:
        return bool(self._marks)

    def write(self, dataset: Dataset) -> None:
        """Note a dataset's patients, the folder that holds it, and its partly labelled films."""
        first = dataset.recordings[0]
        facts: list[tuple[str, object]] = [("folder", first.path.parents[first.name.count("/")])]
        for recording in dataset.recordings:
            facts += [("patient", row.patient) for row in recording.rows if row.patient]
            if any(row.first_frame or row.last_frame is not None for row in recording.rows):
                facts.append(("recording", _content(recording)))
        self._marks = {self._mark(*fact) for fact in facts}
        write_note("training", self._key, b"\n".join(sorted(self._marks)))

    def leaks(self, dataset: Dataset) -> list[str]:
        """A sentence for each training recording, and each training patient in the same archive."""
        found = {}
        for recording in dataset.recordings if self.exists else ():
            if not recording.is_still and self._has("recording", _content(recording)):
                found[recording.name] = f"the model was trained on frames of {recording.name}"
            elif any(self._has("folder", folder) for folder in recording.path.parents):
                for name in self.namesakes(recording.patients):
                    found[name] = f"the model was trained on other frames of patient {name}"
        return list(found.values())

    def namesakes(self, patients: Iterable[str]) -> list[str]:
        """Those with a training patient's identifier, which another hospital may use as well."""
        return sorted(name for name in patients if self._has("patient", name))

    def _has(self, kind: str, value: object) -> bool:
        return self._mark(kind, value) in self._marks

    def _mark(self, kind: str, value: object) -> bytes:
        text = f"{self._key}/{kind}/{value}".encode(errors="replace")
        return hashlib.sha256(text).hexdigest()[:20].encode()


def _first_seen(
    digests: frozenset[int], signatures: Array, recording: LabelledRecording
) -> list[str]:
    for example, frame in recording.frames(builtin_triage()):
        if example.digest in digests or (frame is not None and _is_copy(frame, signatures)):
            return [f"the model was trained on {recording.name}, or on the same view of its tissue"]
    return []


def _is_copy(frame: FrameWithNeighbours, signatures: Array) -> bool:
    # Without tissue, a frame shows only the probe's own pattern, whoever the patient is.
    if frame.result.quality == "noise" or not len(signatures):
        return False
    return bits_apart(frame.view, signatures) <= MOST_BITS_APART


def _content(recording: LabelledRecording) -> str:
    return file_digest(recording.path) if recording.path.is_file() else str(recording.path)


def _place(dataset: Dataset, example: LabelledFrame) -> str:
    return (
        f"frame {example.frame} of {dataset.recordings[example.recording].name} ({example.patient})"
    )


def _signs(values: Array) -> Array:
    """On which side of some fixed planes a vector lies, which keeps angles but shows no picture."""
    return np.packbits(_planes()[:, : values.size] @ (values.ravel() - values.mean()) > 0)


@cache
def _planes() -> Array:
    normals = np.random.default_rng(0).normal(size=(_SIDE**2,) * 2)
    return np.linalg.qr(normals)[0].astype(np.float32)

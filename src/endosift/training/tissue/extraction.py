"""The features of each recording's frames: from the cache where it has them, or else extracted.

What is cached does not depend on labels, so that training after more labelling extracts only the
newly labelled frames.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from endosift.geometry.view import View
from endosift.io.cache import Cache
from endosift.io.container import content_digest
from endosift.models.scale import needs_limits
from endosift.models.tissue import frame_entropy
from endosift.models.tissue_encoders import Encoder, ImageEncoder
from endosift.models.triage import builtin_triage
from endosift.training.dataset import Dataset, LabelledRecording, ScannedFrame
from endosift.training.leaks import fingerprint
from endosift.training.signatures import signature
from endosift.training.tissue.augmentation import augmentations


class Described(NamedTuple):
    """What one encoder and the leak checks make of a frame. Arrays are held as their bytes."""

    vectors: list[bytes]
    seconds: float
    guessed: bool
    entropy: float
    fingerprint: bytes
    signature: bytes


class Extraction(msgspec.Struct):
    """A recording's distinct frames so far, and the features of some of them, by frame number."""

    scanned: list[ScannedFrame] = []
    is_whole: bool = False
    described: dict[int, Described] = {}


class _Request(NamedTuple):
    encoders: Sequence[Encoder]
    unlabelled: bool

    def lacks(
        self, recording: LabelledRecording, scanned: ScannedFrame, found: Extraction, n: int
    ) -> bool:
        """Whether the nth encoder needs more of a frame than has been found."""
        described = found.described.get(scanned.result.frame)
        return len(described.vectors if described else ()) < self.n_vectors(recording, scanned, n)

    def n_vectors(self, recording: LabelledRecording, scanned: ScannedFrame, n: int) -> int:
        """How many vectors the nth encoder needs of a frame: its own, and its augmentations'."""
        if scanned.diameter is None:
            return 0
        if not recording.example(scanned).label:
            return int(self.unlabelled)
        return 1 + self.encoders[n].n_augmentations

    def is_met(self, recording: LabelledRecording, found: Sequence[Extraction]) -> bool:
        return all(
            (own.is_whole or (own.scanned and self.ends_at(recording, own.scanned[-1])))
            and not any(self.lacks(recording, scanned, own, n) for scanned in own.scanned)
            for n, own in enumerate(found)
        )

    def ends_at(self, recording: LabelledRecording, scanned: ScannedFrame) -> bool:
        return not self.unlabelled and recording.is_past_labels(scanned)


def extract(
    dataset: Dataset, encoders: Sequence[Encoder], unlabelled: bool
) -> list[list[Extraction]]:
    """For each recording and each encoder, the labelled frames and, if asked, all the others."""
    request, names = _Request(encoders, unlabelled), [_name(encoder) for encoder in encoders]
    with Cache() as cache:
        keys = [[f"{content}/{name}" for name in names] for content in dataset.content_keys]
        found = [[cache.get(key, Extraction) or Extraction() for key in own] for own in keys]
        missing = [
            each for each in dataset.recordings if not request.is_met(each, found[each.number])
        ]
        known = {
            each.number: found[each.number] for each in missing if found[each.number][0].scanned
        }
        task = partial(_extract, request, known)
        for recording, (extracted,) in dataset.each("Describing frames", task, missing):
            found[recording.number] = extracted
            # Damage is only warned of when it is met, so such a recording is read every time.
            reasons = {scanned.result.reason for scanned in extracted[0].scanned}
            if reasons and "damaged" not in reasons:
                for key, extraction in zip(keys[recording.number], extracted, strict=True):
                    cache.put(key, extraction)
    return found


def _name(encoder: Encoder) -> str:
    """A digest of all that decides an encoder's features, and of nothing that is fitted later."""
    recipe = encoder.recipe
    settings = (recipe.coding, recipe.texture, recipe.square, recipe.contrast, recipe.seed)
    meta = {"settings": settings, "scale": encoder.scale, **encoder.meta()}
    return content_digest(recipe.method, meta, encoder.arrays())


def _extract(
    request: _Request, known: dict[int, list[Extraction]], recording: LabelledRecording
) -> Iterator[list[Extraction]]:
    found = known.get(recording.number) or [Extraction() for _ in request.encoders]
    frames, is_whole = [], True
    for scanned, frame in recording.scan(builtin_triage(), needs_limits(*request.encoders)):
        frames.append(scanned)
        if request.ends_at(recording, scanned):
            is_whole = False
            break
        for n, own in enumerate(found):
            if frame is not None and request.lacks(recording, scanned, own, n):
                augment = request.n_vectors(recording, scanned, n) > 1
                described = _describe(request.encoders[n], frame.view, scanned.digest, augment)
                own.described[scanned.result.frame] = described
    yield [Extraction(frames, is_whole, own.described) for own in found]


def _describe(encoder: Encoder, view: View, digest: int, augment: bool) -> Described:
    start = time.perf_counter()
    vectors = [encoder(view)]
    seconds = time.perf_counter() - start
    if augment and isinstance(encoder, ImageEncoder):
        rng = np.random.default_rng([encoder.recipe.seed, digest])
        changed = augmentations(*encoder.image(encoder.framed(view)), encoder.n_augmentations, rng)
        vectors += [encoder.describe(image, mask) for image, mask in changed]
    return Described(
        [vector.astype(np.float32).tobytes() for vector in vectors],
        seconds,
        encoder.scale.is_guessed(view),
        view.derived(frame_entropy),
        view.derived(fingerprint).tobytes(),
        view.derived(signature).tobytes(),
    )

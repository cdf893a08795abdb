"""Prediction in process: a forest on one frame, and the whole engine."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

import inputs
import numpy as np
from harness import Case, duration, measure
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import endosift
from endosift.geometry.finding import find_field
from endosift.geometry.view import View
from endosift.training.classifiers import flatten_forest


def cases() -> Iterator[Case]:
    features, labels = make_classification(5000, 26, n_informative=10, flip_y=0.05, random_state=0)
    forest = RandomForestClassifier(200, random_state=0).fit(features[:4000], labels[:4000])
    flat, frames = flatten_forest(forest), cycle(features[4000:].astype(np.float32))
    yield Case(
        "A forest of 200 trees, one frame",
        lambda: flat.probabilities(next(frames)),
        "scikit-learn",
        lambda: forest.predict_proba(next(frames)[None]),
    )


def lines() -> Iterator[str]:
    model = endosift.load_model(inputs.tissue_model())
    yield "\n| A distinct frame | Triage | `default` tissue alone | `Analyzer` with both |"
    yield "|---|--:|--:|--:|"
    for size in (260, 576, 1280):
        for bits, gain in ((8, np.uint8(1)), (16, np.uint16(16))):
            frames = [pixels * gain for pixels in inputs.distinct_frames(size)[:100]]
            field = find_field(frames[:32])
            times = measure(
                partial(_push_all, frames, None),
                partial(_predict_all, frames, field, model),
                partial(_push_all, frames, model),
            )
            yield (
                f"| {size} px, {bits} bits | " + " | ".join(duration(t / 100) for t in times) + " |"
            )


def _push_all(frames, model):
    analyzer = endosift.Analyzer(model)
    for pixels in frames:
        analyzer.push(pixels)
    analyzer.flush()


def _predict_all(frames, field, model):
    for pixels in frames:
        model.predict(View(pixels, field))

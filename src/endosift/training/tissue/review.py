"""What training made of the labels, for their owner to review: warnings, and tables of frames."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from endosift._wording import counted
from endosift.training.dataset import Dataset, column
from endosift.training.tissue.fit import TissueFit
from endosift.training.tissue.frames import TissueFrames

FOUND_COLUMNS = ("path", "first_frame", "last_frame", "label", "patient", "note")

_SITE_COLUMNS = ("path", "patient", "label", "predicted", "confidence")
_NAMES_SHOWN = 3


def missing_background(dataset: Dataset, background: str | None) -> list[str]:
    """A warning if the labels look like one diagnosis for each site, and are not read so."""
    diagnosed = {
        row.label
        for recording in dataset.recordings
        for row in recording.rows
        if row.covers_recording and not recording.is_still
    }
    if background is not None or len(diagnosed) < 2:
        return []
    return [
        "These labels cover whole recordings, so every frame is taken to show its recording's "
        "class. If a label is a diagnosis that may fill only part of a site, set `background` to "
        f"the healthy class, one of {', '.join(sorted(dataset.classes))}."
    ]


def training_warnings(dataset: Dataset, frames: TissueFrames, fit: TissueFit) -> list[str]:
    """What would make the model mislead, and which labelled frames it did not learn from."""
    return [
        *missing_background(dataset, fit.model.recipe.background),
        *_on_patients(dataset),
        *_on_frames_left_out(dataset, frames),
        *_on_trust(fit),
    ]


def frame_rows(dataset: Dataset, frames: TissueFrames, fit: TissueFit) -> list[dict[str, Any]]:
    """A row for each labelled frame, with the columns that `Training.frames` lists."""
    names, tested = (*fit.model.classes, None), ~np.isnan(fit.held_out[:, 0])
    predicted = np.where(tested, fit.held_out.argmax(axis=1), -1).tolist()
    confidences = fit.held_out.max(axis=1).round(4).tolist()
    return [
        {
            "path": dataset.recordings[example.recording].path,
            "frame": example.frame,
            "patient": example.patient,
            "label": example.label,
            "covers_site": example.covers_site,
            "learned_as": names[fit.labels[n]],
            "predicted": names[predicted[n]],
            "confidence": confidences[n] if tested[n] else None,
        }
        for n, example in enumerate(frames.examples)
    ]


def site_rows(dataset: Dataset, frames: TissueFrames, fit: TissueFit) -> list[dict[str, Any]]:
    """A row for each site that was held out, with the columns that `Training.sites` lists."""
    rows = []
    for first_frame, truth, probabilities in fit.sites:
        example, classes = frames.examples[first_frame], fit.model.classes
        recording = dataset.recordings[example.recording]
        path = recording.path.parent if recording.is_still else recording.path
        verdict = (classes[probabilities.argmax()], round(float(probabilities.max()), 4))
        rows.append(
            dict(zip(_SITE_COLUMNS, (path, example.patient, classes[truth], *verdict), strict=True))
        )
    return rows


def found_ranges(dataset: Dataset, frames: TissueFrames, fit: TissueFit) -> list[dict[str, Any]]:
    """As rows of a label table, the runs of frames that were taken for their site's disease."""
    classes, background = fit.model.classes, fit.model.recipe.background

    def is_found(n: int) -> bool:
        example = frames.examples[n]
        sought = example.covers_site and background not in (None, example.label)
        return sought and fit.labels[n] == classes.index(example.label)

    rows = []
    runs = groupby(range(len(fit.labels)), lambda n: (frames.examples[n].recording, is_found(n)))
    for (number, found), run in runs:
        if found:
            first, last = (frames.examples[n] for n in np.array(list(run))[[0, -1]])
            recording = dataset.recordings[number]
            cells = (first.frame, last.frame, first.label, recording.rows[0].patient)
            values = (str(recording.path), *cells, "model-labelled")
            rows.append(dict(zip(FOUND_COLUMNS, values, strict=True)))
    return rows


def _on_patients(dataset: Dataset) -> list[str]:
    if not dataset.names_patients:
        return ["Some rows have no patient, so probabilities may be too confident. Add patients."]
    pairs = {(row.label, row.patient) for each in dataset.recordings for row in each.rows}
    return [
        f"Only one patient has '{label}', so its probabilities cannot be calibrated on another."
        for label, count in sorted(Counter(label for label, _ in pairs).items())
        if count == 1
    ]


def _on_frames_left_out(dataset: Dataset, frames: TissueFrames) -> Iterator[str]:
    if frames.n_unlit:
        yield f"Left out as black or unusable: {counted(frames.n_unlit, 'labelled frame')}."
    numbers, covered = (column(frames.examples, name) for name in ("recording", "covers_site"))
    n_rejected = np.bincount(numbers, covered & ~frames.kept)
    poor = np.flatnonzero(2 * n_rejected > np.bincount(numbers))
    if poor.size:
        names = ", ".join(dataset.recordings[number].name for number in poor[:_NAMES_SHOWN])
        yield (
            f"Triage rejects most frames of {counted(len(poor), 'recording')} ({names}), and "
            "training leaves those out. If a recording holds unrelated images, set `stills`."
        )


def _on_trust(fit: TissueFit) -> Iterator[str]:
    model = fit.model
    limits = {
        "frame": model.least_confidence,
        "site": model.site_rule and model.site_rule.least_confidence,
    }
    if levels := [name for name, limit in limits.items() if limit == 1]:
        yield (
            "Held-out patients did not show this model to be reliable, so it calls every "
            f"{' and '.join(levels)} uncertain. Check the labels, and add patients."
        )

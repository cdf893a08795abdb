"""Reports with known content, made without any model."""

import cv2
import numpy as np

from endosift.geometry.field import Field
from endosift.geometry.view import View
from endosift.models.evidence import Evidence, Example
from endosift.pipeline.results import FrameResult
from endosift.report.previews import Previews
from endosift.report.recording import write_report

SCORES = {
    "i": {"noise_score": 0.1, "motion_score": 0.1},
    "?": {"noise_score": 0.1, "motion_score": 0.45, "review": True},
    "n": {"noise_score": 0.9, "motion_score": 0.0, "quality": "noise", "reason": "grain"},
    "m": {"noise_score": 0.1, "motion_score": 0.7, "quality": "motion", "reason": "jump"},
    "e": {"noise_score": 0.1, "motion_score": 0.1, "quality": "noise", "reason": "low entropy"},
}


def textured_view(side=64, seed=0):
    """A disc of texture on a white surround, which no picture may show."""
    grain = np.random.default_rng(seed).random((side, side), np.float32)
    pixels = cv2.GaussianBlur(grain, (0, 0), 1.2)
    field = Field.disc(pixels.shape, (side - 1) / 2, (side - 1) / 2, side)
    pixels[~field.mask] = 1
    return View(pixels, field)


def scripted(script, classes=(), copies=1):
    """Results for a string with a key of SCORES for each distinct frame; classes take turns."""
    results = []
    for index, letter in enumerate(script):
        values = dict(SCORES[letter])
        if classes and letter in "i?":
            tissue = classes[index * len(classes) // len(script)]
            others = 0.2 / max(len(classes) - 1, 1)
            probabilities = {name: 0.8 if name == tissue else others for name in classes}
            values |= {"tissue": tissue, "confidence": 0.8, "probabilities": probabilities}
        for frame in range(index * copies, (index + 1) * copies):
            original = index * copies if frame % copies else None
            results.append(FrameResult(frame, frame / 24, repeat_of=original, **values))
    return results


def summary_of(results, classes=(), **changes):
    qualities = [result.quality for result in results if result.repeat_of is None]
    return {
        "name": "clip",
        "source": "clip.tif",
        "label_path": "clip.tif",
        "n_frames": len(results),
        "n_distinct": len(qualities),
        "counts": {quality: qualities.count(quality) for quality in set(qualities)},
        "fps": 24.0,
        "pixel_size": None,
        "stills": False,
        "classes": list(classes),
        "verdict": {"tissue": classes[0], "confidence": 0.8, "share": 0.5} if classes else None,
        "field": {},
        "fields": [],
        "scale": None,
        "warnings": [],
        "version": "0",
        "settings": {"stills": False},
        "models": {"triage": "0123"},
        "input_digest": "abcd",
    } | changes


def report_of(folder, results, classes=(), previews=None, view=None, files=(), **changes):
    """Write folder/report.html, with the same picture for every frame, and return its path."""
    previews, view = previews or Previews(), view or textured_view()
    for result in results:
        if result.repeat_of is None:
            previews.add(result, view)
    support = np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4)
    evidence = {
        result.frame: Evidence(
            result.tissue, support, [Example(result.tissue, 0.9, view.stretched)]
        )
        for result, _ in previews.best()
        if result.tissue
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "report.html"
    summary = summary_of(results, classes, **changes)
    write_report(
        path, summary=summary, results=results, previews=previews, field=view.field,
        evidence=evidence, stills=files,
    )  # fmt: skip
    return path

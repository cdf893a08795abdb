"""Scoring a model on the patients that its own training held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from endosift._types import Array
from endosift.models.validation import Validation
from endosift.training.classifiers import InnerFold, class_balanced
from endosift.training.tissue.sites import HeldOutSite, TrainingSet, fit_site_rule, site_odds


class JudgedSite(NamedTuple):
    """The position of a site's first frame, its truth, and its probabilities while held out."""

    first_frame: int
    truth: int
    probabilities: Array


def judge_sites(
    sites: Sequence[HeldOutSite], folds: Sequence[InnerFold], background: int | None
) -> list[JudgedSite]:
    """Each whole site, by a rule that the other folds taught."""
    judged: list[JudgedSite] = []
    for held_out, _ in folds:
        if tested := [site for site in sites if held_out[site.first_frame] and site.is_whole]:
            rule = fit_site_rule([s for s in sites if not held_out[s.first_frame]], background)
            pairs = zip(tested, site_odds(rule, tested), strict=True)
            judged += (JudgedSite(site.first_frame, site.truth, odds) for site, odds in pairs)
    return sorted(judged, key=lambda site: site.first_frame)


def validate(
    frames: TrainingSet, held_out: Array, sites: Sequence[JudgedSite]
) -> Validation | None:
    """The figures of the frames' `held_out` probabilities and of the sites, if there are any."""
    tested, n_classes = ~np.isnan(held_out[:, 0]), held_out.shape[1]
    known = tested & ~frames.somewhere
    by_frame = _balanced_accuracy(frames.labels[known], held_out[known], frames.areas[known])
    odds = np.array([site.probabilities for site in sites]).reshape(-1, n_classes)
    by_site = _balanced_accuracy(np.array([site.truth for site in sites]), odds, np.ones(len(odds)))
    if by_frame is None and by_site is None:
        return None
    n_patients = len(np.unique(frames.patients[tested]))
    return Validation(1 / n_classes, n_patients, by_frame, int(known.sum()), by_site, len(sites))


def _balanced_accuracy(truths: Array, probabilities: Array, weights: Array) -> float | None:
    if len(np.unique(truths)) < probabilities.shape[1]:
        return None
    right = truths == probabilities.argmax(axis=1)
    return round(float(class_balanced(truths, weights) @ right), 4)

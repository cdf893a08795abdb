"""Sites: which frames form one, what is true of it, and learning the rule for its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from endosift._types import Array, Mask
from endosift.geometry.coverage import place_weights
from endosift.models.verdicts import SiteRule, margins
from endosift.training.classifiers import class_balanced
from endosift.training.dataset import LabelledFrame, column
from endosift.training.tissue.trust import least_confidence

_TOP_SHARES = (0.05, 0.3)
_THRESHOLDS = (-7, 7)
# A threshold learned from a few healthy patients is mostly their whim. So it is averaged with one
# that is this many deviations of the frames' log odds, and weighs as much as this many patients.
_USUAL_THRESHOLD, _USUAL_WEIGHT = 0.35, 20
# Frames labelled as diseased throughout a site say nothing on a focus, so one is cut from them.
_THROUGHOUT = 0.6
_FOCUS = 0.25


@dataclass(frozen=True)
class TrainingSet:
    """Frames to learn from, with a row for each in every array.

    Attributes
    ----------
    augmented : (n_frames, 1 + n_augmentations, n_features) array
    labels, patients, sites : int arrays
    areas : array
        From `place_weights`.
    somewhere : bool array
        The label is a disease somewhere in the frame's site, not necessarily in the frame.
    kept : bool array
        Triage keeps the frame, so it would count in its site's verdict.
    """

    augmented: Array
    labels: Array
    patients: Array
    sites: Array
    areas: Array
    somewhere: Mask
    kept: Mask

    @property
    def features(self) -> Array:
        """Those of the frames as they are."""
        return self.augmented[:, 0]


class HeldOutSite(NamedTuple):
    """A site's truth, with its frames' labels, weights, and probabilities while held out.

    A frame's label is negative where it is not known. `first_frame` is a row of the training set.
    A site that shows several tissues alike stands as one part for each, none of which `is_whole`.
    A site `is_filled` if it has a diagnosis that was found in all of its frames.
    """

    truth: int
    labels: Array
    weights: Array
    probabilities: Array
    patient: int | str = 0
    first_frame: int = 0
    is_whole: bool = True
    is_filled: bool = False


def members_of(groups: Array) -> list[Array]:
    """The positions of each distinct value, in order."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(groups[order][1:] != groups[order][:-1]) + 1)


def weights_of(examples: Sequence[LabelledFrame]) -> Array:
    """Weights by which each place of each recording counts once, among these frames.

    A frame of a film that has no place, since triage rejects it, weighs as the others' mean.
    """
    weights = np.ones(len(examples))
    placed = np.array([example.mosaic is not None for example in examples])
    for members in members_of(column(examples, "recording")):
        if len(members) > 1 and len(known := members[placed[members]]):
            weights[known] = place_weights([examples[n] for n in known], diameter=1)
            weights[members[~placed[members]]] = weights[known].mean()
    return weights


def site_label(labels: Array, weights: Array, background: int | None) -> int:
    """What is true of a site: its commonest label, or any disease before the `background`."""
    areas = np.bincount(labels, weights)
    if background is not None and (labels != background).any():
        areas[background : background + 1] = 0
    return int(areas.argmax())


def held_out_sites(
    frames: TrainingSet, labels: Array, probabilities: Array, background: int | None
) -> list[HeldOutSite]:
    """The sites of the kept frames that have `probabilities`. `labels` are the frames' own."""
    rows = np.flatnonzero(frames.kept & ~np.isnan(probabilities[:, 0]))
    if not rows.size:
        return []
    keys = frames.sites * probabilities.shape[1] + (frames.labels if background is None else 0)
    totals = np.bincount(frames.sites[rows], frames.areas[rows])
    sites = []
    for own in (rows[members] for members in members_of(keys[rows])):
        areas, truth = (
            frames.areas[own],
            site_label(frames.labels[own], frames.areas[own], background),
        )
        is_whole = bool(areas.sum() > totals[frames.sites[own[0]]] / 2)
        is_filled = bool((frames.somewhere[own] & (labels[own] == truth)).all())
        whose = (frames.patients[own[0]], own[0], is_whole, is_filled)
        sites.append(HeldOutSite(truth, labels[own], areas, probabilities[own], *whose))
    return sites


def fit_site_rule(sites: Sequence[HeldOutSite], background: int | None) -> SiteRule:
    """Learn a rule from held-out sites. Without two truths among them, it trusts no verdict."""
    truths = np.array([site.truth for site in sites], int)
    if len(set(truths)) < 2 or background not in (None, *truths):
        return SiteRule() if background is None else SiteRule(background, _TOP_SHARES[1])
    if background is None:
        rule = _fit_odds(SiteRule(), sites, len(sites), (0, 0))
    else:
        rule = _fit_for_foci(sites, background)
    weights = class_balanced(truths, np.ones(len(sites)))
    limit = least_confidence(site_odds(rule, sites), truths, weights)
    return replace(rule, least_confidence=limit)


def site_odds(rule: SiteRule, sites: Sequence[HeldOutSite]) -> Array:
    """The probabilities of each site, in rows."""
    return rule.probabilities(_evidence(rule, sites))


def _evidence(rule: SiteRule, sites: Sequence[HeldOutSite]) -> Array:
    return np.array([rule.evidence(site.probabilities, site.weights) for site in sites])


def _fit_for_foci(sites: Sequence[HeldOutSite], background: int) -> SiteRule:
    healthy = [site for site in sites if site.truth == background]
    # The part that is judged must be larger than the false alarms of a healthy site.
    alarms = [
        np.average(s.probabilities.argmax(1) != background, weights=s.weights) for s in healthy
    ]
    rule = SiteRule(background, float(np.clip(2 * np.mean(alarms), *_TOP_SHARES)))
    if all(site.is_filled for site in sites if site.truth != background):
        # These biopsies are of lesions that fill a recording, so that is what the rule looks for.
        return _fit_odds(rule, sites, len(sites), _THRESHOLDS)
    lessons = [*sites, *_with_a_focus(sites, healthy)]
    learned = _fit_odds(rule, lessons, len(sites), _THRESHOLDS).threshold
    spread = margins(np.concatenate([site.probabilities for site in sites]))[:, background].std()
    n_patients = len({site.patient for site in healthy})
    threshold = np.average(
        [learned, _USUAL_THRESHOLD * spread], weights=[n_patients, _USUAL_WEIGHT]
    )
    return _fit_odds(rule, lessons, len(sites), (threshold, threshold))


def _with_a_focus(
    sites: Sequence[HeldOutSite], healthy: Sequence[HeldOutSite]
) -> Iterator[HeldOutSite]:
    """Healthy sites, each with a share taken from a site that is diseased nearly throughout."""
    for n, site in enumerate(site for site in sites if site.truth != healthy[0].truth):
        if np.average(site.labels == site.truth, weights=site.weights) > _THROUGHOUT:
            host = healthy[n % len(healthy)]
            shares = ((site, _FOCUS), (host, 1 - _FOCUS))
            yield HeldOutSite(
                site.truth,
                np.concatenate([site.labels, host.labels]),
                np.concatenate([s.weights * share / s.weights.sum() for s, share in shares]),
                np.concatenate([site.probabilities, host.probabilities]),
            )


def _fit_odds(
    rule: SiteRule, sites: Sequence[HeldOutSite], n_real: int, thresholds: tuple[float, float]
) -> SiteRule:
    """The slope, and the threshold within these bounds, of least class-balanced log loss."""
    from scipy.optimize import minimize

    truths, evidence = np.array([site.truth for site in sites]), _evidence(rule, sites)
    weights = class_balanced(truths, np.ones(len(sites)))
    # Softened targets keep the slope finite, and the probabilities modest, when sites are few.
    doubt, n_classes = 1 / (n_real + 2), evidence.shape[1]
    targets = np.eye(n_classes)[truths] * (1 - doubt) + doubt / n_classes

    def with_values(values: Array) -> SiteRule:
        return replace(rule, slope=float(values[0]), threshold=float(values[1]))

    def loss(values: Array) -> float:
        odds = with_values(values).probabilities(evidence)
        return float(-weights @ (targets * np.log(odds + 1e-300)).sum(axis=1))

    return with_values(minimize(loss, [1, np.mean(thresholds)], bounds=[(0.01, 50), thresholds]).x)

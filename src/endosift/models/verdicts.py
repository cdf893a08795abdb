"""The verdict on a site: one class for all the frames of a recording or of a folder of stills."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from endosift._types import Array, Mask

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Coefficient = Annotated[float, msgspec.Meta(ge=-1e4, le=1e4)]

LOW_PROBABILITY = "low probability"
NOVEL = "unlike the training frames"
UNKNOWN_SCALE = "unknown scale"
UNRELIABLE = "unreliable model"

#: Each value of `uncertain_reason`, with a sentence that explains it.
REASONS = {
    LOW_PROBABILITY: "At this probability the model was often wrong on patients it had not seen.",
    NOVEL: "The picture is unlike those that the model learned from, so its probability may be "
    "high and still mean little.",
    UNKNOWN_SCALE: "The field has another shape than in training, and no pixel size relates them.",
    UNRELIABLE: "The model was not shown to be reliable on patients it had not seen.",
}

# A few frames of absolute certainty must not outweigh all the others.
_LEAST_PROBABILITY = 1e-3


@dataclass(frozen=True)
class SiteRule:
    """How the frames of a site add up to a probability for each class.

    Attributes
    ----------
    background : int or None
        The healthy class, which any site may show. With None, a site is one tissue throughout.
    top_share : float
        With a background, a disease is judged by this share of the site: its most suspicious part.
    slope, threshold : float
        Turn `evidence` into log odds. At the threshold a disease is as likely as the background.
    least_confidence : float
        Verdicts under this probability are uncertain. At 1, all are.
    """

    background: Annotated[int, msgspec.Meta(ge=0)] | None = None
    top_share: Annotated[float, msgspec.Meta(ge=0.001, le=1)] = 1.0
    slope: _Coefficient = 1.0
    threshold: _Coefficient = 0.0
    least_confidence: Share = 1.0

    def evidence(self, probabilities: Array, weights: Array) -> Array:
        """For each class, the mean probability, or with a background the mean of top `margins`."""
        weights = weights / weights.sum()
        if self.background is None:
            return np.asarray(weights @ probabilities)
        log_odds = margins(probabilities)
        order = np.argsort(-log_odds, axis=0)
        covered = np.minimum(np.cumsum(weights[order], axis=0) / self.top_share, 1)
        parts = np.diff(covered, axis=0, prepend=0)
        return np.asarray((parts * np.take_along_axis(log_odds, order, axis=0)).sum(axis=0))

    def probabilities(self, evidence: Array) -> Array:
        """From the `evidence` of one site, or of one site in each row."""
        scores = self.slope * (evidence - self.threshold)
        if self.background is not None:
            scores[..., self.background] = 0
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


class SiteFrames(NamedTuple):
    """What a model made of the kept, distinct frames of one site.

    Attributes
    ----------
    probabilities, voted : (n_frames, n_classes) arrays
        Each frame's own, and the mean of the frames that voted on it.
    tissue : (n_frames,) int array
        The class after voting.
    novel, uncertain : (n_frames,) bool arrays
    weights : (n_frames,) array
        From `place_weights`, so that each place counts once.
    labelled : (n_frames,) bool array, optional
        The frames whose `tissue` a person gave.
    """

    probabilities: Array
    voted: Array
    tissue: Array
    novel: Mask
    uncertain: Mask
    weights: Array
    labelled: Mask | None = None


class SiteVerdict(NamedTuple):
    """A site's class, how probable that is, and the share of the site that shows it.

    `shares` and `probabilities` hold the same for every class.
    """

    tissue: str
    confidence: float
    share: float
    uncertain: bool
    uncertain_reason: str | None
    shares: dict[str, float]
    probabilities: dict[str, float]

    def __str__(self) -> str:
        doubt = ": ".join(filter(None, (", uncertain" * self.uncertain, self.uncertain_reason)))
        return f"{self.tissue} in {self.share:.0%}, probability {self.confidence:.0%}{doubt}"


def site_verdict(frames: SiteFrames, classes: Sequence[str], rule: SiteRule | None) -> SiteVerdict:
    """Give one verdict for a site of at least one frame.

    With no `rule`, as for the models of endosift 0.1, it is the class of most frames, and its
    probability is their mean.
    """
    weights = np.ones(len(frames.tissue)) if rule is None else frames.weights
    weights = weights / weights.sum()
    shares = np.bincount(frames.tissue, weights, len(classes))
    if rule is None:
        odds = weights @ frames.voted
        label = winner(shares, odds)
        reason = _commonest_reason(frames) if frames.uncertain.mean() > 0.5 else None
    else:
        label, odds, reason = _by_rule(frames, weights, shares, rule)
    by_class = [dict(zip(classes, row.round(4).tolist(), strict=True)) for row in (shares, odds)]
    share, confidence = (values[classes[label]] for values in by_class)
    return SiteVerdict(classes[label], confidence, share, reason is not None, reason, *by_class)


def margins(probabilities: Array) -> Array:
    """For each frame and class, the log odds against the likeliest other class."""
    logarithms = np.log(probabilities.clip(_LEAST_PROBABILITY))
    second, first = np.hsplit(np.sort(logarithms, axis=1)[:, -2:], 2)
    return np.asarray(logarithms - np.where(logarithms == first, second, first))


def winner(votes: Sequence[float] | Array, mean: Sequence[float] | Array) -> int:
    """The class with the most votes. A tie goes to the higher mean probability."""
    return max(range(len(votes)), key=lambda n: (round(float(votes[n]), 9), mean[n]))


def uncertain_reason(confidence: float, least_confidence: float, is_novel: bool) -> str | None:
    """Why a frame's or a site's verdict is uncertain, if it is."""
    if is_novel:
        return NOVEL
    if least_confidence >= 1:
        return UNRELIABLE
    return LOW_PROBABILITY if confidence < least_confidence else None


def _by_rule(
    frames: SiteFrames, weights: Array, shares: Array, rule: SiteRule
) -> tuple[int, Array, str | None]:
    if (label := _labelled_class(frames, weights, rule.background)) is not None:
        return label, np.eye(len(shares))[label], None
    odds = rule.probabilities(rule.evidence(frames.probabilities, weights))
    label = winner(shares, odds) if rule.background is None else int(odds.argmax())
    is_novel = bool(weights @ frames.novel > 0.5)
    return label, odds, uncertain_reason(odds[label], rule.least_confidence, is_novel)


def _labelled_class(frames: SiteFrames, weights: Array, background: int | None) -> int | None:
    """The class that a person's labels settle: a disease anywhere, or else most of the site."""
    if frames.labelled is None or not frames.labelled.any():
        return None
    areas = np.bincount(frames.tissue, weights * frames.labelled, frames.voted.shape[1])
    if background is None:
        return int(areas.argmax()) if areas.max() > 0.5 else None
    areas[background] = 0
    return int(areas.argmax()) if areas.any() else background if frames.labelled.all() else None


def _commonest_reason(frames: SiteFrames) -> str:
    return NOVEL if 2 * frames.novel.sum() > frames.uncertain.sum() else LOW_PROBABILITY

"""Scoring held-out tissue predictions by frame, recording and patient."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from endosift._types import Array, Mask
from endosift.models.verdicts import SiteFrames, SiteRule, SiteVerdict, site_verdict, winner
from endosift.pipeline.voting import Voting
from endosift.training.dataset import LabelledFrame, column
from endosift.training.metrics import Outcomes, by_patient, paired_difference, score
from endosift.training.tissue.sites import (
    HeldOutSite,
    fit_site_rule,
    members_of,
    site_label,
    weights_of,
)

WINDOWS = (1, 3, 5, 7, 9, 15, 25)


@dataclass(frozen=True)
class Classes:
    """The names of the classes; the one whose recall is the sensitivity; and the healthy one."""

    names: Sequence[str]
    positive: str | None
    background: str | None

    @property
    def healthy(self) -> str | None:
        """The background, or else the one of two classes that is not positive."""
        others = [name for name in self.names if name != self.positive]
        return self.background or (others[0] if len(others) == 1 else None)

    def worst(self, labels: Array) -> int:
        """The commonest disease, as a biopsy would name it; or else the commonest class."""
        return site_label(labels, np.ones(len(labels)), self.index(self.healthy))

    def index(self, name: str | None) -> int | None:
        return None if name is None else self.names.index(name)

    def score(self, outcomes: Outcomes) -> dict[str, Any]:
        """The figures of `metrics.score`, and those for any of several diseases against none."""
        if not len(outcomes):
            return {"n": 0}
        figures = score(outcomes, self.names, self.positive)
        if self.background is not None and len(self.names) > 2:
            two_way = outcomes.against(self.names.index(self.background))
            figures["any_disease"] = score(two_way, ("background", "disease"), "disease")
        return figures


class Site(NamedTuple):
    """A tested recording or folder of stills. It has no verdict if no frame of it was kept."""

    fold: str
    first: LabelledFrame
    label: int
    verdict: SiteVerdict | None
    is_mixed: bool


@dataclass(frozen=True)
class HeldOut:
    """Each test frame of each fold, with what that fold's model made of it before voting.

    A frame is `kept` if triage and pruning keep it. `choices` are the frames' own classes, and
    `rules` those for the verdicts of each fold's sites. Frames vote only on others whose `places`
    are near their own.
    """

    classes: Classes
    examples: Sequence[LabelledFrame]
    folds: Array
    places: Array
    probabilities: Array
    choices: Array
    novel: Mask
    least_confidence: Array
    pruned: Mask
    kept: Mask
    voting: Voting
    rules: Mapping[str, SiteRule | None]

    def voted(self, voters: Mask | None = None, window: int | None = None) -> Outcomes:
        """The outcomes after voting within each recording, among `voters` or labelled frames.

        This is the vote of `analyze`, on running totals.
        """
        voting = Voting(window or self.voting.window, self.voting.centred)
        predicted, means = self.choices.copy(), self.probabilities.copy()
        if voting.window > 1:
            members = np.flatnonzero(self._truth >= 0 if voters is None else voters)
            places = self.places[members]
            starts, ends = np.searchsorted(
                places, [places - voting.before, places + voting.after + 1]
            )
            ballots = np.stack([np.eye(means.shape[1])[predicted[members]], means[members]], axis=1)
            totals = np.insert(ballots.cumsum(axis=0), 0, 0, axis=0)
            votes, sums = (totals[ends] - totals[starts]).transpose(1, 0, 2)
            # Rounding the totals' error away keeps equal probabilities equal, as the AUC needs.
            means[members] = np.where(
                (ends - starts > 1)[:, None],
                (sums / (ends - starts)[:, None]).round(10),
                means[members],
            )
            predicted[members] = (votes + means[members] / 2).argmax(axis=1)
        return Outcomes(self._truth, predicted, means, self._patients)

    def uncertain(self, voted: Outcomes) -> Mask:
        limit = self.least_confidence
        return self.novel | (voted.confidence < limit) | (limit >= 1)

    def sites(self) -> list[Site]:
        """Each site's label, and the verdict of `analyze`, in which unlabelled frames count."""
        voted, sites = self.voted(self.kept), []
        own, means = self._or_choices(self.probabilities), self._or_choices(voted.probabilities)
        arrays = (own, means, voted.predicted, self.novel, self.uncertain(voted))
        for fold, first, labels, kept in self._site_frames():
            verdict = None
            if len(kept):
                frames = SiteFrames._make((*(a[kept] for a in arrays), self._weights(kept), None))
                verdict = site_verdict(frames, self.classes.names, self.rules[fold])
            is_mixed = len(np.unique(labels)) > 1
            sites.append(Site(fold, first, self.classes.worst(labels), verdict, is_mixed))
        return sites

    def with_learned_rules(self, has_truth: Mask) -> "HeldOut":
        """For another classifier's answers, each fold gets the rule that the other folds teach."""
        known, own = np.where(has_truth, self._truth, -1), self._or_choices(self.probabilities)
        sites = [
            (
                fold,
                HeldOutSite(
                    self.classes.worst(labels),
                    known[kept],
                    self._weights(kept),
                    own[kept],
                    first.patient,
                ),
            )
            for fold, first, labels, kept in self._site_frames()
            if len(kept)
        ]
        background = self.classes.index(self.classes.background)
        rules = {
            fold: fit_site_rule([site for other, site in sites if other != fold], background)
            for fold in self.rules
        }
        return replace(self, rules=rules)

    def _site_frames(self) -> Iterator[tuple[str, LabelledFrame, Array, Array]]:
        """Each labelled site's fold, first frame, frames' labels, and positions of kept frames."""
        folds = np.unique(self.folds, return_inverse=True)[1]
        for members in members_of(column(self.examples, "site") * (folds.max() + 1) + folds):
            first, labels = members[0], self._truth[members]
            if len(labels := labels[labels >= 0]):
                yield (
                    str(self.folds[first]),
                    self.examples[first],
                    labels,
                    members[self.kept[members]],
                )

    def _weights(self, members: Array) -> Array:
        return weights_of([self.examples[n] for n in members])

    def _or_choices(self, probabilities: Array) -> Array:
        """Certainty in the class chosen stands in for probabilities that a table does not give."""
        certain = np.eye(len(self.classes.names))[self.choices]
        return np.where(np.isnan(probabilities), certain, probabilities)

    @cached_property
    def _truth(self) -> Array:
        """-1 for a frame with no label."""
        index = {name: n for n, name in enumerate(self.classes.names)}
        return np.array([index.get(example.label, -1) for example in self.examples])

    @cached_property
    def _patients(self) -> Array:
        return column(self.examples, "patient")


class Verdicts(NamedTuple):
    """Outcomes of recordings or of patients. Only those that are `given` have a verdict."""

    outcomes: Outcomes
    given: Mask

    def score(self, classes: Classes, baseline: "Verdicts") -> dict[str, Any]:
        both = self.given & baseline.given
        return classes.score(self.outcomes[self.given]) | {
            "n_without_verdict": int((~self.given).sum()),
            "difference": paired_difference(self.outcomes[both], baseline.outcomes[both]),
        }


def site_verdicts(sites: Sequence[Site], classes: Classes) -> Verdicts:
    names = classes.names
    rows = [
        (names.index(verdict.tissue), [verdict.probabilities[name] for name in names])
        if verdict
        else (0, [np.nan] * len(names))
        for verdict in (site.verdict for site in sites)
    ]
    truth = np.array([site.label for site in sites])
    predicted, probabilities = map(np.array, zip(*rows, strict=True))
    patients = column([site.first for site in sites], "patient")
    given = np.array([site.verdict is not None for site in sites])
    return Verdicts(Outcomes(truth, predicted, probabilities, patients), given)


def patient_verdicts(sites: Sequence[Site], classes: Classes) -> Verdicts:
    """A patient has the worst of their sites' labels, and is given the worst of their verdicts."""
    groups = defaultdict(list)
    for site in sites:
        groups[site.fold, site.first.patient].append(site)
    merged = [
        own[0]._replace(
            label=classes.worst(np.array([site.label for site in own])),
            verdict=_worst_verdict([site.verdict for site in own if site.verdict], classes),
        )
        for own in groups.values()
    ]
    return site_verdicts(merged, classes)


def score_frames(held_out: HeldOut, scored: Mask, is_ours: bool) -> dict[str, Any]:
    """Figures over the frames that are `scored`, with those of their subsets nested.

    Only our own methods vote, prune and mark frames as uncertain.
    """
    classes, voted = held_out.classes, held_out.voted()

    def subset(outcomes: Outcomes, keep: Mask) -> dict[str, Any]:
        return classes.score(outcomes[keep & scored]) | {"share": _mean(keep[scored])}

    figures = classes.score(voted[scored]) | {
        "window": held_out.voting.window,
        "kept": subset(held_out.voted(held_out.kept), held_out.kept),
        "by_patient": by_patient(voted[scored], classes.names),
    }
    if not is_ours:
        return figures
    by_window = {str(n): held_out.voted(window=n)[scored] for n in WINDOWS}
    return figures | {
        "certain": subset(voted, ~held_out.uncertain(voted)),
        "novel_share": _mean(held_out.novel[voted.truth >= 0]),
        "pruned_share": {
            name: _mean(held_out.pruned[voted.truth == n]) for n, name in enumerate(classes.names)
        },
        "accuracy_by_window": {
            n: _mean(own.truth == own.predicted) for n, own in by_window.items()
        },
    }


def _worst_verdict(verdicts: Sequence[SiteVerdict], classes: Classes) -> SiteVerdict | None:
    """That of the most suspicious site; with no healthy class, that of most sites."""
    if not verdicts:
        return None
    if (healthy := classes.healthy) is not None:
        return min(verdicts, key=lambda each: (each.tissue == healthy, each.probabilities[healthy]))
    names = classes.names
    means = np.mean([[each.probabilities[name] for name in names] for each in verdicts], axis=0)
    votes = Counter(each.tissue for each in verdicts)
    tissue = names[winner([votes[name] for name in names], means)]
    return verdicts[0]._replace(tissue=tissue, probabilities=dict(zip(names, means, strict=True)))


def _mean(values: Array) -> float | None:
    return round(float(values.mean()), 4) if values.size else None

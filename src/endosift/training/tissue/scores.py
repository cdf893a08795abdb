"""Scoring held-out tissue predictions by frame, recording and patient."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from endosift._types import Array, Mask
from endosift.models.verdicts import SiteFrames, SiteRule, SiteVerdict, site_verdict, winner
from endosift.pipeline.voting import Voting
from endosift.training.dataset import LabelledFrame, column
from endosift.training.metrics import Outcomes, by_patient, paired_difference, score

WINDOWS = (1, 3, 5, 7, 9, 15, 25)


class Classes(NamedTuple):
    """The names of the classes; the one whose recall is the sensitivity; and the healthy one."""

    names: Sequence[str]
    positive: str | None
    background: str | None

    @property
    def healthy(self) -> str | None:
        """The background, or else the one of two classes that is not positive."""
        others = [name for name in self.names if name != self.positive]
        return self.background or (others[0] if len(others) == 1 else None)

    def worst(self, names: Iterable[str]) -> str:
        """The commonest disease, as a biopsy would name it; or else the commonest class."""
        counts = Counter(names)
        return max(sorted(counts), key=lambda name: (name != self.healthy, counts[name]))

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
    label: str
    verdict: SiteVerdict | None
    is_mixed: bool


@dataclass(frozen=True)
class HeldOut:
    """Each test frame of each fold, with what that fold's model made of it before voting.

    A frame is `kept` if triage and pruning keep it. `choices` are the frames' own classes, and
    `rules` those for the verdicts of each fold's sites.
    """

    classes: Classes
    examples: Sequence[LabelledFrame]
    folds: Array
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
            places = self._places[members]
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
        voted, groups = self.voted(self.kept), defaultdict(list)
        for n, (fold, example) in enumerate(zip(self.folds.tolist(), self.examples, strict=True)):
            groups[fold, example.recording].append(n)
        has_none = np.isnan(self.probabilities).any(axis=1, keepdims=True)
        own, means = (
            np.where(has_none, np.eye(len(self.classes.names))[self.choices], each)
            for each in (self.probabilities, voted.probabilities)
        )
        arrays = (own, means, voted.predicted, self.novel, self.uncertain(voted))
        return [
            self._site(fold, np.array(members), arrays)
            for (fold, _), members in groups.items()
            if (self._truth[members] >= 0).any()
        ]

    def _site(self, fold: str, members: Array, arrays: Sequence[Array]) -> Site:
        labels, verdict = [self.examples[n].label for n in members if self.examples[n].label], None
        if len(kept := members[self.kept[members]]):
            weights = np.ones(len(kept))
            frames = SiteFrames._make((*(each[kept] for each in arrays), weights, None))
            verdict = site_verdict(frames, self.classes.names, self.rules[fold])
        return Site(
            fold,
            self.examples[members[0]],
            self.classes.worst(labels),
            verdict,
            len(set(labels)) > 1,
        )

    @cached_property
    def _places(self) -> Array:
        """Rising numbers, which count distinct frames and leap between recordings and folds."""
        recordings = column(self.examples, "recording")
        is_new = (np.diff(recordings) != 0) | (self.folds[1:] != self.folds[:-1])
        places: Array = np.append(0, is_new.cumsum()) * 2**32 + column(self.examples, "ordinal")
        return places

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
    truth = np.array([names.index(site.label) for site in sites])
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
            label=classes.worst(site.label for site in own),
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

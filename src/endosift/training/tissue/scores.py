"""Scoring held-out tissue predictions by frame, recording and patient."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from endosift._types import Array, Mask
from endosift.pipeline.voting import Voting, majority
from endosift.training.dataset import LabelledFrame, column
from endosift.training.metrics import Outcomes, score

WINDOWS = (1, 3, 5, 7, 9, 15, 25)


@dataclass(frozen=True)
class HeldOut:
    """Each test frame of each fold, with what that fold's model made of it before voting.

    A frame is `kept` if triage and pruning keep it.
    """

    classes: Sequence[str]
    examples: Sequence[LabelledFrame]
    folds: Array
    probabilities: Array
    novel: Mask
    least_confidence: Array
    pruned: Mask
    kept: Mask

    def voted(self, voting: Voting, voters: Mask | None = None) -> Outcomes:
        """The outcomes after voting within each recording, among `voters` or all frames."""
        predicted, means = self.probabilities.argmax(axis=1), self.probabilities.copy()
        ordinals = column(self.examples, "ordinal")
        for members in self._groups("recording", voters=voters):
            places = ordinals[members]
            starts, ends = np.searchsorted(
                places, [places - voting.before, places + voting.after + 1]
            )
            for member, start, end in zip(members, starts, ends, strict=True):
                if end - start > 1:
                    predicted[member], means[member] = majority(
                        self.probabilities[members[start:end]]
                    )
        truth = np.array([self.classes.index(example.label) for example in self.examples])
        return Outcomes(truth, predicted, means, column(self.examples, "patient"))

    def uncertain(self, voted: Outcomes) -> Mask:
        return self.novel | (voted.confidence < self.least_confidence)

    def pooled(self, frames: Outcomes, unit: str) -> Outcomes:
        """One verdict for each class of each source or patient: that of most of its frames."""
        groups = self._groups(unit, "label")
        firsts = np.array([members[0] for members in groups])
        verdicts = [majority(frames.probabilities[own], frames.predicted[own]) for own in groups]
        predicted, means = map(np.array, zip(*verdicts, strict=True))
        return Outcomes(frames.truth[firsts], predicted, means, frames.patients[firsts])

    def _groups(self, *keys: str, voters: Mask | None = None) -> list[Array]:
        groups = defaultdict(list)
        for n, (fold, example) in enumerate(zip(self.folds, self.examples, strict=True)):
            if voters is None or voters[n]:
                groups[fold, *(getattr(example, key) for key in keys)].append(n)
        return [np.array(members) for members in groups.values()]


def score_tissue(
    held_out: HeldOut, frames: Outcomes, voting: Voting, positive: str | None
) -> dict[str, Any]:
    """Figures over `frames`, the outcomes after `voting`, with other levels and subsets nested."""
    classes = held_out.classes

    def subset(outcomes: Outcomes, keep: Mask) -> dict[str, Any]:
        figures = score(outcomes[keep], classes, positive) if keep.any() else {"n": 0}
        return figures | {"share": round(float(keep.mean()), 4)}

    return score(frames, classes, positive) | {
        "classes": list(classes),
        "positive": positive,
        "window": voting.window,
        "recordings": score(held_out.pooled(frames, "recording"), classes, positive),
        "patients": score(held_out.pooled(frames, "patient"), classes, positive),
        "kept": subset(held_out.voted(voting, held_out.kept), held_out.kept),
        "certain": subset(frames, ~held_out.uncertain(frames)),
        "novel_share": round(float(held_out.novel.mean()), 4),
        "pruned_share": {
            name: _mean(held_out.pruned[frames.truth == n]) for n, name in enumerate(classes)
        },
        "accuracy_by_window": {
            str(n): _accuracy(held_out.voted(Voting(n, voting.centred))) for n in WINDOWS
        },
        "by_patient": {
            str(name): {"n": len(own), "accuracy": _accuracy(own)}
            for name in np.unique(frames.patients)
            for own in [frames[frames.patients == name]]
        },
    }


def _accuracy(outcomes: Outcomes) -> float | None:
    return _mean(outcomes.truth == outcomes.predicted)


def _mean(values: Array) -> float | None:
    return round(float(values.mean()), 4) if values.size else None

"""Scoring held-out triage predictions, and annotators against each other."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from endosift._types import Array
from endosift.models.triage import STAGES, cascade
from endosift.pipeline.results import QUALITIES
from endosift.training.dataset import LabelledFrame, column
from endosift.training.metrics import Outcomes, by_patient, kappa, score


def triage_outcomes(examples: Sequence[LabelledFrame], scores: Array) -> Outcomes:
    """From each frame's noise and motion score."""
    noise, motion = scores.T
    probabilities = np.column_stack([(1 - noise) * (1 - motion), noise, (1 - noise) * motion])
    predicted = np.array([QUALITIES.index(cascade(*pair)) for pair in scores])
    truth = np.array([QUALITIES.index(example.label) for example in examples])
    return Outcomes(truth, predicted, probabilities, column(examples, "patient"))


def score_triage(examples: Sequence[LabelledFrame], scores: Array) -> dict[str, Any]:
    """The cascade's figures, each stage's alone, and those of always answering informative."""
    outcomes = triage_outcomes(examples, scores)
    always = score(triage_outcomes(examples, np.zeros_like(scores)), QUALITIES, "informative")
    return score(outcomes, QUALITIES, "informative") | {
        "classes": list(QUALITIES),
        "positive": "informative",
        "kept_or_rejected": _two_way(
            outcomes, outcomes.predicted > 0, 1 - outcomes.probabilities[:, 0], "rejected"
        ),
        "stages": {stage: score_stage(examples, scores, stage) for stage in STAGES},
        "by_patient": by_patient(outcomes, QUALITIES),
        "always_informative": {
            name: always[name] for name in ("accuracy", "balanced_accuracy", "f1")
        },
    }


def score_stage(
    examples: Sequence[LabelledFrame], scores: Array, stage: str
) -> dict[str, Any] | None:
    """One stage alone, on informative frames and its own kind; None if there are none of those."""
    outcomes, own = triage_outcomes(examples, scores), scores[:, STAGES.index(stage)]
    is_stage = outcomes.truth == QUALITIES.index(stage)
    used = is_stage | (outcomes.truth == 0)
    return _two_way(outcomes[used], own[used] >= 0.5, own[used], stage) if is_stage.any() else None


def agreement(examples: Sequence[LabelledFrame]) -> list[dict[str, Any]]:
    """Cohen's kappa for each pair of annotators, on the frames that both labelled."""
    pairs = defaultdict(list)
    for example in examples:
        for (first, first_label), (second, second_label) in combinations(sorted(example.votes), 2):
            pairs[first, second].append((first_label, second_label))
    return [
        {"annotators": list(names), "n": len(labels), "kappa": kappa(*np.array(labels).T)}
        for names, labels in pairs.items()
    ]


def _two_way(outcomes: Outcomes, rejected: Array, scores: Array, other: str) -> dict[str, Any]:
    truth, probabilities = (outcomes.truth > 0).astype(int), np.column_stack([1 - scores, scores])
    two_way = Outcomes(truth, rejected.astype(int), probabilities, outcomes.patients)
    return score(two_way, ("informative", other), "informative")

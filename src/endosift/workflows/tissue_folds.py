"""Running a tissue method, a model or a table of scores over the folds of an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from endosift._types import Array, Mask
from endosift.errors import InputError
from endosift.io.scores import ScoreTable
from endosift.models.tissue import TissueModel
from endosift.models.tissue_encoders import Encoder
from endosift.pipeline.voting import Voting
from endosift.training.dataset import column
from endosift.training.metrics import Outcomes
from endosift.training.tissue.fit import fit_frames, fit_tissue
from endosift.training.tissue.frames import TissueFrames
from endosift.training.tissue.scores import Classes, HeldOut, Site, site_verdicts
from endosift.workflows.evaluation import changed_settings
from endosift.workflows.evaluation_plan import EvaluationPlan

_LEAP = 2**20


class Tested(NamedTuple):
    """What one method made of the test frames, of which it `answered` some, and of their sites."""

    held_out: HeldOut
    answered: Mask
    sites: list[Site]
    is_ours: bool
    facts: dict[str, Any]


class TissueFolds:
    """The described frames of an evaluation, and the test frames of one fold after another."""

    def __init__(self, plan: EvaluationPlan, frames: TissueFrames, classes: Classes) -> None:
        self.plan, self.frames, self.classes = plan, frames, classes
        self._labelled: Mask = column(frames.examples, "label") != ""
        self._tests = plan.test_frames(frames.examples)
        self._order = np.concatenate([np.flatnonzero(test) for test in self._tests.values()])
        self._folds = np.repeat(list(self._tests), [test.sum() for test in self._tests.values()])
        self.examples = [frames.examples[n] for n in self._order]
        self._places = self._voting_places()
        labels, covers_site = (column(self.examples, name) for name in ("label", "covers_site"))
        is_disease = (labels != classes.background) & (classes.background is not None)
        #: The frames with a label of their own. A site's disease is only somewhere in it.
        self.has_truth: Mask = (labels != "") & ~(covers_site & is_disease)
        self.n_without_truth = int((covers_site & is_disease).sum())
        #: What the headline and the learning curve are about.
        self.level = "recordings" if self.n_without_truth else "frames"

    def test(self, name: str, encoders: Sequence[Encoder], given: TissueModel | None) -> Tested:
        """Train on all but each fold with that fold's encoder, or take the `given` model."""
        models: dict[str, TissueModel] = {}
        for (fold, test), encoder in zip(self._tests.items(), encoders, strict=True):
            self.plan.dataset.progress(f"Testing {name}", len(models), len(encoders))
            models[fold] = given or fit_tissue(encoder, self.frames, self._labelled & ~test)
            if missing := set(self.classes.names) - set(models[fold].classes):
                raise InputError(f"fold {fold} has no lit frame of '{min(missing)}' to train on.")
        held_out = self._held_out(models)
        facts = self._facts(name, encoders, given)
        return Tested(held_out, np.ones(len(self.examples), bool), held_out.sites(), True, facts)

    def of_table(self, name: str, table: ScoreTable) -> Tested:
        """A table's answers stand as they are, with no vote."""
        recordings, nothing = self.plan.dataset.recordings, np.full(len(self.classes.names), np.nan)
        scores = [table.at(recordings[e.recording].path, e.frame) for e in self.examples]
        answered, never = np.array([bool(s) for s in scores]), np.zeros(len(scores), bool)
        held_out = HeldOut(
            *(self.classes, self.examples, self._folds, self._places),
            probabilities=np.array([s.probabilities if s else nothing for s in scores]),
            choices=np.array([s.predicted if s else 0 for s in scores]),
            novel=never,
            least_confidence=np.zeros(len(scores)),
            pruned=never,
            kept=self.frames.kept[self._order] & answered,
            voting=Voting(1, False),
            rules=dict.fromkeys(self._tests),
        )
        # One answer for each whole site is a verdict already.
        answers = {(e.site, s.row.origin) for e, s in zip(self.examples, scores, strict=True) if s}
        if len(answers) > len({site for site, _ in answers}):
            held_out = held_out.with_learned_rules(self.has_truth)
        facts = {"method": name, "title": name, "description": f"the scores in {table.name}"}
        return Tested(held_out, answered, held_out.sites(), False, facts)

    def learning_curve(
        self, encoders: Sequence[Encoder], whole: Tested, scored: Mask
    ) -> list[dict[str, Any]]:
        """Refit on the features that are there; for frames, only the classifier."""

        def outcomes(held_out: HeldOut) -> Outcomes:
            if self.level == "frames":
                return held_out.voted()[scored]
            verdicts = site_verdicts(held_out.sites(), self.classes)
            return verdicts.outcomes[verdicts.given]

        def with_fewer(trains: Mapping[str, Mask]) -> Outcomes:
            pairs = list(zip(trains.items(), encoders, strict=True))
            if self.level == "frames":
                parts = [self._classify(encoder, own, fold) for (fold, own), encoder in pairs]
                odds = np.concatenate(parts)
                return outcomes(replace(whole.held_out, probabilities=odds, choices=odds.argmax(1)))
            models = {fold: fit_tissue(encoder, self.frames, own) for (fold, own), encoder in pairs}
            return outcomes(replace(self._held_out(models), kept=whole.held_out.kept))

        return self.plan.learning_curve(self.frames.examples, with_fewer, outcomes(whole.held_out))

    def _classify(self, encoder: Encoder, train: Mask, fold: str) -> Array:
        features = self.frames.features[encoder][self._tests[fold]]
        return fit_frames(encoder, self.frames, train).probabilities(features)

    def _voting_places(self) -> Array:
        """Numbers that count distinct frames, and leap where no vote may reach across."""
        recordings, ordinals = (column(self.examples, name) for name in ("recording", "ordinal"))
        are_stills = np.array(
            [e.read_options.settings.stills for e in self.plan.dataset.recordings]
        )
        follows = (
            (np.diff(recordings) == 0) & (np.diff(ordinals) == 1) & ~are_stills[recordings[1:]]
        )
        places: Array = np.append(0, np.where(follows, 1, _LEAP).cumsum())
        return places

    def _held_out(self, models: Mapping[str, TissueModel]) -> HeldOut:
        parts = [self._predict(models[fold], test) for fold, test in self._tests.items()]
        probabilities, novel, least, pruned = map(np.concatenate, zip(*parts, strict=True))
        window = next(iter(models.values())).recipe.window
        votings = (
            each.read_options.settings.voting(window) for each in self.plan.dataset.recordings
        )
        return HeldOut(
            *(self.classes, self.examples, self._folds, self._places, probabilities),
            *(probabilities.argmax(axis=1), novel, least, pruned),
            kept=self.frames.kept[self._order] & ~pruned,
            voting=max(votings),
            rules={fold: model.site_rule for fold, model in models.items()},
        )

    def _predict(self, model: TissueModel, test: Mask) -> tuple[Array, ...]:
        features = self.frames.features[model.encoder][test]
        return (
            model.classifier.probabilities(features),
            model.novelty.is_novel(features) | self.frames.guessed[model.encoder][test],
            np.full(len(features), model.least_confidence),
            self.frames.entropies[test] < (model.least_entropy or 0),
        )

    def _facts(
        self, name: str, encoders: Sequence[Encoder], given: TissueModel | None
    ) -> dict[str, Any]:
        recipe = encoders[0].recipe
        classifier = recipe.classifier or encoders[0].classifier
        parts = [f"method {recipe.method}", f"classifier {classifier}", *changed_settings(recipe)]
        seconds = float(np.median([self.frames.seconds[encoder] for encoder in encoders]))
        return {
            "method": name,
            "classifier": classifier,
            "title": self.plan.settings.model_name if given else name,
            "purpose": recipe.purpose,
            **({"model": given.card()} if given else {}),
            "description": ", ".join(parts),
            "seconds_per_frame": round(seconds, 6),
        }

"""Print how well training on one diagnosis for each site finds disease, in frames and in sites.

    python benchmarks/site_checks.py [--draws N]

Sites are drawn from the stills of the `oesophagus` and `histology` folders of $ENDOSIFT_DATA. In
one draw no still is used twice, and a site holds stills of one fold only, so each fold's model is
tested on other patients. The last lines are of simulated films.
"""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np
from inputs import FOLDER

import endosift
from endosift.io.labels import read_labels
from endosift.models.verdicts import SiteFrames, site_verdict
from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.settings import Simulation
from endosift.training.dataset import Dataset, column
from endosift.training.metrics import Outcomes, paired_difference, score
from endosift.training.tissue.fit import fit_tissue
from endosift.training.tissue.frames import encode_frames, fit_encoders

HEALTHY = "healthy"
DISEASED_SHARE = 0.3
# Each way to train: whether frames keep their own labels, and the background.
WAYS = {
    "frame labels": (True, HEALTHY),
    "site labels": (False, HEALTHY),
    "site labels, no background": (False, None),
}


@dataclass(frozen=True)
class Design:
    """How sites are drawn. With `apart`, no healthy patient is in both kinds of site."""

    name: str
    folder: str
    healthy: Sequence[str]
    diseases: Sequence[str]
    size: int | None
    apart: bool = False


DESIGNS = [
    Design("oesophagus", "oesophagus", ["squamous"], ["dysplasia"], 20),
    Design("oesophagus, patients apart", "oesophagus", ["squamous"], ["dysplasia"], 20, True),
    Design("oesophagus, one tissue", "oesophagus", ["squamous"], ["dysplasia"], None),
    Design("histology", "histology", ["stroma", "mucosa", "lympho"], ["tumor", "debris"], 10),
]


class Stills:
    """One set's features, with each still's truth under a design."""

    def __init__(self, design):
        rows = read_labels(Path(os.environ["ENDOSIFT_DATA"], design.folder, "labels.csv"))
        dataset = Dataset.of(r for r in rows if r.label in (*design.healthy, *design.diseases))
        ((self.encoder,),) = fit_encoders(dataset, [endosift.TissueRecipe()], [dataset.patients])
        self.frames = encode_frames(dataset, [self.encoder])
        labels, self.folds, self.patients = (
            column(self.frames.examples, name) for name in ("label", "fold", "patient")
        )
        self.truth = np.where(np.isin(labels, design.healthy), HEALTHY, labels)
        self.classes = sorted(set(self.truth.tolist()))
        # An oesophagus site mixes patients, so whole folds are held out and resampled together.
        mixes = design.folder == "oesophagus" and design.size is not None
        self.groups = self.folds if mixes else self.patients

    def fit(self, sites, fold, own_labels, background):
        examples, train = list(self.frames.examples), np.zeros(len(self.truth), bool)
        for number, (diagnosis, members) in enumerate(sites):
            train[members] = self.folds[members] != fold
            for n in members:
                label = self.truth[n] if own_labels else diagnosis
                examples[n] = examples[n]._replace(
                    label=label, patient=self.groups[n], site=number, covers_site=not own_labels
                )
        encoder = replace(self.encoder, recipe=endosift.TissueRecipe(background=background))
        augmented = {encoder: self.frames.augmented[self.encoder]}
        model = fit_tissue(
            encoder, replace(self.frames, examples=examples, augmented=augmented), train
        )
        # With no background this is the rule that a site had before: the class of most frames.
        return model if background else replace(model, site_rule=None)


def draw_sites(stills, design, rng):
    """Pairs of a diagnosis and the positions of its stills."""
    groups = np.unique(stills.groups)
    if design.size is None:
        members = (np.flatnonzero(stills.groups == group) for group in groups)
        return [(stills.truth[own[0]], own) for own in members]
    sites, wholly_healthy = [], rng.permutation(groups)[: len(groups) // 2]
    for group in groups:
        kinds = list(rng.permutation(stills.classes))
        if design.apart:
            kinds = [HEALTHY] if group in wholly_healthy else design.diseases
        sites += sites_of_group(stills, stills.groups == group, kinds, design.size, rng)
    return sites


def sites_of_group(stills, group, kinds, size, rng):
    """Sites of each kind in turn, until healthy stills run out. A focus is of one patient."""

    def pool(chosen):
        return list(rng.permutation(np.flatnonzero(chosen)))

    healthy, patients = pool(group & (stills.truth == HEALTHY)), np.unique(stills.patients[group])
    foci = {
        kind: [pool((stills.patients == name) & (stills.truth == kind)) for name in patients]
        for kind in set(kinds) - {HEALTHY}
    }
    for kind in cycle(kinds):
        n_diseased = 0 if kind == HEALTHY else round(DISEASED_SHARE * size)
        if len(healthy) < size - n_diseased:
            return
        if len(focus := max(foci.get(kind, [[]]), key=len)) >= n_diseased:
            members = [healthy.pop() for _ in range(size - n_diseased)]
            yield kind, np.array(members + [focus.pop() for _ in range(n_diseased)])


def held_out(stills, draws, way):
    """The outcomes of all stills and of the sites, each by the model of the other folds."""
    frames, sites = [], []
    for drawn in draws:
        for fold in np.unique(stills.folds):
            model = stills.fit(drawn, fold, *way)
            odds = model.classifier.probabilities(stills.frames.features[stills.encoder])
            tested = np.flatnonzero(stills.folds == fold)
            frames += zip(
                stills.truth[tested], odds[tested].argmax(1), stills.patients[tested], strict=True
            )
            for diagnosis, members in drawn:
                kept = members[stills.frames.kept[members]]
                if len(kept) and stills.folds[kept[0]] == fold:
                    sites.append((diagnosis, verdict(model, odds[kept]), stills.groups[kept[0]]))
    return outcomes(frames, stills.classes), outcomes(sites, stills.classes)


def verdict(model, odds):
    none = np.zeros(len(odds), bool)
    frames = SiteFrames(odds, odds, odds.argmax(axis=1), none, none, np.ones(len(odds)))
    return model.classes.index(site_verdict(frames, model.classes, model.site_rule).tissue)


def outcomes(rows, classes):
    truth, predicted, patients = map(np.array, zip(*rows, strict=True))
    odds = np.eye(len(classes))[predicted]
    return Outcomes(np.searchsorted(classes, truth), predicted, odds, patients)


def in_percent(value, interval):
    return f"{100 * value:.1f} ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})"


def balanced(figures):
    return in_percent(figures["balanced_accuracy"], figures["intervals"]["balanced_accuracy"])


def real_sites(design, n_draws):
    stills, rng = Stills(design), np.random.default_rng(0)
    draws = [draw_sites(stills, design, rng) for _ in range(n_draws if design.size else 1)]
    print(f"{design.name}: {np.mean([len(sites) for sites in draws]):.0f} sites a draw")
    found = {name: held_out(stills, draws, way) for name, way in WAYS.items()}
    for name, (frames, sites) in found.items():
        loss = paired_difference(frames, found["frame labels"][0])
        by_frame, by_site = (balanced(score(o, stills.classes, None)) for o in (frames, sites))
        difference = in_percent(loss["balanced_accuracy"], loss["interval"] or (0, 0))
        print(
            f"  {name:27} frames {by_frame}, difference {difference}; sites {by_site}", flush=True
        )


def simulated_films():
    folder = FOLDER / "foci"
    if not folder.exists():
        simulate_cohort(
            folder, Simulation(n_patients=60, n_frames=80, size=256, focus=0.1, seed=15)
        )
    print("simulated films with a focus on a tenth of the area swept: 60 sites")
    for background in ("epithelium", None):
        result = endosift.evaluate(
            folder / "diagnoses.csv", background=background, learning_curve=False
        )
        name = "site labels" if background else "site labels, no background"
        print(f"  {name:27} sites {balanced(result.metrics['default']['recordings'])}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10, help="how often sites are drawn afresh")
    n_draws = parser.parse_args().draws
    for design in DESIGNS:
        real_sites(design, n_draws)
    simulated_films()


if __name__ == "__main__":
    main()

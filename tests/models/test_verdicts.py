"""A site's verdict from its frames."""

from types import SimpleNamespace

import numpy as np
import pytest

from endosift.models.verdicts import SiteFrames, SiteRule, site_verdict
from endosift.pipeline.results import FrameResult
from endosift.pipeline.tally import Tally

CLASSES = ("healthy", "polyp", "tumour")
FOCAL = SiteRule(background=0, top_share=0.1, least_confidence=0.7)
UNIFORM = SiteRule(slope=4, least_confidence=0.7)


def site(*counts, weights=None, novel=False):
    tissue = np.repeat(np.arange(3), counts)
    odds, marks = np.eye(3)[tissue] * 0.94 + 0.02, np.full(len(tissue), novel)
    return SiteFrames(
        odds, odds, tissue, marks, marks, np.ones(len(tissue)) if weights is None else weights
    )


def test_the_evidence_is_the_mean_log_odds_of_the_most_suspicious_part():
    rng = np.random.default_rng(0)
    odds, copies = rng.uniform(0.01, 0.99, 40), rng.multinomial(160, np.full(40, 1 / 40)) + 1
    expected = np.sort(np.repeat(np.log(odds / (1 - odds)), copies))[-20:].mean()
    found = FOCAL.evidence(np.column_stack([1 - odds, odds]), copies.astype(float))
    assert found[1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("counts", "focal", "majority"),
    [
        ((70, 0, 30), "tumour", "healthy"),
        ((88, 12, 0), "polyp", "healthy"),
        ((98, 1, 1), "healthy", "healthy"),
        ((0, 0, 5), "tumour", "tumour"),
    ],
)
def test_a_focus_names_a_site_only_against_a_background(counts, focal, majority):
    verdict = site_verdict(site(*counts), CLASSES, FOCAL)
    assert (verdict.tissue, verdict.uncertain) == (focal, False)
    assert list(verdict.shares.values()) == pytest.approx(np.divide(counts, sum(counts)))
    assert {site_verdict(site(*counts), CLASSES, rule).tissue for rule in (None, UNIFORM)} == {
        majority
    }


def test_each_cause_of_doubt_is_named():
    def reason(frames, rule):
        return site_verdict(frames, CLASSES, rule).uncertain_reason

    assert reason(site(95, 0, 5), FOCAL) == reason(site(5, 4, 0), UNIFORM) == "low probability"
    assert reason(site(9, 0, 0, novel=True), FOCAL) == "unlike the training frames"
    assert reason(site(9, 0, 0), SiteRule(slope=50)) == "unreliable model"


def tallied(rule, frames):
    """Frames are a tissue, a place in fields, and whether a person gave the tissue."""
    tally = Tally(SimpleNamespace(classes=CLASSES, site_rule=rule))
    for number, (tissue, x, labelled) in enumerate(frames):
        odds = {name: 0.96 if name == tissue else 0.02 for name in CLASSES}
        named = {"tissue": tissue, "probabilities": odds, "confidence": None if labelled else 0.96}
        tally.add(FrameResult(number, mosaic=1, x=100 * x, y=0, **named))
    return tally.verdict(SimpleNamespace(diameter=100))


def test_a_resting_probe_counts_once_except_to_a_model_with_no_rule():
    frames = [("polyp", 0, False)] * 50 + [("healthy", 2 * n, False) for n in (1, 2, 3)]
    weighed, counted = tallied(UNIFORM, frames), tallied(None, frames)
    assert (weighed.tissue, weighed.share) == ("healthy", 0.75)
    assert (counted.tissue, counted.share) == ("polyp", round(50 / 53, 4))
    assert counted.confidence == pytest.approx((50 * 0.96 + 3 * 0.02) / 53, abs=1e-4)


@pytest.mark.parametrize("disease", ["tumour", "unknown to the model"])
def test_a_disease_that_a_person_labelled_names_the_site(disease):
    frames = [("healthy", 2 * n, False) for n in range(99)] + [(disease, -2, True)]
    verdict = tallied(FOCAL, frames)
    assert (verdict.tissue, verdict.share, verdict.uncertain) == (disease, 0.01, False)
    assert tallied(UNIFORM, frames).tissue == "healthy"

"""The measurements behind docs/evaluation.md.

    python benchmarks/evaluation_checks.py [intervals] [signatures]

`intervals` is simulated. `signatures` needs ENDOSIFT_DATA.
"""

import sys

import numpy as np

from endosift.training.metrics import Outcomes, balanced_accuracy, paired_difference

N_COHORTS = 400
# How each kind of cohort draws the share of a patient's frames that is right, and its mean.
PATIENTS = {
    "Alike, about 80% right": (lambda rng, n: rng.beta(8, 2, n), 0.8),
    "Unlike, about 80% right": (lambda rng, n: rng.beta(1.6, 0.4, n), 0.8),
    "One in ten fails outright": (lambda rng, n: np.where(rng.random(n) < 0.1, 0.1, 0.99), 0.901),
    "Wholly right or wrong, 85% right": (lambda rng, n: 1.0 * (rng.random(n) < 0.85), 0.85),
}


def heading(*names):
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def simulated_outcomes(rng, shares, sizes):
    patients = np.repeat(np.arange(len(sizes)), sizes)
    truth = (patients % 3 == 0).astype(int)
    predicted = np.where(rng.random(len(truth)) < shares[patients], truth, 1 - truth)
    return Outcomes(truth, predicted, np.eye(2)[predicted], patients)


def coverage(draw, truth, n_patients):
    """How often the intervals of a figure and of a difference hold the truth; the mean width."""
    rng, found = np.random.default_rng(0), []
    for _ in range(N_COHORTS):
        sizes = 1 + rng.lognormal(3.5, 0.7, n_patients).astype(int)
        ours, theirs = (simulated_outcomes(rng, draw(rng, n_patients), sizes) for _ in range(2))
        low, high = balanced_accuracy(ours).interval()
        least, most = paired_difference(ours, theirs)["interval"]
        found.append((low <= truth <= high, least <= 0 <= most, high - low))
    return "{:.0%}, {:.0%}, {:.0%} wide".format(*np.mean(found, axis=0))


def intervals():
    sizes = (6, 18, 60)
    heading("Patients", *map(str, sizes))
    for name, (draw, truth) in PATIENTS.items():
        print("| " + " | ".join([name, *(coverage(draw, truth, n) for n in sizes)]) + " |")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (intervals,)}
    for name in sys.argv[1:] or checks:
        checks[name]()

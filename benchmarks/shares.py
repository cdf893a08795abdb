"""The interval of a share of frames, as `endosift evaluate` gives it."""

import numpy as np
from scipy.stats import binomtest

from endosift.training.metrics import Outcomes, score


def percent_interval(marks, patients) -> str:
    """Over patients. One patient gets Wilson's, which takes the frames to be independent."""
    marks = np.asarray(marks, int)
    outcomes = Outcomes(np.ones_like(marks), marks, np.eye(2)[marks], np.asarray(patients))
    bounds = score(outcomes, ("no", "yes"), "yes")["intervals"]["accuracy"]
    low, high = bounds or binomtest(int(marks.sum()), len(marks)).proportion_ci(method="wilson")
    return f"({100 * low:.1f} to {100 * high:.1f})"

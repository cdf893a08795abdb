"""The figures of an evaluation, as SVG."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator, PercentFormatter

from endosift._types import Array
from endosift.report.palette import CLASS_COLOURS
from endosift.training.metrics import Outcomes

_Arguments = ParamSpec("_Arguments")

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=CLASS_COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "endosift",
    "text.parse_math": False,  # Class names are users' text.
}
_GUIDE: dict[str, Any] = {"color": "#9AA3B0", "linewidth": 0.8, "linestyle": "--"}


def _as_svg(
    draw: Callable[Concatenate[Axes, _Arguments], None],
) -> Callable[_Arguments, Callable[[], bytes]]:
    """Put off the drawing, which a notebook's summary never needs."""

    @wraps(draw)
    def plot(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Callable[[], bytes]:
        return partial(_svg, lambda axes: draw(axes, *args, **kwargs))

    return plot


def _svg(draw: Callable[[Axes], None]) -> bytes:
    with rc_context(_STYLE):
        figure = Figure((4.6, 3.5), layout="constrained")
        draw(figure.subplots())
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _label(axes: Axes, x: str, y: str, shares: str = "xy") -> None:
    axes.set(xlabel=x, ylabel=y)
    for name in shares:
        getattr(axes, f"{name}axis").set_major_formatter(PercentFormatter(1))
    if "y" in shares and axes.get_ylim()[1] > 1:
        # Matplotlib pads a flat line at 100% up to 105%.
        axes.set_ylim(top=1 + 0.02 * (1 - axes.get_ylim()[0]))
    if axes.get_legend_handles_labels()[0]:
        axes.legend()


@_as_svg
def roc(axes: Axes, curves: Mapping[str, tuple[Outcomes, int]]) -> None:
    """One curve for each name, of that class against the rest."""
    from sklearn.metrics import roc_curve

    axes.plot([0, 1], [0, 1], **_GUIDE)
    for name, (outcomes, label) in curves.items():
        if 0 < np.mean(outcomes.truth == label) < 1:
            axes.plot(
                *roc_curve(outcomes.truth == label, outcomes.probabilities[:, label])[:2],
                label=name,
            )
    _label(axes, "1 - specificity", "Sensitivity")


@_as_svg
def confusion(axes: Axes, counts: Sequence[Sequence[int]], classes: Sequence[str]) -> None:
    table = np.array(counts)
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    edges = np.arange(len(classes) + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(table):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour)
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len(classes) > 3 else {}
    axes.set_xticks(range(len(classes)), classes, **slant)
    axes.set_yticks(range(len(classes)), classes)
    axes.invert_yaxis()
    _label(axes, "Predicted", "Labelled", shares="")


@_as_svg
def calibration(axes: Axes, outcomes: Mapping[str, Outcomes]) -> None:
    """Accuracy against confidence, in up to eight bins of equal size."""
    axes.plot([0, 1], [0, 1], **_GUIDE)
    for name, own in outcomes.items():
        bins = np.array_split(np.argsort(own.confidence), min(8, 1 + len(own) // 20))
        right = own.truth == own.predicted
        means = [(own.confidence[members].mean(), right[members].mean()) for members in bins]
        axes.plot(*zip(*means, strict=True), "o-", markersize=4, label=name)
    _label(axes, "Confidence", "Accuracy")


@_as_svg
def abstention(axes: Axes, outcomes: Mapping[str, Outcomes], marks: Mapping[str, Any]) -> None:
    """Accuracy of the most confident frames, with a dot for the frames that are not uncertain."""
    for name, own in outcomes.items():
        right = (own.truth == own.predicted)[np.argsort(-own.confidence, kind="stable")]
        counts = np.unique(np.linspace(max(1, len(own) // 10), len(own), 90).astype(int))
        (line,) = axes.plot(counts / len(own), right.cumsum()[counts - 1] / counts, label=name)
        if marks[name]["n"]:
            axes.plot(marks[name]["share"], marks[name]["accuracy"], "o", color=line.get_color())
    _label(axes, "Share of frames kept", "Accuracy")


@_as_svg
def voting(axes: Axes, accuracies: Mapping[str, Mapping[str, float]]) -> None:
    for name, by_window in accuracies.items():
        axes.plot(
            list(map(int, by_window)), list(by_window.values()), "o-", markersize=4, label=name
        )
    _label(axes, "Voting window, distinct frames", "Accuracy", shares="y")


@_as_svg
def entropies(axes: Axes, by_class: Mapping[str, Array]) -> None:
    every = np.concatenate(list(by_class.values()))
    edges = np.histogram_bin_edges(every, 24).tolist()
    for name, values in by_class.items():
        axes.hist(values, edges, histtype="step", linewidth=1.4, label=name)
    axes.axvline(np.percentile(every, 10), label="10th percentile", **_GUIDE)
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    _label(axes, "Entropy, bits", "Frames", shares="")

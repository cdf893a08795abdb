"""The figures of an evaluation, as SVG.

All are equally wide, with their axes in one place and any legend below, so that they can be
compared side by side whatever the names in them.
"""

import io
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import numpy as np

from endosift._types import Array
from endosift.report.palette import CLASS_COLOURS
from endosift.training.metrics import Outcomes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Arguments = ParamSpec("_Arguments")

_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "endosift",
    "text.parse_math": False,  # Class names are users' text.
}
_GUIDE: dict[str, Any] = {"color": "#9AA3B0", "linewidth": 0.8, "linestyle": "--"}
_DOTS: dict[str, Any] = {"marker": "o", "markersize": 4}
# In inches.
_WIDTH, _AXES_HEIGHT, _TOP, _BOTTOM, _LEFT, _RIGHT, _LINE = 4.4, 2.7, 0.1, 0.55, 0.7, 0.2, 0.19
_LETTER = 0.07


def _as_svg(
    draw: Callable[Concatenate["Axes", _Arguments], None],
) -> Callable[_Arguments, Callable[[], bytes]]:
    """Put off the drawing, which a notebook's summary never needs."""

    @wraps(draw)
    def plot(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Callable[[], bytes]:
        return partial(_svg, lambda axes: draw(axes, *args, **kwargs))

    return plot


def _svg(draw: Callable[["Axes"], None]) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure((_WIDTH, 1))
        axes = figure.add_axes((_LEFT / _WIDTH, 0, 1 - (_LEFT + _RIGHT) / _WIDTH, 1))
        styles = np.repeat(["-", "--", ":"], len(CLASS_COLOURS))
        axes.set_prop_cycle(color=CLASS_COLOURS * 3, linestyle=styles.tolist())
        draw(axes)
        # Asking Matplotlib for the names would lose those that begin with an underscore.
        lines = [line for line in axes.lines if line.get_gid() == "named"]
        names = [_wrapped(str(line.get_label()), 54, 2) for line in lines]
        below = _LINE * sum(name.count("\n") + 1 for name in names) + 0.1 * bool(names)
        height = _TOP + _AXES_HEIGHT + _BOTTOM + below
        figure.set_figheight(height)
        left, _, width, _ = axes.get_position().bounds
        axes.set_position((left, (below + _BOTTOM) / height, width, _AXES_HEIGHT / height))
        if names:
            figure.legend(
                lines, names, loc="upper left", bbox_to_anchor=(0.02, (below + 0.08) / height)
            )
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _named(name: str) -> dict[str, Any]:
    return {"label": name, "gid": "named"}


def _wrapped(name: str, width: int, n_lines: int) -> str:
    """A name in so many lines. What is left out is its middle, since names differ at their ends."""
    lines = textwrap.wrap(name, width) or [""]
    if len(lines) > n_lines:
        lines[n_lines - 1 :] = ["\N{HORIZONTAL ELLIPSIS}" + name[1 - width :]]
    return "\n".join(lines)


def _label(axes: "Axes", x: str, y: str, shares: str = "xy") -> None:
    from matplotlib.ticker import PercentFormatter

    axes.set(xlabel=x, ylabel=y)
    for name in shares:
        getattr(axes, f"{name}axis").set_major_formatter(PercentFormatter(1))
    if "y" in shares and axes.get_ylim()[1] > 1:
        # Matplotlib pads a flat line at 100% up to 105%.
        axes.set_ylim(top=1 + 0.02 * (1 - axes.get_ylim()[0]))


@_as_svg
def roc(axes: "Axes", curves: Mapping[str, tuple[Outcomes, int]]) -> None:
    """One curve for each name, of that class against the rest."""
    axes.plot([0, 1], [0, 1], **_GUIDE)
    for name, (outcomes, label) in curves.items():
        actual = outcomes.truth == label
        if 0 < actual.mean() < 1:
            levels, rank = np.unique(-outcomes.probabilities[:, label], return_inverse=True)
            sides = (np.bincount(rank + 1, side, len(levels) + 1) for side in (~actual, actual))
            axes.plot(*(side.cumsum() / side.sum() for side in sides), **_named(name))
    _label(axes, "1 - specificity", "Sensitivity")


@_as_svg
def confusion(axes: "Axes", counts: Sequence[Sequence[int]], classes: Sequence[str]) -> None:
    """Counts, shaded by their share of each row. Columns are numbered if names would not fit."""
    table, n = np.array(counts), len(classes)
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    edges = np.arange(n + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(table):
        colour = "white" if shares[row, column] > 0.55 else "black"
        size = min(9, 56 / n)
        axes.text(column, row, str(count), ha="center", va="center", color=colour, size=size)
    longest = min(max(map(len, classes)) + 3, 21)
    left = 0.4 + _LETTER * longest
    fits = max(map(len, classes)) * _LETTER < (_WIDTH - left - _RIGHT) / n
    numbers = [str(number + 1) for number in range(n)]
    rows = classes if fits else map("{}. {}".format, numbers, classes)
    axes.set_xticks(range(n), classes if fits else numbers)
    axes.set_yticks(range(n), [_wrapped(name, longest, max(1, min(4, 16 // n))) for name in rows])
    axes.set_position((left / _WIDTH, 0, 1 - (left + _RIGHT) / _WIDTH, 1))
    axes.invert_yaxis()
    axes.set(xlabel="Predicted", ylabel="Labelled")


@_as_svg
def calibration(axes: "Axes", outcomes: Mapping[str, Outcomes]) -> None:
    """Accuracy against confidence, in up to eight bins of equal size."""
    axes.plot([0, 1], [0, 1], **_GUIDE)
    for name, own in outcomes.items():
        bins = np.array_split(np.argsort(own.confidence), min(8, 1 + len(own) // 20))
        right = own.truth == own.predicted
        means = [(own.confidence[members].mean(), right[members].mean()) for members in bins]
        axes.plot(*zip(*means, strict=True), **_DOTS, **_named(name))
    _label(axes, "Confidence", "Accuracy")


@_as_svg
def abstention(axes: "Axes", outcomes: Mapping[str, Outcomes], marks: Mapping[str, Any]) -> None:
    """Accuracy of the most confident frames, with a dot for the frames that are not uncertain."""
    for name, own in outcomes.items():
        right = (own.truth == own.predicted)[np.argsort(-own.confidence, kind="stable")]
        counts = np.unique(np.linspace(max(1, len(own) // 10), len(own), 90).astype(int))
        (line,) = axes.plot(counts / len(own), right.cumsum()[counts - 1] / counts, **_named(name))
        if name in marks and marks[name]["n"]:
            axes.plot(marks[name]["share"], marks[name]["accuracy"], "o", color=line.get_color())
    _label(axes, "Share of frames kept", "Accuracy")


@_as_svg
def learning_curve(
    axes: "Axes", points: Sequence[Mapping[str, Any]], chance: float, unit: str
) -> None:
    """Balanced accuracy against the number of training patients, with its interval as a band."""
    from matplotlib.ticker import MaxNLocator

    sizes = [point["n_patients"] for point in points]
    (line,) = axes.plot(sizes, [point["balanced_accuracy"] for point in points], **_DOTS)
    if all(point["interval"] for point in points):
        low, high = np.transpose([point["interval"] for point in points])
        axes.fill_between(sizes, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.axhline(chance, **_GUIDE, **_named("chance"))
    axes.set(xlim=(0, None), ylim=(None, 1.01))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    _label(axes, f"Training {unit}s", "Balanced accuracy", shares="y")


@_as_svg
def voting(axes: "Axes", accuracies: Mapping[str, Mapping[str, float]]) -> None:
    for name, by_window in accuracies.items():
        axes.plot(list(map(int, by_window)), list(by_window.values()), **_DOTS, **_named(name))
    _label(axes, "Voting window, distinct frames", "Accuracy", shares="y")


@_as_svg
def entropies(axes: "Axes", by_class: Mapping[str, Array]) -> None:
    edges = np.histogram_bin_edges(np.concatenate(list(by_class.values())), 24)
    for name, values in by_class.items():
        counts = np.histogram(values, edges)[0]
        axes.step(edges, [*counts, counts[-1]], where="post", **_named(name))
    _label(axes, "Entropy, bits", "Frames", shares="")

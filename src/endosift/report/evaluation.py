"""What the reports of triage and tissue evaluations share."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from endosift._wording import counted
from endosift.report import plots
from endosift.report.document import (
    Document,
    Estimate,
    Picture,
    Plot,
    Section,
    Table,
    percent,
    with_interval,
)

Metrics = Mapping[str, Any]

_MOST_HEADLINES = 5
_SMALL_GAIN = 0.02


class Mistakes(NamedTuple):
    """Pictures of some of the `n_wrong` frames that the first method got wrong."""

    n_wrong: int
    n_tested: int
    pictures: Sequence[Picture]


def first_of(metrics: Metrics) -> Metrics:
    """The figures of the first method, with which the others are compared."""
    first: Metrics = next(iter(metrics.values()))
    return first


def main_figures(figures: Metrics) -> Metrics:
    """Those of the frames or, where frames have no labels of their own, of the recordings."""
    main: Metrics = figures if figures["level"] == "frames" else figures[figures["level"]]
    return main


def n_classes_tested(figures: Metrics) -> int:
    return sum(map(any, main_figures(figures)["confusion"]))


def evaluation_document(title: str, metrics: Metrics, sections: Sequence[Section]) -> Document:
    """Put the protocol, the amount of data and each method's main figure above the sections."""
    first = first_of(metrics)
    intervals = f", with 95% intervals from resampling {first['group_by']}s"
    if not with_interval(main_figures(first), "balanced_accuracy").interval:
        intervals = f"; there are too few {first['group_by']}s for intervals"
    lead = f"{first['protocol']} Figures are in percent{intervals}. Repeats count once."
    main = [own for name, own in metrics.items() if name == own["method"]][:_MOST_HEADLINES]
    headlines: dict[str, object] = {
        f"balanced accuracy of {own['title']}, over {own['level']}": with_interval(
            main_figures(own), "balanced_accuracy"
        )
        for own in main
    }
    headlines[f"{first['level']} tested"] = f"{main_figures(first)['n']:,}"
    files = {"predictions.csv": "has each frame's result"}
    files |= {"verdicts.csv": "each recording's"} if "recordings" in first else {}
    files |= {"metrics.json": "every figure"}
    return Document(title, lead, first["warnings"], headlines, _facts(metrics), files, sections)


def summary_lines(metrics: Metrics) -> list[str]:
    """Each method's main figures, over frames and over recordings, for a terminal."""
    width, first = max(len(own["title"]) for own in metrics.values()), first_of(metrics)
    positive = first["positive"] if "recordings" in first else None
    lines = [
        f"{own['title']:<{width}}  {_in_a_line(part, noun, positive)}"
        for own in metrics.values()
        for noun, part in (("frame", own), ("recording", own.get("recordings")))
        if part and part["n"]
    ]
    return [*lines, f"The positive class is {positive}."] if positive else lines


def difference_table(metrics: Metrics, levels: Sequence[str] = ("frames",)) -> list[Table]:
    """Each method's paired difference from the first; nothing if there is only one."""
    baseline, *others = metrics.values()
    rows = []
    for own in others:
        differences = [(own if each == "frames" else own[each])["difference"] for each in levels]
        gains = [Estimate.of(d["balanced_accuracy"], d["interval"], sign="+") for d in differences]
        bounds = differences[0]["interval"]
        is_clear = bounds and (bounds[0] > 0 or bounds[1] < 0)
        rows.append([own["title"], gains[0], "yes" if is_clear else "no", *gains[1:]])
    over = [f"Over {level}" for level in levels]
    header = ["Method", over[0], "Interval excludes 0", *over[1:]]
    caption = f"Paired differences in balanced accuracy from {baseline['title']}, in points"
    return [Table(caption, header, rows)] if rows else []


def confusions(metrics: Metrics, level: str = "frames") -> list[Plot]:
    suffix = "" if level == "frames" else f"-{level}"
    return [
        Plot(
            f"confusion-{name}{suffix}",
            f"Confusions of {own['title']}, in {level}.",
            plots.confusion((own[level] if suffix else own)["confusion"], own["classes"]),
        )
        for name, own in metrics.items()
    ]


def mistakes_section(first: Metrics, mistakes: Mistakes) -> list[Section]:
    if not mistakes.pictures:
        return []
    tested = counted(mistakes.n_tested, "labelled frame")
    text = f"With {first['title']}, {mistakes.n_wrong:,} of {tested} went wrong."
    if mistakes.n_wrong > len(mistakes.pictures):
        text += f" These are the surest mistakes, taken in turn from each {first['group_by']}."
    text += " Check their labels, and look for what the training frames lack."
    return [Section("Misclassified frames", text, pictures=mistakes.pictures)]


def learning_section(first: Metrics) -> list[Section]:
    """The learning curve, and in words what its second half says."""
    if len(points := first.get("learning_curve", ())) < 2:
        return []
    unit, earlier, last = first["group_by"], points[(len(points) - 1) // 2], points[-1]
    gain = Estimate.of(earlier["gain"]["balanced_accuracy"], earlier["gain"]["interval"], sign="+")
    low, high = earlier["gain"]["interval"] or (-1, 1)
    answer = f"More {unit}s would probably help."
    if low <= 0:
        unsure = f"These {unit}s are too few to show whether more would help."
        answer = "The curve has levelled off." if high < _SMALL_GAIN else unsure
    text = (
        f"Here {first['title']} is trained on fewer {unit}s, and tested on the same ones. From "
        f"{earlier['n_patients']:g} to {last['n_patients']:g} training {unit}s, balanced accuracy "
        f"changes by {gain} points. {answer}"
    )
    draw = plots.learning_curve(points, 1 / n_classes_tested(first), unit)
    plot = Plot("learning-curve", f"The learning curve, over {first['level']}.", draw)
    rows = [
        [f"{p['n_patients']:g}", Estimate.of(p["balanced_accuracy"], p["interval"])] for p in points
    ]
    table = Table("Learning curve", [f"Training {unit}s, mean of folds", "Balanced accuracy"], rows)
    return [Section(f"Would more {unit}s help?", text, [table], [[plot]])]


def patient_rows(metrics: Metrics) -> list[list[object]]:
    """For each patient: the name, the number of frames, and each method's accuracy on them."""
    return [
        [
            name,
            part["n"],
            *(percent(own["by_patient"][name]["accuracy"]) for own in metrics.values()),
        ]
        for name, part in first_of(metrics)["by_patient"].items()
    ]


def _in_a_line(part: Metrics, noun: str, positive: str | None) -> str:
    figure = with_interval(part, "balanced_accuracy")
    others = (f", {key} {percent(part[key])}" for key in ("sensitivity", "specificity") if positive)
    return f"balanced accuracy {figure}{''.join(others)}, over {counted(part['n'], noun)}"


def _facts(metrics: Metrics) -> dict[str, str]:
    first = first_of(metrics)
    facts = {"Labels": ", ".join(first["labels"])}
    facts["Tested"] = "; ".join(
        f"{own['title']} ({own['description']})"
        for name, own in metrics.items()
        if name == own["method"]
    )
    if first.get("purpose"):
        facts["Purpose"] = first["purpose"]
    if "model" in first:
        facts["When it was trained"] = first["model"]["accuracy"]
    if first["positive"]:
        facts["Positive class"] = first["positive"]
    if first.get("background"):
        facts["Background class"] = first["background"]
    unchecked = "; ".join(first["not_checked"])
    facts["Not checked"] = f"{unchecked[0].upper()}{unchecked[1:]}."
    return facts

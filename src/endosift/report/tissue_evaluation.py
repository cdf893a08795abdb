"""The report of a tissue evaluation."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from endosift._types import Array
from endosift._wording import counted
from endosift.report import plots
from endosift.report.document import Document, Plot, Section, Table, percent, with_interval
from endosift.report.evaluation import (
    Metrics,
    Mistakes,
    confusions,
    difference_table,
    evaluation_document,
    first_of,
    learning_section,
    main_figures,
    mistakes_section,
    n_classes_tested,
)
from endosift.training.metrics import Outcomes

_FIGURES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "auc": "AUC",
}
_MOST_VERDICTS_SHOWN = 30


def tissue_document(
    metrics: Metrics,
    outcomes: Mapping[str, Outcomes],
    verdicts: Sequence[Metrics],
    mistakes: Mistakes,
    entropies: Mapping[str, Array],
) -> Document:
    """`outcomes` are of what the headline is about, and `verdicts` are the rows of a table."""
    first = first_of(metrics)
    rated = {name: own for name, own in outcomes.items() if len(own) and own.has_probabilities}
    sections = [
        _results(metrics, first),
        _classes(metrics, rated, first),
        *learning_section(first),
        *mistakes_section(first, mistakes),
        *_wrong_verdicts(first, verdicts),
        *(_trust(metrics, rated) if first["level"] == "frames" else []),
        *_voting(metrics, first),
        *_pruning(metrics, entropies),
        _patients(metrics, verdicts, first),
    ]
    return evaluation_document("Tissue evaluation", metrics, sections)


def _table(caption: str, metrics: Metrics, *keys: str) -> list[Table]:
    """The main figures of each method that has them, at the top level or nested under `keys`."""
    parts = {own["title"]: own for own in metrics.values()}
    for key in keys:
        parts = {title: own[key] for title, own in parts.items() if key in own}
    shown = [key for key in _FIGURES if any(key in part for part in parts.values())]
    rows = [
        [title, _count(part), *(with_interval(part, key) for key in shown)]
        for title, part in parts.items()
    ]
    return (
        [Table(caption, ["Method", "Count", *map(_FIGURES.__getitem__, shown)], rows)]
        if shown
        else []
    )


def _count(part: Metrics) -> str:
    return f"{part['n']:,}" + (f" ({part['share']:.0%})" if part.get("share") is not None else "")


def _results(metrics: Metrics, first: Metrics) -> Section:
    unit, some_rejected = first["group_by"], (first["kept"]["share"] or 0) < 1
    has_patients = unit == "patient" and first["patients"]["n"] != first["recordings"]["n"]
    main = () if first["level"] == "frames" else (first["level"],)
    present = {
        first["level"]: True,
        "frames": first["n"],
        "recordings": True,
        "patients": has_patients,
    }
    levels = [level for level, is_there in present.items() if is_there]
    tables = [
        *_table("Every labelled frame", metrics),
        *(
            _table("Only the frames that are kept as informative", metrics, "kept")
            if some_rejected
            else []
        ),
        *_table("The verdict on each recording or folder of stills", metrics, "recordings"),
        *(_table("The worst verdict of each patient", metrics, "patients") if has_patients else []),
        *_table(
            f"Any disease against the background, over {first['level']}",
            metrics,
            *main,
            "any_disease",
        ),
        *difference_table(metrics, levels),
    ]
    has_scores = any("classifier" not in own for own in metrics.values())
    return Section("Results", _explanation(first, has_scores), tables)


def _explanation(first: Metrics, has_scores: bool) -> str:
    n_classes = n_classes_tested(first)
    text = "Balanced accuracy is the mean recall over classes"
    text += f", so chance is {100 / n_classes:.0f}." if n_classes > 1 else "."
    if first["positive"] or first["background"]:
        text += " The predictive values, PPV and NPV, hold only for this mix of classes."
    text += " Verdicts are those that analyze gives."
    if n_vague := first["n_without_own_label"]:
        text += (
            f" A site's diagnosis says nothing of any one frame, so {counted(n_vague, 'frame')} "
            "count only towards verdicts."
        )
    if has_scores:
        text += " Other classifiers' scores for frames become verdicts by a rule of the same kind."
    if n_mixed := first["recordings"]["n_mixed"]:
        has_healthy = first["background"] or len(first["classes"]) == 2
        rule = "the disease that it shows" if has_healthy else "its commonest class"
        text += f" Where labels are mixed ({counted(n_mixed, 'recording')}), the truth is {rule}."
        text += (
            ""
            if first["background"]
            else " To have verdicts look for disease, name the background class."
        )
    return text


def _classes(metrics: Metrics, outcomes: Mapping[str, Outcomes], first: Metrics) -> Section:
    names, titles = first["classes"], [own["title"] for own in metrics.values()]
    parts = [main_figures(own) for own in metrics.values()]
    tables = [
        Table(
            f"{caption}, over {first['level']}",
            ["Class", *titles],
            [[name, *(with_interval(part, key, name) for part in parts)] for name in names],
        )
        for key, caption in (("recall", "Recall"), ("precision", "Precision, the predictive value"))
    ]
    by_frame = confusions(metrics) if first["n"] else []
    judged = {name: own for name, own in metrics.items() if own["recordings"]["n"]}
    groups = [_curves(metrics, outcomes, first), by_frame, confusions(judged, "recordings")]
    return Section("Classes", "", tables, groups)


def _curves(metrics: Metrics, outcomes: Mapping[str, Outcomes], first: Metrics) -> list[Plot]:
    """One plot of all methods for a positive class, or else one of all classes for each method."""
    names, level = first["classes"], first["level"]
    if first["positive"] and outcomes:
        label = names.index(first["positive"])
        curves = {metrics[name]["title"]: (own, label) for name, own in outcomes.items()}
        return [
            Plot("roc", f"ROC curves for {first['positive']}, over {level}.", plots.roc(curves))
        ]
    return [
        Plot(
            f"roc-{method}",
            f"ROC curves of {metrics[method]['title']}, over {level}.",
            plots.roc({name: (own, label) for label, name in enumerate(names)}),
        )
        for method, own in outcomes.items()
    ]


def _wrong_verdicts(first: Metrics, verdicts: Sequence[Metrics]) -> list[Section]:
    own = [row for row in verdicts if row["method"] == first["method"] and row["predicted"]]
    wrong = sorted((r for r in own if r["predicted"] != r["label"]), key=lambda r: -r["confidence"])
    if not wrong:
        return []
    rows = [
        [
            r["path"],
            r["patient"],
            r["label"],
            r["predicted"],
            percent(r["confidence"]),
            "yes" if r["uncertain"] else "no",
        ]
        for r in wrong[:_MOST_VERDICTS_SHOWN]
    ]
    header = [
        "Recording",
        first["group_by"].capitalize(),
        "Label",
        "Verdict",
        "Probability",
        "Uncertain",
    ]
    caption = f"{len(wrong)} of the {counted(len(own), 'verdict')} of {first['title']}"
    caption += f": the surest {len(rows)}" if len(rows) < len(wrong) else ""
    return [Section("Wrong verdicts", "", [Table(caption, header, rows, n_labels=4)])]


def _trust(metrics: Metrics, outcomes: Mapping[str, Outcomes]) -> list[Section]:
    if not outcomes:
        return []
    titled = {metrics[name]["title"]: own for name, own in outcomes.items()}
    marks = {own["title"]: own["certain"] for own in metrics.values() if "certain" in own}
    calibration = "Calibration. Below the diagonal is overconfident."
    abstention = "Accuracy of the surest frames. A dot marks those that are not uncertain."
    figures = [
        Plot("calibration", calibration, plots.calibration(titled)),
        Plot("abstention", abstention, plots.abstention(titled, marks)),
    ]
    tables = _table("Only the frames that are not marked uncertain", metrics, "certain")
    text = "" if tables else "Every frame was marked uncertain."
    return [Section("How far to trust a frame's class", text, tables, [figures])]


def _voting(metrics: Metrics, first: Metrics) -> list[Section]:
    accuracies = {own["title"]: own.get("accuracy_by_window", {}) for own in metrics.values()}
    accuracies = {title: own for title, own in accuracies.items() if len(set(own.values())) > 1}
    if not accuracies or first["window"] == 1:
        return []
    plot = Plot("voting", "Accuracy against the voting window.", plots.voting(accuracies))
    text = f"Each frame's class is the vote of {first['window']} distinct frames."
    return [Section("Voting", text, plots=[[plot]])]


def _pruning(metrics: Metrics, entropies: Mapping[str, Array]) -> list[Section]:
    pruning = [own for own in metrics.values() if any(own.get("pruned_share", {}).values())]
    if not pruning:
        return []
    rows = [[name, *(percent(own["pruned_share"][name]) for own in pruning)] for name in entropies]
    table = Table("Share of frames pruned", ["Class", *(own["title"] for own in pruning)], rows)
    plot = Plot("entropy", "Entropy of the labelled frames.", plots.entropies(entropies))
    return [Section("Pruning", "", [table], [[plot]])]


def _patients(metrics: Metrics, verdicts: Sequence[Metrics], first: Metrics) -> Section:
    labels, results = defaultdict(set), defaultdict[tuple[str, str], Counter[bool]](Counter)
    for row in verdicts:
        labels[row["patient"]].add(row["label"])
        results[row["method"], row["patient"]][row["predicted"] == row["label"]] += 1
    unit, titles = first["group_by"], [own["title"] for own in metrics.values()]
    header = [unit.capitalize(), "Labels of recordings"]
    header += ["Frames", *(f"Accuracy, {title}" for title in titles)] if first["n"] else []
    rows = []
    for name in sorted(labels):
        cells: list[object] = [name, ", ".join(sorted(labels[name]))]
        if first["n"]:
            parts = [own["by_patient"].get(name, {}) for own in metrics.values()]
            cells += [parts[0].get("n", 0), *(percent(part.get("accuracy")) for part in parts)]
        counts = (results[method, name] for method in metrics)
        rows.append([*cells, *(f"{own[True]} of {own.total()}" for own in counts)])
    header += [f"Verdicts right, {title}" for title in titles]
    return Section(f"By {unit}", "", [Table("Frames and verdicts", header, rows, n_labels=2)])

"""The report of a tissue evaluation."""

from collections.abc import Mapping

from endosift._types import Array
from endosift.report import plots
from endosift.report.document import Document, Plot, Section, Table, percent, with_interval
from endosift.report.evaluation import Metrics, difference_table, evaluation_document
from endosift.training.metrics import Outcomes

_FIGURES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "auc": "AUC",
}


def tissue_document(
    metrics: Metrics, outcomes: Mapping[str, Outcomes], entropies: Mapping[str, Array]
) -> Document:
    first = next(iter(metrics.values()))
    sections = [
        _results(metrics, first),
        _classes(metrics, outcomes, first),
        _trust(metrics, outcomes),
        _preparation(metrics, entropies, first),
        _patients(metrics, first),
    ]
    return evaluation_document("Tissue evaluation", metrics, sections)


def _table(caption: str, metrics: Metrics, level: str | None = None) -> Table:
    """The main figures of each method, at the top level or in a nested part."""
    keys = [key for key in _FIGURES if key in next(iter(metrics.values()))]
    header, rows = ["Method", "Count", *(_FIGURES[key] for key in keys)], []
    for name, own in metrics.items():
        part = own[level] if level else own
        count = f"{part['n']} ({part['share']:.0%})" if "share" in part else part["n"]
        time = [] if level else [f"{1000 * own['seconds_per_frame']:.1f}"]
        rows.append([name, count, *(with_interval(part, key) for key in keys), *time])
    return Table(caption, header if level else [*header, "ms a frame"], rows)


def _has_sequences(first: Metrics) -> bool:
    return bool(first["recordings"]["n"] < first["n"])


def _results(metrics: Metrics, first: Metrics) -> Section:
    by_file = _table("One verdict for each class of each file", metrics, "recordings")
    tables = [
        _table("Every labelled frame", metrics),
        *([by_file] if _has_sequences(first) else []),
        _table(f"One verdict for each class of each {first['group_by']}", metrics, "patients"),
        _table("Only the frames that triage and pruning keep", metrics, "kept"),
        *difference_table(metrics),
    ]
    text = (
        "Balanced accuracy is the mean recall over classes, so chance is "
        f"{100 / len(first['classes']):.0f}. Time is the median to describe a frame."
    )
    return Section("Results", text, tables)


def _classes(metrics: Metrics, outcomes: Mapping[str, Outcomes], first: Metrics) -> Section:
    classes = first["classes"]
    rows = [
        [name, *(with_interval(own, "recall", name) for own in metrics.values())]
        for name in classes
    ]
    figures = []
    if first["positive"]:
        curves = {name: (own, classes.index(first["positive"])) for name, own in outcomes.items()}
        figures.append(Plot("roc", "ROC curves, over frames.", plots.roc(curves)))
    for method, own in outcomes.items():
        if not first["positive"]:
            curves = {name: (own, label) for label, name in enumerate(classes)}
            figures.append(Plot(f"roc-{method}", f"ROC curves of {method}.", plots.roc(curves)))
        svg = plots.confusion(metrics[method]["confusion"], classes)
        figures.append(Plot(f"confusion-{method}", f"Confusions of {method}, in frames.", svg))
    return Section("Classes", "", [Table("Recall", ["Class", *metrics], rows)], figures)


def _trust(metrics: Metrics, outcomes: Mapping[str, Outcomes]) -> Section:
    marks = {name: own["certain"] for name, own in metrics.items()}
    figures = [
        Plot(
            "calibration",
            "Calibration. Below the diagonal is overconfident.",
            plots.calibration(outcomes),
        ),
        Plot(
            "abstention",
            "Accuracy against the share kept. A dot marks the frames that are not uncertain.",
            plots.abstention(outcomes, marks),
        ),
    ]
    table = _table("Only the frames that are not marked uncertain", metrics, "certain")
    return Section("How far to trust a verdict", "", [table], figures)


def _preparation(metrics: Metrics, entropies: Mapping[str, Array], first: Metrics) -> Section:
    figures = [Plot("entropy", "Entropy of the labelled frames.", plots.entropies(entropies))]
    if _has_sequences(first):
        svg = plots.voting({name: own["accuracy_by_window"] for name, own in metrics.items()})
        figures.append(Plot("voting", "Accuracy against the voting window.", svg))
    pruned = [[name, percent(share)] for name, share in first["pruned_share"].items()]
    tables = (
        [Table("Pruned", ["Class", "Share"], pruned)] if any(first["pruned_share"].values()) else []
    )
    title = "Pruning and voting" if _has_sequences(first) else "Pruning"
    return Section(title, "", tables, figures)


def _patients(metrics: Metrics, first: Metrics) -> Section:
    rows = [
        [
            name,
            part["n"],
            *(percent(own["by_patient"][name]["accuracy"]) for own in metrics.values()),
        ]
        for name, part in first["by_patient"].items()
    ]
    unit = first["group_by"]
    return Section(
        f"By {unit}", "", [Table("Accuracy", [unit.capitalize(), "Frames", *metrics], rows)]
    )

"""The report of a triage evaluation, which has Tables 2 to 5 of Leonovych et al."""

from collections.abc import Mapping

from endosift.models.triage import STAGES
from endosift.pipeline.results import QUALITIES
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
    mistakes_section,
    patient_rows,
)
from endosift.training.metrics import Outcomes


def triage_document(
    metrics: Metrics, outcomes: Mapping[str, Outcomes], mistakes: Mistakes
) -> Document:
    first = first_of(metrics)
    main = {name: own for name, own in metrics.items() if name == own["method"]}
    sections = [
        _results(metrics, main, outcomes),
        *learning_section(first),
        *mistakes_section(first, mistakes),
        _patients(main, first),
        *([_paper_tables(metrics, first)] if any(map(_is_the_papers, main.values())) else []),
        *([_agreement(first)] if first["agreement"] else []),
    ]
    return evaluation_document("Triage evaluation", metrics, sections)


def _results(metrics: Metrics, main: Metrics, outcomes: Mapping[str, Outcomes]) -> Section:
    text = (
        "Balanced accuracy is the mean recall over classes. The last row rejects nothing. PPV is "
        "the share of kept frames that are informative, and NPV that of rejected ones that are not."
    )
    first = first_of(metrics)
    curves = {own["title"]: (outcomes[name], 0) for name, own in main.items()}
    roc = Plot("roc", "ROC curves for informative frames.", plots.roc(curves))
    kept = _statistics("Kept or rejected", metrics, first)
    tables = [_recalls(metrics, first), kept, *difference_table(metrics)]
    return Section("Results", text, tables, [confusions(main), [roc]])


def _patients(main: Metrics, first: Metrics) -> Section:
    rows = patient_rows(main)
    for row, own in zip(rows, first["by_patient"].values(), strict=True):
        row += [f"{own['errors'][name]} of {own['frames'][name]}" for name in QUALITIES]
    unit = first["group_by"]
    header = [unit.capitalize(), "Frames", *(f"Accuracy, {own['title']}" for own in main.values())]
    header += [f"Errors, {name}" for name in QUALITIES]
    caption = f"Accuracy, and the errors of {first['title']}"
    return Section(f"By {unit}", "", [Table(caption, header, rows)])


def _is_the_papers(figures: Metrics) -> bool:
    return bool(figures["features"] != "default")


def _paper_tables(metrics: Metrics, first: Metrics) -> Section:
    caption = "Table 5. Informative against uninformative"
    return Section(
        "The tables of Leonovych et al., for these recordings",
        "Where most frames are informative, accuracy flatters: read it beside the last row.",
        [
            *_sweep(metrics),
            *_stages(metrics),
            _counts(metrics, first),
            _statistics(caption, metrics, first),
        ],
    )


def _name(figures: Metrics) -> list[str]:
    """The method, or a given model, and the classifier."""
    return [figures["title"].removesuffix(f"-{figures['classifier']}"), figures["classifier"]]


def _recalls(metrics: Metrics, first: Metrics) -> Table:
    keys = [("balanced_accuracy",), *(("recall", name) for name in QUALITIES), ("auc",)]
    rows: list[list[object]] = [
        [*_name(own), *(with_interval(own, *key) for key in keys)] for own in metrics.values()
    ]
    always = first["always_informative"]["balanced_accuracy"]
    counts = map(sum, first["confusion"])
    recalls = [recall if count else None for recall, count in zip((1, 0, 0), counts, strict=True)]
    rows.append(["always informative", "", *map(percent, (always, *recalls, 0.5))])
    header = [
        "Method",
        "Classifier",
        "Balanced accuracy",
        *(f"Recall, {name}" for name in QUALITIES),
        "AUC",
    ]
    return Table("The whole cascade", header, rows, n_labels=2)


def _sweep(metrics: Metrics) -> list[Table]:
    swept = [own for own in metrics.values() if any(own.get("sweep", {}).values())]
    if not swept:
        return []
    rows = [
        [*_name(own), *(with_interval(p, "accuracy") for p in own["sweep"].values())]
        for own in swept
    ]
    header = ["Method", "Classifier", *(f"{reach} px" for reach in swept[0]["sweep"])]
    caption = "Table 2. Informative against noise: accuracy by LBP radius and GLCM distance"
    return [Table(caption, header, rows, n_labels=2)]


def _stages(metrics: Metrics) -> list[Table]:
    """Table 3: for each stage, the methods across and the classifiers down."""
    methods, classifiers = (
        list(dict.fromkeys(names)) for names in zip(*map(_name, metrics.values()), strict=True)
    )
    tables = []
    for stage in STAGES:
        parts = {tuple(_name(own)): own["stages"][stage] for own in metrics.values()}
        if (sample := next(iter(parts.values()))) is None:
            continue
        cells = {pair: with_interval(part, "accuracy") for pair, part in parts.items()}
        rows = [[c, *(cells.get((m, c), "") for m in methods)] for c in classifiers]
        always = percent(sum(sample["confusion"][0]) / sample["n"])
        rows.append(["always informative", *[always] * len(methods)])
        caption = f"Table 3. Informative against {stage}: accuracy"
        tables.append(Table(caption, ["Classifier", *methods], rows))
    return tables


def _counts(metrics: Metrics, first: Metrics) -> Table:
    informative, noise, motion = map(sum, first["confusion"])
    rows: list[list[object]] = [["all frames", "", noise, motion, noise + motion, informative]]
    for own in metrics.values():
        kept, *rejected = own["confusion"]
        caught = [sum(row[1:]) for row in rejected]
        rows.append([*_name(own), *caught, sum(caught), kept[0]])
    header = ["Method", "Classifier", "Noise", "Motion", "All uninformative", "Informative"]
    return Table("Table 4. Frames correctly rejected, or correctly kept", header, rows, n_labels=2)


def _statistics(caption: str, metrics: Metrics, first: Metrics) -> Table:
    keys = ("sensitivity", "specificity", "ppv", "npv", "accuracy", "f1")
    rows: list[list[object]] = [
        [*_name(own), *(with_interval(own["kept_or_rejected"], key) for key in keys)]
        for own in metrics.values()
    ]
    share, f1 = (first["always_informative"][key] for key in ("accuracy", "f1"))
    rows.append(["always informative", "", *map(percent, (1, 0, share, None, share, f1))])
    header = ["Method", "Classifier", "Sensitivity", "Specificity", "PPV", "NPV", "Accuracy", "F1"]
    return Table(caption, header, rows, n_labels=2)


def _agreement(first: Metrics) -> Section:
    rows = [
        [
            " and ".join(pair["annotators"]),
            pair["n"],
            "n/a" if pair["kappa"] is None else f"{pair['kappa']:.2f}",
        ]
        for pair in first["agreement"]
    ]
    table = Table("Cohen's kappa", ["Annotators", "Frames", "Kappa"], rows)
    return Section(
        "Agreement between annotators", "A frame counts as motion only where all agree.", [table]
    )

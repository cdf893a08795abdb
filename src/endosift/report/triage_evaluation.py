"""The report of a triage evaluation, which has Tables 2 to 5 of Leonovych et al."""

from collections.abc import Mapping

from endosift.models.triage import STAGES
from endosift.pipeline.results import QUALITIES
from endosift.report import plots
from endosift.report.document import Document, Plot, Section, Table, percent, with_interval
from endosift.report.evaluation import Metrics, difference_table, evaluation_document
from endosift.training.metrics import Outcomes


def triage_document(metrics: Metrics, outcomes: Mapping[str, Outcomes]) -> Document:
    first = next(iter(metrics.values()))
    main = [name for name, own in metrics.items() if name == own["method"]]
    svg = plots.roc({name: (outcomes[name], 0) for name in main})
    figures = [Plot("roc", "ROC curves for informative frames.", svg)]
    for name in main:
        svg = plots.confusion(metrics[name]["confusion"], QUALITIES)
        figures.append(Plot(f"confusion-{name}", f"Confusions of {name}, in frames.", svg))
    sections = [_results(metrics, first, figures), _paper_tables(metrics, first)]
    if first["agreement"]:
        sections.append(_agreement(first))
    return evaluation_document("Triage evaluation", metrics, sections)


def _results(metrics: Metrics, first: Metrics, figures: list[Plot]) -> Section:
    text = "Balanced accuracy is the mean recall over classes. The last row rejects nothing."
    return Section("Results", text, [_recalls(metrics, first), *difference_table(metrics)], figures)


def _paper_tables(metrics: Metrics, first: Metrics) -> Section:
    return Section(
        "The tables of Leonovych et al., for these recordings",
        "Where most frames are informative, accuracy flatters: read it beside the last row.",
        [*_sweep(metrics), *_stages(metrics), _counts(metrics, first), _statistics(metrics, first)],
    )


def _name(figures: Metrics) -> list[str]:
    return [figures["method"], figures["classifier"]]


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


def _statistics(metrics: Metrics, first: Metrics) -> Table:
    keys = ("sensitivity", "specificity", "accuracy", "f1")
    rows: list[list[object]] = [
        [*_name(own), *(with_interval(own["kept_or_rejected"], key) for key in keys)]
        for own in metrics.values()
    ]
    always = first["always_informative"]
    rows.append(["always informative", "", *map(percent, (1, 0, always["accuracy"], always["f1"]))])
    header = ["Method", "Classifier", "Sensitivity", "Specificity", "Accuracy", "F1"]
    return Table("Table 5. Informative against uninformative", header, rows, n_labels=2)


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

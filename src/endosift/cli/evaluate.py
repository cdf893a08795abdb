"""The evaluate command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from endosift.cli import learning
from endosift.cli import options as shared
from endosift.cli.progress import say, showing_progress

_settings = shared.together(
    shared.output("DIR", "The folder for metrics, predictions and the report."),
    click.option(
        "--model", type=shared.PATH, metavar="FILE", help="Test this model; train nothing."
    ),
    click.option(
        "--split",
        type=click.Choice(["column", "patients", "leave-one-out", "paper"]),
        help="paper is five 80/20 splits. [default: the fold column, if any, else patients]",
    ),
    click.option("--folds", "n_folds", type=int, metavar="N", help="[default: 5]"),
    click.option(
        "--group-by", type=click.Choice(["patient", "recording"]), help="[default: patient]"
    ),
    click.option("--allow-leaks", is_flag=True, help="Report leaks instead of stopping at them."),
)


@click.group()
def evaluate() -> None:
    """Measure methods, or a model, on patients that they have not seen."""


@evaluate.command("triage", cls=shared.SeveralValues)
@learning.tables
@click.option(
    "--method", "methods", type=learning.TRIAGE_METHODS, multiple=True, help="[default: all]"
)
@click.option(
    "--classifier",
    "classifiers",
    type=learning.CLASSIFIERS,
    multiple=True,
    help="May be repeated. [default: forest, svm and lda for the paper's methods]",
)
@click.option("--sweep/--no-sweep", default=True, help="Try LBP radii and GLCM distances 1 to 4.")
@_settings
@learning.triage_options
def evaluate_triage(methods: tuple[str, ...], classifiers: tuple[Any, ...], **options: Any) -> None:
    """Compare triage methods. `--model builtin` tests the triage that comes with endosift."""
    from endosift.models.loading import as_triage_model
    from endosift.workflows.evaluate_triage import evaluate_triage
    from endosift.workflows.evaluation import EvaluationSettings

    model = _given_model(options, methods)
    recipes = [
        learning.triage_recipe(options | {"method": m})
        for m in methods or learning.TRIAGE_METHODS.choices
    ]
    with showing_progress() as progress:
        metrics = evaluate_triage(
            learning.as_labels(options, progress),
            as_triage_model("builtin" if str(model) == "builtin" else model) or recipes,
            options["output"],
            shared.pick(EvaluationSettings, options),
            classifiers=classifiers,
            sweep=options["sweep"],
        )
    report_metrics(metrics, options["output"])


@evaluate.command("tissue", cls=shared.SeveralValues)
@learning.tables
@click.option("--method", "methods", multiple=True, metavar="NAME...", help=learning.TISSUE_METHODS)
@click.option("--positive", metavar="CLASS", help="For sensitivity. [default: the first of two]")
@click.option("--centred", is_flag=True, help="Centre the voting window on each frame.")
@_settings
@learning.tissue_options
def evaluate_tissue(methods: tuple[str, ...], **options: Any) -> None:
    """Compare tissue methods. Differences are from the first one named."""
    from endosift.models.loading import as_tissue_model
    from endosift.workflows.evaluate_tissue import evaluate_tissue
    from endosift.workflows.evaluation import EvaluationSettings

    model = _given_model(options, methods)
    recipes = [
        learning.tissue_recipe(options | {"method": method}) for method in methods or ["default"]
    ]
    with showing_progress() as progress:
        metrics = evaluate_tissue(
            learning.as_labels(options, progress),
            as_tissue_model(model) or recipes,
            options["output"],
            shared.pick(EvaluationSettings, options),
        )
    report_metrics(metrics, options["output"])


def report_metrics(metrics: Mapping[str, Any], folder: Path) -> None:
    from endosift.report.document import with_interval

    width = max(map(len, metrics))
    for name, figures in metrics.items():
        say(f"{name:<{width}}  balanced accuracy {with_interval(figures, 'balanced_accuracy')}")
    say(f"Report: {folder / 'report.html'}")


def _given_model(options: Mapping[str, Any], methods: tuple[str, ...]) -> Path | None:
    model: Path | None = options["model"]
    if model and methods:
        raise click.UsageError("Give --method or --model, not both.")
    return model

"""The commands that learn from labels: train and evaluate."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from endosift.cli import options as shared
from endosift.cli.progress import note, say, showing_progress

if TYPE_CHECKING:
    from endosift.models.tissue_recipes import TissueRecipe
    from endosift.models.triage import TriageRecipe
    from endosift.pipeline.tasks import Progress
    from endosift.workflows.train import Labels

_TRIAGE_METHODS = click.Choice(["default", "silbp", "lbp", "glcm"], case_sensitive=False)
_CLASSIFIERS = click.Choice(["forest", "svm", "rbf", "lda", "logistic"], case_sensitive=False)
_TISSUE_METHODS = "default, deep, bow, sc, llc, lsc, or a whole-frame lbp, glcm or silbp."

_tables = click.argument("tables", nargs=-1, required=True, type=shared.PATH, metavar="LABELS...")
_common = shared.together(
    shared.texture,
    click.option("--square", is_flag=True, help="Use only the square inscribed in the disc."),
    click.option(
        "--contrast",
        type=click.Choice(["frame", "recording"]),
        help="Stretch each frame, or use one map per recording. [default: frame]",
    ),
    click.option("--seed", type=int, help="[default: 0]"),
    shared.stills,
    shared.read_options,
    shared.workers,
)
_triage = shared.together(
    click.option("--signed", is_flag=True, help="Keep the sign of the change between frames."),
    click.option("--subsample", type=int, metavar="N", help="Train on 1 informative frame in N."),
    _common,
)
_tissue = shared.together(
    click.option("--classifier", type=_CLASSIFIERS, help="rbf is an SVM. [default: the method's]"),
    click.option("--prune", metavar="P%|BITS", help="Reject frames of low entropy. [default: off]"),
    click.option("--window", type=int, metavar="N", help="Distinct frames that vote. [default: 5]"),
    click.option("--diameter", type=float, metavar="PX", help="The field's working size."),
    click.option("--backbone", metavar="NAME|DIR", help="deep. [default: facebook/dinov2-small]"),
    click.option(
        "--descriptor", metavar="NAME", help="Coders: sift, hog, lbp, gabor. [default: sift]"
    ),
    click.option("--patch", type=int, metavar="PX", help="Coders. [default: 20]"),
    click.option("--step", type=int, metavar="PX", help="Coders. [default: 10]"),
    click.option("--words", "n_words", type=int, metavar="N", help="Coders. [default: 256]"),
    click.option("--tree", is_flag=True, help="Coders: a vocabulary tree, searched from its root."),
    click.option(
        "-k", "--k", type=int, metavar="N", help="Nearest words. [default: llc 5, lsc 10]"
    ),
    click.option("--penalty", type=float, help="Coders: lambda. [default: 0.1]"),
    click.option("--sigma", type=float, help="llc, lsc: the reach of locality. [default: 0.5]"),
    click.option("--solver", type=click.Choice(["active-set", "admm"]), help="sc, lsc."),
    click.option("--pooling", type=click.Choice(["mean", "max"]), help="Coders. [default: mean]"),
    _common,
)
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
def train() -> None:
    """Train a triage or tissue model from label tables."""


@click.group()
def evaluate() -> None:
    """Measure methods, or a model, on patients that they have not seen."""


@train.command("triage")
@_tables
@shared.output("FILE", "The model file to write.")
@click.option("--method", type=_TRIAGE_METHODS, help="[default: the built-in features, refitted]")
@click.option("--classifier", type=_CLASSIFIERS, help="rbf is an SVM. [default: the method's]")
@_triage
def train_triage(**options: Any) -> None:
    """Learn noise and motion from frames labelled informative, noise or motion."""
    _train(_triage_recipe(options), options)


@train.command("tissue")
@_tables
@shared.output("FILE", "The model file to write.")
@click.option("--method", metavar="NAME", help=_TISSUE_METHODS)
@click.option("--atlas", is_flag=True, help="Store small training pictures, to show as evidence.")
@_tissue
def train_tissue(**options: Any) -> None:
    """Learn your own tissue classes."""
    _train(_tissue_recipe(options), options)


@evaluate.command("triage", cls=shared.SeveralValues)
@_tables
@click.option("--method", "methods", type=_TRIAGE_METHODS, multiple=True, help="[default: all]")
@click.option(
    "--classifier",
    "classifiers",
    type=_CLASSIFIERS,
    multiple=True,
    help="May be repeated. [default: forest, svm and lda for the paper's methods]",
)
@click.option("--sweep/--no-sweep", default=True, help="Try LBP radii and GLCM distances 1 to 4.")
@_settings
@_triage
def evaluate_triage(methods: tuple[str, ...], classifiers: tuple[Any, ...], **options: Any) -> None:
    """Compare triage methods. `--model builtin` tests the triage that comes with endosift."""
    from endosift.models.loading import as_triage_model
    from endosift.workflows.evaluate_triage import evaluate_triage
    from endosift.workflows.evaluation import EvaluationSettings

    model = _given_model(options, methods)
    recipes = [_triage_recipe(options | {"method": m}) for m in methods or _TRIAGE_METHODS.choices]
    with showing_progress() as progress:
        metrics = evaluate_triage(
            _labels(options, progress),
            as_triage_model("builtin" if str(model) == "builtin" else model) or recipes,
            options["output"],
            shared.pick(EvaluationSettings, options),
            classifiers=classifiers,
            sweep=options["sweep"],
        )
    report_metrics(metrics, options["output"])


@evaluate.command("tissue", cls=shared.SeveralValues)
@_tables
@click.option("--method", "methods", multiple=True, metavar="NAME...", help=_TISSUE_METHODS)
@click.option("--positive", metavar="CLASS", help="For sensitivity. [default: the first of two]")
@click.option("--centred", is_flag=True, help="Centre the voting window on each frame.")
@_settings
@_tissue
def evaluate_tissue(methods: tuple[str, ...], **options: Any) -> None:
    """Compare tissue methods. Differences are from the first one named."""
    from endosift.models.loading import as_tissue_model
    from endosift.workflows.evaluate_tissue import evaluate_tissue
    from endosift.workflows.evaluation import EvaluationSettings

    model = _given_model(options, methods)
    recipes = [_tissue_recipe(options | {"method": method}) for method in methods or ["default"]]
    with showing_progress() as progress:
        metrics = evaluate_tissue(
            _labels(options, progress),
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


def _labels(options: Mapping[str, Any], progress: Progress) -> Labels:
    from endosift.pipeline.tasks import Workers
    from endosift.workflows.train import Labels

    return Labels(
        options["tables"], shared.as_reading(options), shared.pick(Workers, options), progress
    )


def _triage_recipe(options: Mapping[str, Any]) -> TriageRecipe:
    from endosift.models.textures import TextureSettings
    from endosift.models.triage import TriageRecipe

    return shared.pick(TriageRecipe, options, texture=shared.pick(TextureSettings, options))


def _tissue_recipe(options: Mapping[str, Any]) -> TissueRecipe:
    from endosift.models.textures import TextureSettings
    from endosift.models.tissue_recipes import CodingSettings, TissueRecipe

    coding, texture = shared.pick(CodingSettings, options), shared.pick(TextureSettings, options)
    method = options["method"] and options["method"].lower()
    return shared.pick(TissueRecipe, options, method=method, coding=coding, texture=texture)


def _train(recipe: TriageRecipe | TissueRecipe, options: Mapping[str, Any]) -> None:
    from endosift.workflows.train import train

    with showing_progress() as progress:
        notes = train(_labels(options, progress), recipe, options["output"], force=options["force"])
    for sentence in notes:
        note(sentence)
    say(f"Model: {options['output']}")

"""The evaluate command."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from endosift.cli import learning
from endosift.cli import options as shared
from endosift.cli.progress import note, say, showing_progress

if TYPE_CHECKING:
    from endosift.workflows.evaluate import Methods
    from endosift.workflows.train import Task

_output = shared.output("DIR", "The folder for the report, the metrics and the predictions.")
_splitting = shared.together(
    click.option(
        "--split",
        type=click.Choice(["column", "patients", "leave-one-out", "paper"]),
        help="How patients are dealt into test sets: by the table's fold column, into folds, one "
        "at a time, or 80/20 at random. [default: the fold column, if any, else patients]",
    ),
    click.option(
        "--folds", "n_folds", type=int, metavar="N", help="The number of test sets. [default: 5]"
    ),
    click.option(
        "--group-by",
        type=click.Choice(["patient", "recording"]),
        help="What is never split between training and test. [default: patient]",
    ),
    click.option(
        "--allow-leaks",
        is_flag=True,
        help="Go on, and say so in the report, if test frames are among the training frames.",
    ),
    click.option(
        "--learning-curve/--no-learning-curve",
        default=True,
        help="Also train on fewer patients, to show whether more would help.",
    ),
)


class _Command(shared.SeveralValues, learning.GroupedHelp):
    """Takes several values after an option, and lists its options in sections."""


@click.group()
def evaluate() -> None:
    """Measure methods, or a model, on patients that they have not seen."""


@evaluate.command("triage", cls=_Command)
@learning.tables
@_output
@click.option(
    "--method",
    "methods",
    type=learning.TRIAGE_METHODS,
    multiple=True,
    help="The methods to compare; differences are from the first. [default: all]",
)
@click.option(
    "--model",
    type=shared.PATH,
    metavar="FILE",
    help="Test this model, or builtin, on all the labels, and train nothing.",
)
@click.option(
    "--classifier",
    "classifiers",
    type=learning.CLASSIFIERS,
    multiple=True,
    help="A classifier to try with each method; may be repeated. "
    "[default: forest, svm and lda for the paper's methods]",
)
@click.option("--sweep/--no-sweep", default=True, help="Try LBP radii and GLCM distances 1 to 4.")
@_splitting
@learning.triage_options
def evaluate_triage(methods: tuple[str, ...], **options: Any) -> None:
    """Measure how well noise and motion are told from informative frames."""
    names = _method_names(methods, options, tuple(learning.TRIAGE_METHODS.choices))
    recipes = [learning.triage_recipe(options | {"method": name}) for name in names]
    _evaluate(recipes or None, "triage", options)


@evaluate.command("tissue", cls=_Command)
@learning.tables
@_output
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="NAME...",
    help=f"{learning.TISSUE_METHODS} Name several to compare them with the first.",
)
@click.option(
    "--model",
    type=shared.PATH,
    metavar="FILE",
    help="Test this model on all the labels, and train nothing.",
)
@click.option(
    "--scores",
    type=shared.PATH,
    multiple=True,
    metavar="FILE...",
    help="Compare another classifier on the same frames: a table with path, frame for films, and "
    "p_CLASS for each class or tissue.",
)
@click.option(
    "--positive",
    metavar="CLASS",
    help="The class whose recall is the sensitivity. "
    "[default: of two classes, the one that is not the background]",
)
@click.option("--centred", is_flag=True, help="Centre the voting window on each frame.")
@_splitting
@learning.tissue_options
def evaluate_tissue(methods: tuple[str, ...], **options: Any) -> None:
    """Measure how well frames, recordings and patients are given their tissue class."""
    names = _method_names(methods, options, ("default",))
    recipes = [learning.tissue_recipe(options | {"method": name}) for name in names]
    _evaluate(recipes or None, "tissue", options)


def report_metrics(metrics: Mapping[str, Any], folder: Path) -> None:
    from endosift.report.evaluation import first_of, summary_lines

    first = first_of(metrics)
    for sentence in (*first["warnings"], f"Not checked: {'; '.join(first['not_checked'])}."):
        note(sentence)
    for line in summary_lines(metrics):
        say(line)
    say(f"Report: {folder / 'report.html'}")


def _method_names(
    given: tuple[str, ...], options: Mapping[str, Any], default: tuple[str, ...]
) -> tuple[str, ...]:
    if options["model"] and given:
        raise click.UsageError("Give --method or --model, not both.")
    return () if options["model"] else given or default


def _evaluate(recipes: Methods | None, task: Task, options: Mapping[str, Any]) -> None:
    from endosift.io.atomic import check_folder
    from endosift.workflows.evaluate import run_evaluation
    from endosift.workflows.evaluation import EvaluationSettings

    settings = shared.pick(EvaluationSettings, options)
    check_folder(options["output"], force=options["force"])
    with showing_progress() as progress:
        labels = learning.as_labels(options, progress)
        evaluation = run_evaluation(
            labels, recipes, task, options["model"], settings, options.get("scores", ())
        )
        progress("Writing the report", 0, None)
        evaluation.save(options["output"], force=options["force"])
    report_metrics(evaluation.metrics, options["output"])

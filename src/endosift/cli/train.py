"""The train command."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from endosift.cli import learning
from endosift.cli import options as shared
from endosift.cli.progress import note, say, showing_progress

if TYPE_CHECKING:
    from endosift.models.tissue_recipes import TissueRecipe
    from endosift.models.triage import TriageRecipe
    from endosift.workflows.train import Training


@click.group()
def train() -> None:
    """Train a triage or tissue model from label tables."""


@train.command("triage", cls=learning.GroupedHelp)
@learning.tables
@shared.output("FILE", "The model file to write.")
@click.option(
    "--method",
    type=learning.TRIAGE_METHODS,
    help="How frames are described. [default: the built-in features, refitted]",
)
@click.option("--classifier", type=learning.CLASSIFIERS, help=learning.CLASSIFIER_HELP)
@learning.triage_options
def train_triage(**options: Any) -> None:
    """Learn noise and motion from frames labelled informative, noise or motion."""
    _train(learning.triage_recipe(options), options)


@train.command("tissue", cls=learning.GroupedHelp)
@learning.tables
@shared.output("FILE", "The model file to write.")
@click.option("--method", metavar="NAME", help=learning.TISSUE_METHODS)
@click.option(
    "--purpose",
    metavar="TEXT",
    help="Your own words on what the model is for, which every page shows. Name no patient.",
)
@click.option(
    "--found",
    type=shared.PATH,
    metavar="FILE",
    help="With --background, the label table of the frames taken to show each site's disease. "
    "[default: NAME-found.csv, beside the model]",
)
@click.option(
    "--atlas",
    is_flag=True,
    help="Store small training pictures, which reports show beside similar frames. "
    "Leave it out of a model that you will share.",
)
@learning.tissue_options
def train_tissue(**options: Any) -> None:
    """Learn your own tissue classes from tables with the columns path, label and patient."""
    output = options["output"]
    found = options["found"] or output.parent / f"{output.stem}-found.csv"
    if _train(learning.tissue_recipe(options), options, found).found:
        say(f"Frames taken to show a disease: {found}")


def _train(
    recipe: TriageRecipe | TissueRecipe, options: Mapping[str, Any], found: Path | None = None
) -> Training:
    from endosift.models.tissue import TissueModel
    from endosift.workflows.train import run_training

    with showing_progress() as progress:
        labels = learning.as_labels(options, progress)
        training = run_training(
            labels, recipe, options["output"], found=found, force=options["force"]
        )
    counts = ", ".join(f"{name} {count}" for name, count in training.rows_by_label.items())
    for sentence in (f"Rows by label: {counts}.", *training.warnings):
        note(sentence)
    if isinstance(training.model, TissueModel):
        say(training.model.card()["accuracy"])
    say(f"Model: {options['output']}")
    return training

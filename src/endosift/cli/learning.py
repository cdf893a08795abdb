"""What the train and evaluate commands share: their options, and the recipes made from them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from endosift.cli import options as shared

if TYPE_CHECKING:
    from endosift.models.tissue_recipes import TissueRecipe
    from endosift.models.triage import TriageRecipe
    from endosift.pipeline.tasks import Progress
    from endosift.workflows.train import Labels

TRIAGE_METHODS = click.Choice(["default", "silbp", "lbp", "glcm"], case_sensitive=False)
CLASSIFIERS = click.Choice(["forest", "svm", "rbf", "lda", "logistic"], case_sensitive=False)
CLASSIFIER_HELP = "What learns from the features; rbf is a kernel SVM. [default: the method's own]"
TISSUE_METHODS = (
    "How frames are described: default; deep, which adds a pretrained network; the codebook "
    "methods bow, sc, llc and lsc; or the whole-frame textures lbp, glcm and silbp."
)

_SECTIONS = {
    "Testing": "split n_folds group_by allow_leaks learning_curve sweep centred",
    "Training": (
        "found classifier window prune diameter square contrast backbone signed subsample seed"
    ),
    "Reading the recordings": None,
    "Running": "force jobs scheduler",
    "Codebook methods (bow, sc, llc, lsc)": (
        "descriptor patch step n_words tree k penalty sigma solver pooling"
    ),
    "Texture methods (lbp, glcm, silbp)": "radius n_points distance levels order",
}
_reading = shared.together(
    click.option(
        "--patient-from",
        metavar="PATTERN|LEVEL",
        help='Take the patient from each path: a pattern such as "im_*_{patient}.png", or a folder '
        "level (1 holds the file).",
    ),
    shared.stills,
    shared.read_options,
)


class GroupedHelp(click.Command):
    """Lists the options in sections, after those that the command declares for itself."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        reading = [option.name for option in _reading_options.params]
        sections = {
            title: names.split() if names else reading for title, names in _SECTIONS.items()
        }
        options = [each for each in self.get_params(context) if isinstance(each, click.Option)]
        records = {each.name: row for each in options if (row := each.get_help_record(context))}
        grouped = {
            title: [records.pop(name) for name in names if name in records]
            for title, names in sections.items()
        }
        for title, rows in {"Main options": list(records.values()), **grouped}.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=24)


@click.command()
@_reading
def _reading_options() -> None:
    """Never run: it collects the options on reading, whichever they are, for `GroupedHelp`."""


tables = click.argument("tables", nargs=-1, required=True, type=shared.PATH, metavar="LABELS...")
_common = shared.together(
    shared.texture,
    click.option("--square", is_flag=True, help="Use only the square inscribed in the disc."),
    click.option(
        "--contrast",
        type=click.Choice(["frame", "recording"]),
        help="Stretch each frame by itself, or a whole recording alike. [default: frame]",
    ),
    click.option("--seed", type=int, metavar="N", help="Fixes every random choice. [default: 0]"),
    _reading,
    shared.workers,
)
triage_options = shared.together(
    click.option("--signed", is_flag=True, help="Keep the sign of the change between frames."),
    click.option("--subsample", type=int, metavar="N", help="Train on 1 informative frame in N."),
    _common,
)
_coding = shared.together(
    click.option(
        "--descriptor",
        metavar="NAME",
        help="What describes each patch: sift, hog, lbp or gabor. [default: sift]",
    ),
    click.option("--patch", type=int, metavar="PX", help="The side of a patch. [default: 20]"),
    click.option(
        "--step", type=int, metavar="PX", help="The distance between patches. [default: 10]"
    ),
    click.option(
        "--words", "n_words", type=int, metavar="N", help="The codebook's size. [default: 256]"
    ),
    click.option("--tree", is_flag=True, help="Arrange the words in a tree, to search it faster."),
    click.option(
        "-k",
        "--k",
        type=int,
        metavar="N",
        help="How many of the nearest words may code a patch. [default: llc 5, lsc 10]",
    ),
    click.option(
        "--penalty", type=float, help="The weight of sparsity or locality, lambda. [default: 0.1]"
    ),
    click.option(
        "--sigma",
        type=float,
        help="How slowly a word's cost grows with its distance, in llc and lsc. [default: 0.5]",
    ),
    click.option(
        "--solver",
        type=click.Choice(["active-set", "admm"]),
        help="How sc and lsc find their codes; admm is the paper's. [default: active-set]",
    ),
    click.option(
        "--pooling",
        type=click.Choice(["mean", "max"]),
        help="How the codes of a frame's patches are joined. [default: mean]",
    ),
)
tissue_options = shared.together(
    click.option(
        "--background",
        metavar="CLASS",
        help="The healthy class, which any site may show. Another label for a whole recording or "
        'folder then means "somewhere in this site", and a site takes the disease that it shows.',
    ),
    click.option("--classifier", type=CLASSIFIERS, help=CLASSIFIER_HELP),
    click.option(
        "--prune",
        metavar="P%|BITS",
        help="Reject frames whose entropy is under this percentile or value. [default: off]",
    ),
    click.option(
        "--window",
        type=int,
        metavar="N",
        help="How many distinct frames vote on each frame's tissue. [default: 5]",
    ),
    click.option(
        "--diameter",
        type=float,
        metavar="PX",
        help="Resize the field to this before describing it. [default: the method's own]",
    ),
    click.option(
        "--backbone",
        metavar="NAME|DIR",
        help="The pretrained network of the deep method. [default: facebook/dinov2-small]",
    ),
    _coding,
    _common,
)


def as_labels(options: Mapping[str, Any], progress: Progress) -> Labels:
    from endosift.pipeline.tasks import Workers
    from endosift.workflows.train import Labels

    read_options, workers = shared.as_reading(options), shared.pick(Workers, options)
    return Labels(options["tables"], read_options, workers, progress, options["patient_from"])


def triage_recipe(options: Mapping[str, Any]) -> TriageRecipe:
    from endosift.models.textures import TextureSettings
    from endosift.models.triage import TriageRecipe

    return shared.pick(TriageRecipe, options, texture=shared.pick(TextureSettings, options))


def tissue_recipe(options: Mapping[str, Any]) -> TissueRecipe:
    from endosift.models.textures import TextureSettings
    from endosift.models.tissue_recipes import CodingSettings, TissueRecipe

    coding, texture = shared.pick(CodingSettings, options), shared.pick(TextureSettings, options)
    method = options["method"] and options["method"].lower()
    return shared.pick(TissueRecipe, options, method=method, coding=coding, texture=texture)

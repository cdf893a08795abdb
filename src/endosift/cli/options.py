"""Options that several commands share, and turning parsed options into settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from endosift.errors import InputError
from endosift.io import TABLE_SUFFIXES

if TYPE_CHECKING:
    from endosift.pipeline.recordings import Analysis, ReadOptions

_Settings = TypeVar("_Settings")
_Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path)

# Spelt out here, since the module that defines them imports NumPy.
_METHODS = ("default", "deep", "bow", "sc", "llc", "lsc", "silbp", "lbp", "glcm")
_FURTHER_VALUES: dict[str, Callable[[str], bool]] = {
    "--method": lambda word: word.lower() in _METHODS,
    "--labels": lambda word: word.lower().endswith(TABLE_SUFFIXES),
    "--scores": lambda word: word.lower().endswith(TABLE_SUFFIXES),
}


class SeveralValues(click.Command):
    """Reads `--method a b`, `--method a,b` and `--labels a.csv b.csv` as the option repeated."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for word in args:
            option = spelled[-2] if len(spelled) > 1 else ""
            if spelled[-1:] == ["--method"]:
                spelled += " --method ".join(word.split(",")).split()
            elif option in _FURTHER_VALUES and _FURTHER_VALUES[option](word):
                spelled += [option, word]
            else:
                spelled.append(word)
        return super().parse_args(context, spelled)


def together(*decorators: _Decorator) -> _Decorator:
    """Several options as one decorator, in the order given."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def output(metavar: str, text: str) -> _Decorator:
    """`-o` and `--force`."""
    return together(
        click.option("-o", "--output", type=PATH, required=True, metavar=metavar, help=text), force
    )


force = click.option("--force", is_flag=True, help="Replace earlier results.")
recordings = click.argument("inputs", nargs=-1, required=True, metavar="RECORDING...")
bundle = click.option("--bundle", type=PATH, metavar="FILE", help="The bundle of raw frames.")
stills = click.option("--stills", is_flag=True, help="The images are unrelated, not a film.")
tissue_model = click.option(
    "--tissue-model", type=PATH, metavar="FILE", help="A trained tissue model."
)
corrections = click.option(
    "--labels", type=PATH, multiple=True, metavar="TABLE", help="Labels that override the verdicts."
)
pixel_size = click.option("--pixel-size", type=float, metavar="UM", help="Micrometres per pixel.")
fps = click.option("--fps", type=float, help="Frames a second.")
axes = together(
    click.option(
        "--channel",
        type=click.IntRange(0),
        metavar="N",
        help="Read this channel, from 0, of a file with several. In colour: red, green, blue.",
    ),
    click.option(
        "--plane",
        type=click.IntRange(0),
        metavar="N",
        help="Read this plane in depth, from 0, of a file with several at each time.",
    ),
)
read_options = together(
    axes,
    bundle,
    click.option(
        "--field",
        metavar="X,Y,D",
        help="Use this disc, or LEFT,TOP,WIDTH,HEIGHT, less any text on it. full keeps every "
        "pixel, text included. [default: found]",
    ),
    pixel_size,
    click.option(
        "--scale-bar",
        type=float,
        metavar="UM",
        help="Measure the pixel size from the burnt-in scale bar, which is this many micrometres.",
    ),
    click.option("--pitch", type=float, metavar="PX", help="Pixels between cores."),
    fps,
    click.option("--width", type=int, metavar="PX", help="Of an .mkt file with no metadata."),
    click.option(
        "--reconstructed", is_flag=True, help="Do not refuse frames that seem to show cores."
    ),
)
models = together(
    tissue_model,
    click.option(
        "--triage-model", type=PATH, metavar="FILE", help="In place of the built-in triage."
    ),
    click.option("--no-triage", is_flag=True, help="Keep every lit frame."),
    click.option(
        "--window", type=int, metavar="N", help="Distinct frames that vote. [default: the model's]"
    ),
)
workers = together(
    click.option("-j", "--jobs", type=int, metavar="N", help="Processes. [default: one a core]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
)
texture = together(
    click.option(
        "--radius", type=int, metavar="PX", help="Of the LBP ring. [default: the core pitch]"
    ),
    click.option(
        "--n-points", type=int, metavar="N", help="Samples on that ring. [default: 8 x the radius]"
    ),
    click.option(
        "--distance",
        type=int,
        metavar="PX",
        help="Between the pixels that GLCM pairs. [default: the core pitch]",
    ),
    click.option("--levels", type=int, metavar="N", help="Grey levels in GLCM. [default: 32]"),
    click.option(
        "--order", type=int, metavar="N", help="Which ring of cores SILBP reads. [default: 1]"
    ),
)


def pick(kind: type[_Settings], options: Mapping[str, Any], **extra: Any) -> _Settings:
    """Settings from the options of the same names; those not given keep their defaults."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    given = {name: value for name, value in {**options, **extra}.items() if value is not None}
    try:
        return kind(**{name: value for name, value in given.items() if name in names})
    except InputError as error:
        raise click.UsageError(str(error)) from None


def as_reading(options: Mapping[str, Any]) -> ReadOptions:
    from endosift.models.loading import as_bundle
    from endosift.pipeline.recordings import ReadOptions
    from endosift.pipeline.settings import Settings

    return ReadOptions(pick(Settings, options), as_bundle(options["bundle"]))


def as_analysis(options: Mapping[str, Any]) -> Analysis:
    """From the `models` and `read_options` options."""
    if options["no_triage"] and options["triage_model"]:
        raise click.UsageError("Give --triage-model or --no-triage, not both.")
    from endosift.models.loading import as_tissue_model, as_triage_model
    from endosift.pipeline.recordings import Analysis

    triage = None if options["no_triage"] else as_triage_model(options["triage_model"] or "builtin")
    return Analysis(as_tissue_model(options["tissue_model"]), triage, as_reading(options))

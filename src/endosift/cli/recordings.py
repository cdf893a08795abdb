"""The commands that read recordings: info, analyze, export and features."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from endosift._wording import counted
from endosift.cli import options as shared
from endosift.cli.progress import note, say, showing_progress
from endosift.errors import InputError

if TYPE_CHECKING:
    from endosift.pipeline.tasks import Progress
    from endosift.workflows.analyze import Outcome
    from endosift.workflows.cohort import Cohort


@click.command()
@shared.recordings
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--chunks", is_flag=True, help="List an .mkt file's structure, for a bug report.")
@shared.stills
@shared.read_options
def info(inputs: tuple[str, ...], as_json: bool, chunks: bool, **options: Any) -> None:
    """Show the size, length, rate and field of recordings."""
    from endosift.io.discovery import find_recordings
    from endosift.workflows.info import describe_chunks, describe_recording

    read_options, failed = shared.as_reading(options), False
    for path in find_recordings(inputs, stills=options["stills"]):
        try:
            facts = describe_chunks(path) if chunks else describe_recording(path, read_options)
        except InputError as error:
            note(f"Error: {error}")
            failed = True
        else:
            say(json.dumps(facts) if as_json else _chunk_text(facts) if chunks else _text(facts))
    sys.exit(int(failed))


@click.command(cls=shared.SeveralValues)
@shared.recordings
@shared.output("DIR", "The folder for results. Running again resumes.")
@shared.models
@click.option("--centred", is_flag=True, help="Centre the voting window on each frame.")
@shared.stills
@shared.corrections
@click.option("--report/--no-report", default=True, help="Write the HTML pages.")
@click.option("--full-frames", is_flag=True, help="Write full-size pictures beside each report.")
@click.option("--anonymous-names", is_flag=True, help="Keep file names out of the results.")
@click.option(
    "--update",
    is_flag=True,
    help="Redo only results that are out of date: of a changed file, model, setting or version.",
)
@shared.read_options
@shared.workers
def analyze(
    inputs: tuple[str, ...], output: Path, labels: tuple[Path, ...], **options: Any
) -> None:
    """Triage every frame and, with a model, name its tissue.

    RECORDING is a file, a folder (searched with its subfolders) or a pattern such as "*.mkt".
    """
    from endosift.pipeline.tasks import Workers
    from endosift.workflows.cohort import analyze_cohort

    analysis, workers = shared.as_analysis(options), shared.pick(Workers, options)
    flags = ("report", "full_frames", "anonymous_names", "update", "force")
    with showing_progress() as progress:
        cohort = analyze_cohort(
            inputs,
            output,
            tissue_model=analysis.tissue_model,
            triage_model=analysis.triage_model,
            bundle=analysis.read_options.bundle,
            settings=analysis.read_options.settings,
            labels=labels,
            jobs=workers.jobs,
            scheduler=workers.scheduler,
            progress=_one_bar(progress),
            on_outcome=_report_outcome,
            **{name: options[name] for name in flags},
        )
    _report_cohort(cohort, has_pages=options["report"])
    sys.exit(int(bool(cohort.failed)))


@click.command(cls=shared.SeveralValues)
@click.argument("inputs", nargs=-1, metavar="[RECORDING]...")
@click.option(
    "--results",
    type=shared.PATH,
    required=True,
    metavar="DIR[/NAME]",
    help="The results of analyze: a whole cohort's folder, or one recording's within it.",
)
@shared.output("PATH", "A .tif or .mp4 file, or a folder: for images, or for a cohort's exports.")
@click.option(
    "--keep",
    "--tissue",
    "--class",
    default="informative",
    metavar="NAME",
    show_default=True,
    help="The tissue class or quality to write.",
)
@click.option(
    "--views", is_flag=True, help="Write only the best frame of each different view of the tissue."
)
@click.option(
    "--format",
    type=click.Choice(["tif", "mp4", "images"]),
    help="What each recording of a cohort becomes. [default: tif; images for stills]",
)
@shared.corrections
@shared.bundle
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="How many recordings to export at once. [default: one a core]",
)
def export(inputs: tuple[str, ...], output: Path, **options: Any) -> None:
    """Write the kept frames, without repeats and blank outside the field.

    RECORDING is as for analyze. Without one, all recordings that have results are exported from
    where you analysed them.
    """
    from endosift.workflows.export import export

    with showing_progress() as progress:
        done = export(inputs or None, output, progress=_one_bar(progress), **options)
    for warning in done.warnings:
        note(f"Warning: {warning}")
    for error in done.errors:
        note(f"Error: {error}")
    of_several = f" of {len(done.counts)} recordings" * (len(done.counts) > 1)
    say(f"Wrote {counted(done.n_frames, 'frame')}{of_several} to {output}")
    sys.exit(int(bool(done.errors)))


@click.command()
@shared.recordings
@click.option(
    "--descriptor",
    metavar="NAME",
    help="lbp, glcm, silbp, entropy, default, deep; mean patch: sift, hog, gabor, mean-lbp.",
)
@shared.tissue_model
@shared.output("TABLE", "The CSV file to write.")
@shared.texture
@shared.stills
@shared.read_options
def features(inputs: tuple[str, ...], output: Path, descriptor: str | None, **options: Any) -> None:
    """Write a descriptor, or a tissue model's features, for every frame.

    Give a label table in place of recordings to get its labelled frames, each with its label,
    patient and quality.
    """
    if (descriptor is None) == (options["tissue_model"] is None):
        raise click.UsageError("Give either --descriptor or --tissue-model.")
    from endosift.models.loading import as_tissue_model
    from endosift.models.textures import TextureSettings
    from endosift.workflows.feature_table import write_features

    with showing_progress() as progress:
        warnings = write_features(
            inputs,
            output,
            as_tissue_model(options["tissue_model"]) or str(descriptor).lower(),
            shared.as_reading(options),
            texture=shared.pick(TextureSettings, options),
            force=options["force"],
            progress=progress,
        )
    for warning in warnings:
        note(f"Warning: {warning}")
    say(f"Wrote {output}")


def _one_bar(progress: Progress) -> Progress:
    """Show the count of recordings if there are several, and else the frames of the only one."""
    are_several = False

    def report(step: str, done: int, total: int | None) -> None:
        nonlocal are_several
        if step == "Recordings":
            are_several = total != 1
        if (step == "Recordings") == are_several:
            progress(step, done, total)

    return report


def _report_cohort(cohort: Cohort, *, has_pages: bool) -> None:
    for warning in cohort.warnings:
        note(f"Warning: {warning}")
    n_failed, (first, *others) = len(cohort.failed), cohort.outcomes
    if n_failed <= len(others):
        page = "index.html" if others else Path(first.name, "report.html")
        say(f"Report: {cohort.folder / page}" if has_pages else f"Tables: {cohort.folder}")
    if n_failed and others:
        note(f"{n_failed} of {len(cohort.outcomes)} recordings failed.")


def _report_outcome(outcome: Outcome) -> None:
    if outcome.summary is None:
        note(f"Error: {outcome.error}")
        return
    summary = outcome.summary
    for warning in summary["warnings"]:
        note(f"Warning: {warning}")
    is_renamed = summary["source"] != outcome.path.resolve().name
    line = f"{outcome.name} ({outcome.path})" if is_renamed else outcome.name
    line += f": {counted(summary['n_frames'], 'frame')}, {summary['n_distinct']} distinct: "
    line += ", ".join(f"{count} {quality}" for quality, count in summary["counts"].items())
    if verdict := summary["verdict"]:
        from endosift.models.verdicts import SiteVerdict

        line += f"; {SiteVerdict(*map(verdict.get, SiteVerdict._fields))}"
    say(line + " (already done)" * outcome.skipped)


def _text(facts: dict[str, Any]) -> str:
    field = facts["field"]
    lines = {
        "format": facts["format"],
        "frames": f"{facts['n_frames']} of {facts['width']}x{facts['height']}, {facts['dtype']}",
        "rate": facts["fps"] and f"{facts['fps']:.5g} frames a second",
        "pixel size": facts["pixel_size"] and f"{facts['pixel_size']:.4g} micrometres",
        "field": field and "{kind}, {diameter:g} px across, centre {centre}".format(**field),
        **({"note": " ".join(facts["warnings"])} if facts["warnings"] else {}),
    }
    return "\n".join([facts["path"], *(f"  {k:<11} {v or 'unknown'}" for k, v in lines.items())])


def _chunk_text(facts: dict[str, Any]) -> str:
    lines = (
        ", ".join(f"{key} {value}" for key, value in chunk.items()) for chunk in facts["chunks"]
    )
    return "\n".join(lines)

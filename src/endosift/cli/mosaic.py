"""The command that blends frames into mosaics."""

import sys
from pathlib import Path
from typing import Any

import click

from endosift._wording import counted
from endosift.cli import options as shared
from endosift.cli.progress import note, say, showing_progress


@click.command()
@shared.recordings
@shared.output("DIR", "The folder that gets a folder of mosaics for each recording.")
@shared.models
@shared.read_options
def mosaic(inputs: tuple[str, ...], output: Path, force: bool, **options: Any) -> None:
    """Blend the kept frames into pictures of the whole site.

    With a tissue model, each mosaic also gets a map of its tissue classes.

    RECORDING is a file, a folder (searched with its subfolders) or a pattern such as "*.mkt".
    """
    from endosift.io.discovery import find_recordings
    from endosift.workflows.mosaic import write_mosaics

    analysis, paths, failed = shared.as_analysis(options), find_recordings(inputs), False
    with showing_progress() as progress:
        for written in write_mosaics(paths, output, analysis, progress, force=force):
            for warning in written.warnings:
                note(f"Warning: {written.folder.name}: {warning}")
            if written.error is None:
                say(f"Wrote {counted(written.n_mosaics, 'mosaic')} to {written.folder}")
            else:
                note(f"Error: {written.error}")
                failed = True
    sys.exit(int(failed))

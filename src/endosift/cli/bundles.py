"""The commands for raw fibre bundles: calibrate and reconstruct."""

import json
from pathlib import Path
from typing import Any

import click

from endosift._wording import counted
from endosift.cli import options as shared
from endosift.cli.progress import note, say, showing_progress

_CALIBRATED = """\
{n_cores} cores ({n_dead} dead), {pitch:g} px apart, in a bundle {diameter:g} px across
Bundle: {bundle}
Check it in: {picture}"""


@click.command()
@click.argument("flat", type=shared.PATH)
@shared.output("FILE", "The bundle file to write. A picture for checking goes beside it.")
@click.option("--dark", type=shared.PATH, metavar="IMAGE", help="Taken with the light off.")
@click.option("--centres", type=shared.PATH, metavar="CSV", help="Known cores, in columns x and y.")
@shared.axes
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def calibrate(flat: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Find a bundle's cores in a flat field: an image, or a recording to average."""
    from endosift.workflows.calibrate import calibrate

    with showing_progress():
        facts = calibrate(flat, output, **options)
    for warning in facts["warnings"]:
        note(f"Warning: {warning}")
    say(json.dumps(facts) if as_json else _CALIBRATED.format(**facts))


@click.command()
@click.argument("recording", type=shared.PATH)
@click.option("--bundle", type=shared.PATH, required=True, metavar="FILE", help="From calibrate.")
@shared.output("PATH", "A .tif or .mp4 file, or a folder for images.")
@click.option("--size", type=click.IntRange(16, 8192), metavar="PX", help="The side of the grid.")
@shared.pixel_size
@shared.fps
@shared.axes
def reconstruct(recording: Path, bundle: Path, output: Path, **options: Any) -> None:
    """Interpolate raw frames between their cores, onto a grid."""
    from endosift.workflows.reconstruct import reconstruct

    with showing_progress() as progress:
        count = reconstruct(recording, bundle, output, progress=progress, **options)
    say(f"Wrote {counted(count, 'frame')} to {output}")

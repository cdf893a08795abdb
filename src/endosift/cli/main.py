"""The `endosift` command. Each subcommand imports what it needs when it runs."""

import os
import sys
from typing import Any

import click

from endosift._version import __version__
from endosift.cli import bundles, evaluate, recordings, simulation, train
from endosift.cli.app import app
from endosift.cli.live import live
from endosift.cli.mosaic import mosaic
from endosift.cli.progress import printable, show_log, with_flags
from endosift.errors import InputError


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # On Windows, Click would take `clip[1].tif` for a pattern, and open `clip1.tif`.
        options["windows_expand_args"] = False
        return super().main(*arguments, **options)

    def invoke(self, context: click.Context) -> Any:
        # Frames are small, so BLAS threads only get in the way; this must precede importing NumPy.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        show_log()
        try:
            return super().invoke(context)
        except InputError as error:
            raise click.ClickException(printable(with_flags(str(error)))) from None

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="endosift")
def main() -> None:
    """Sift optical endomicroscopy: reject noise and motion, and name the tissue in the rest.

    For research; not a medical device.
    """


for _command in (
    app,
    *(simulation.demo, recordings.info, recordings.analyze, mosaic, recordings.export, live),
    *(train.train, evaluate.evaluate, bundles.calibrate, bundles.reconstruct),
    *(recordings.features, simulation.simulate),
):
    main.add_command(_command)

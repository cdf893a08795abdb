"""The command that opens the app."""

import threading
import webbrowser
from pathlib import Path

import click

from endosift.cli import options as shared
from endosift.cli.progress import note, say, stop_requests


@click.command()
@click.argument("folder", type=shared.PATH, required=False)
@click.option("--browser/--no-browser", default=True, help="Open the app in your web browser.")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N",
    help="Serve the app on this port of 127.0.0.1. [default: 8417, or a free one]",
)  # fmt: skip
def app(folder: Path | None, browser: bool, port: int | None) -> None:
    """Do a whole study in the browser: analyse, label, train and export.

    FOLDER holds the recordings; without it, the app asks. The address is printed on stdout.
    """
    from endosift.web.app import serve_app

    quit = threading.Event()
    with stop_requests() as requested, serve_app(folder, port, quit) as address:
        say(address)
        note(
            "Keep this window open while you work. To stop, press Quit in the page, or Ctrl-C here."
        )
        if browser:
            # With a browser that runs in the terminal, this call lasts until that is closed.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        while not requested() and not quit.wait(0.1):
            pass

"""The command that analyses frames as they come: live."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from endosift.cli import options as shared
from endosift.cli.progress import note, say, stop_requests

if TYPE_CHECKING:
    from endosift.live.state import Delivery
    from endosift.pipeline.results import FrameResult


_port = click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N",
    help="Serve the page on this port of 127.0.0.1. [default: a free one]",
)  # fmt: skip


def _pairs(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("give KEY=VALUE, such as video_size=640x480.")
    return dict(text.split("=", 1) for text in texts)


@click.command()
@click.argument("source")
@shared.models
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each frame.")
@click.option("--page/--no-page", default=True, help="Serve the live page on this computer.")
@_port
@click.option("--stay", is_flag=True, help="Keep the page up after the source ends, until Ctrl-C.")
@click.option("-o", "--output", type=shared.PATH, metavar="DIR", help="Write results to DIR/NAME.")
@click.option("--report/--no-report", default=True, help="With -o, write the report too.")
@shared.force
@click.option(
    "--max-lag", type=float, metavar="SECONDS",
    help="Drop frames when this far behind; with inf, the source waits. [default: 1]",
)  # fmt: skip
@click.option("--speed", type=float, metavar="X", help="Replay a file X times faster. [default: 1]")
@click.option("--format", metavar="NAME", help="Of a device: v4l2, dshow, avfoundation...")
@click.option(
    "--input-option", "options", multiple=True, metavar="KEY=VALUE", callback=_pairs,
    help="An FFmpeg option for a device or stream. May be repeated.",
)  # fmt: skip
@shared.stills
@shared.read_options
def live(source: str, as_json: bool, page: bool, port: int | None, **options: Any) -> None:
    """Give each frame its verdict as it comes, and show it on a page.

    SOURCE is a capture device, a stream's address, a folder that is being filled with images, or
    a file, which is replayed at its own pace.
    """
    from endosift.live.opening import open_source
    from endosift.live.settings import LiveSettings
    from endosift.web.live import serve_live
    from endosift.workflows.live import LiveOutputs, run_live

    settings, outputs = shared.pick(LiveSettings, options), shared.pick(LiveOutputs, options)
    analysis = shared.as_analysis(options)
    opened = open_source(source, analysis.read_options.settings, settings)
    printer = _Printer(as_json, analysis.tissue_model.classes if analysis.tissue_model else ())
    with stop_requests() as requested:
        run_live(
            opened, analysis, settings, outputs, sink=printer, note=_note,
            should_stop=lambda: requested() or printer.closed,
            page=partial(serve_live, port=port or 0) if page else None,
        )  # fmt: skip


class _Printer:
    """Prints every result as JSON, or else a line whenever the verdict changes."""

    def __init__(self, as_json: bool, classes: Sequence[str]) -> None:
        self.closed = False
        self._as_json, self._classes = as_json, classes
        self._verdict = ""

    def __call__(self, deliveries: Sequence[Delivery]) -> None:
        lines = list(filter(None, (self._line(delivery.result) for delivery in deliveries)))
        try:
            if lines:
                say("\n".join(lines))
        except OSError:
            # The reader has gone, as after `| head`. The tables must still be finished.
            self.closed = True
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def _line(self, result: FrameResult) -> str | None:
        if self._as_json:
            return json.dumps(result.row(self._classes))
        verdict = ", ".join(filter(None, (result.quality, result.reason, result.tissue)))
        earlier, self._verdict = self._verdict, verdict
        return None if verdict == earlier else f"frame {result.frame}: {verdict}"


def _note(message: str) -> None:
    with suppress(OSError):  # A closed terminal must not cost the tables.
        note(message)

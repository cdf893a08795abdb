"""The terminal while a job runs: messages, progress as a bar or as lines, and Ctrl-C."""

from __future__ import annotations

import logging
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from endosift.pipeline.tasks import Progress

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
_PRESSES_TO_ABORT = 4

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def with_flags(message: str) -> str:
    """A library message with each keyword that it names in backticks spelled as its option."""
    return re.sub(r"`(\w+)`", lambda name: _flags().get(name[1], name[0]), message)


@cache
def _flags() -> dict[str, str]:
    from endosift.cli.main import main

    commands: list[click.Command] = [main]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
    spellings = (flag for command in commands for option in command.params for flag in option.opts)
    return {flag[2:].replace("-", "_"): flag for flag in spellings if flag.startswith("--")}


def printable(text: str) -> str:
    """Text with its control characters spelled out, since a file's name could steer a terminal."""
    return _CONTROLS.sub(lambda character: ascii(character[0])[1:-1], text)


def note(message: str) -> None:
    click.echo(printable(with_flags(message)), file=sys.stderr)


def say(message: str) -> None:
    # Naming the stream lets a running bar print the line above itself.
    click.echo(printable(message), file=sys.stdout)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Yield the callback that workflows report to."""
    with _bar() if sys.stderr.isatty() else nullcontext(_Lines()) as report:
        yield report


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Turn Ctrl-C and its kin into a request, so that nothing is cut off half written."""
    received: list[int] = []

    def on_signal(number: int, frame: object) -> None:
        received.append(number)
        if len(received) >= _PRESSES_TO_ABORT:
            raise KeyboardInterrupt

    numbers = [getattr(signal, name) for name in _STOP_SIGNALS if hasattr(signal, name)]
    earlier = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        # Under nohup, a hang-up is meant to be ignored.
        if number == signal.SIGINT or earlier[number] != signal.SIG_IGN:
            signal.signal(number, on_signal)
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def show_log() -> None:
    """Print what the library logs, such as that kernels are being compiled."""
    logger = logging.getLogger("endosift")
    logger.setLevel(logging.INFO)
    logger.addHandler(_NOTES)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


_NOTES = _Notes()


class _Lines:
    def __init__(self) -> None:
        self._stage: str | None = None

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if stage != self._stage:
            self._stage = stage
            note(f"{stage}...")


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        *(progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()),
    )
    stderr = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=stderr, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:

        def report(stage: str, done: int, total: int | None) -> None:
            stage = printable(stage)
            if not bar.tasks or bar.tasks[0].description != stage:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(stage, total=total)
            bar.update(bar.task_ids[0], completed=done)

        yield report

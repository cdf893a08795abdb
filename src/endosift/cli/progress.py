"""Progress on stderr: a bar on a terminal, and a line for each stage elsewhere."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from endosift.notices import on_first_compile

if TYPE_CHECKING:
    from endosift.pipeline.tasks import Progress


def note(message: str) -> None:
    click.echo(message, file=sys.stderr)


def say(message: str) -> None:
    # Naming the stream lets a running bar print the line above itself.
    click.echo(message, file=sys.stdout)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Yield the callback that workflows report to."""
    with on_first_compile(lambda: note("Compiling kernels; this happens once after installing.")):
        if sys.stderr.isatty():
            with _bar() as report:
                yield report
        else:
            yield _Lines()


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
            if not bar.tasks or bar.tasks[0].description != stage:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(stage, total=total)
            bar.update(bar.task_ids[0], completed=done)

        yield report

"""A whole live run: a source, its page, and its tables."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import sleep

import numpy as np

from endosift.errors import InputError, naming
from endosift.io.atomic import atomic_folder, locked
from endosift.io.locations import remember
from endosift.live.commentary import Commentary
from endosift.live.session import Session, Sink
from endosift.live.settings import LiveSettings
from endosift.live.source import Source
from endosift.live.state import LiveState
from endosift.pipeline.analyzer import AnalyzedFrame, Analyzer
from endosift.pipeline.recordings import Analysis
from endosift.workflows.results_folder import ResultsWriter

#: Shows a run's state under its source's name while the context lasts, and gives its address.
Page = Callable[[LiveState, str], AbstractContextManager[str]]


@dataclass(frozen=True)
class LiveOutputs:
    """What a live run leaves behind.

    Attributes
    ----------
    stay
        Keep the page up after the source has ended, until the run is stopped.
    output, report, force
        The folder under which `NAME/` gets the tables and, if asked for, the report.
    """

    stay: bool = False
    output: Path | None = None
    report: bool = True
    force: bool = False


def run_live(
    source: Source,
    analysis: Analysis,
    live: LiveSettings,
    outputs: LiveOutputs,
    *,
    sink: Sink,
    note: Callable[[str], None],
    should_stop: Callable[[], bool],
    page: Page | None = None,
) -> None:
    """Analyse a source until it ends, fails, or `should_stop`.

    Results go to `sink`, and sentences about the run to `note`. However the run ends, the tables
    are completed with the frames so far; only then is a failure raised.
    """
    analyzer = _analyzer(source, analysis)
    state, failure = LiveState(analyzer.classes, model=analyzer.tissue_model), None
    with ExitStack() as serving:
        address = page and serving.enter_context(page(state, source.name))
        with _tables(source, analyzer, state, outputs, note) as write:
            if address:
                note(f"Live page: {address}")
            session = Session(analyzer, state, [sink, write, Commentary(source, state, note)])
            try:
                with naming(source.shown), _warmed_up(analyzer, source):
                    note("Ready. Ctrl-C stops the run.")
                    session.run(source, live.max_lag, should_stop)
                state.end("stopped" if should_stop() else "ended")
            except Exception as error:
                failure = error
                state.end("failed", str(error))
                source.warnings.append("The run failed; these are the frames before that.")
            note(_closing_words(state))
        while address and outputs.stay and not should_stop():
            sleep(0.1)
    if failure is not None:
        raise failure


def _analyzer(source: Source, analysis: Analysis) -> Analyzer:
    read_options = analysis.read_options.at_pixel_size(source.pixel_size)
    return Analyzer(
        analysis.tissue_model,
        triage_model=analysis.triage_model,
        bundle=read_options.bundle,
        settings=read_options.settings,
    )


@contextmanager
def _warmed_up(analyzer: Analyzer, source: Source) -> Iterator[None]:
    if source.example is None:
        for dtype in (np.uint8, np.uint16):
            analyzer.warm_up(dtype=dtype)
    else:
        analyzer.warm_up(source.example.shape, source.example.dtype)
    # A full collection over all that Numba has loaded would take as long as several frames.
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@contextmanager
def _tables(
    source: Source,
    analyzer: Analyzer,
    state: LiveState,
    outputs: LiveOutputs,
    note: Callable[[str], None],
) -> Iterator[Sink]:
    """Yield a sink that writes the results folder, which appears when the context ends."""
    if outputs.output is None:
        yield lambda deliveries: None
        return
    target, path = outputs.output / source.name, source.path and source.path.resolve()
    if path and path.is_relative_to(target.resolve()):
        raise InputError(f"{target}: the results would replace the source. Name another folder.")
    with (
        suppress(_NoFramesError),
        # Otherwise `analyze` would take the unfinished tables for a killed run's, and clear them.
        locked(outputs.output),
        atomic_folder(target, force=outputs.force) as folder,
        ResultsWriter(folder, analyzer, report=outputs.report) as writer,
    ):
        yield lambda deliveries: writer.add(AnalyzedFrame(d.result, d.frame) for d in deliveries)
        if not state.n_frames:
            raise _NoFramesError
        name, digest = path.name if path else None, _digest(source)
        if outputs.report and path and digest:
            remember(path.name, digest, path)
        facts = {"source": name, "fps": source.fps, "warnings": source.warnings}
        writer.finish(
            source.name, name, source.files() if digest else (), input_digest=digest, **facts
        )
    if state.n_frames:
        note(f"Results: {target}")


def _digest(source: Source) -> str | None:
    with suppress(InputError):  # An acquisition program may delete its older images.
        return source.digest()
    return None


class _NoFramesError(Exception):
    """Leaves earlier results as they were, when a run had no frame to put in their place."""


def _closing_words(state: LiveState) -> str:
    counts = ", ".join(f"{count} {quality}" for quality, count in state.counts.items())
    ending = f"{state.status.capitalize()} after {state.n_frames} frames"
    return f"{ending}; repeats aside, {counts}." if counts else f"{ending}."

"""The folder of one recording's results: its tables, its summary and its report."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

from endosift._version import __version__
from endosift.errors import InputError
from endosift.geometry.view import View
from endosift.io.tables import TableWriter, read_table, write_table
from endosift.pipeline.analyzer import AnalyzedFrame, Analyzer
from endosift.pipeline.field_log import FieldLog
from endosift.pipeline.results import FrameResult, columns
from endosift.pipeline.stages import FrameWithNeighbours
from endosift.pipeline.tally import SEGMENT_COLUMNS, Tally

if TYPE_CHECKING:
    from endosift.mosaics.building import MosaicBuilder
    from endosift.pipeline.recordings import Analysis
    from endosift.report.previews import Previews


class ResultsWriter:
    """Writes results as they stream out of an `Analyzer`.

    Use it as a context manager on a folder from `atomic_folder`: `add` each pair, then `finish`.

    Parameters
    ----------
    folder : Path
    analyzer : Analyzer
    report : bool
        Keep what the report needs, and write it.
    full_frames : bool
        Write full-size pictures beside the report.
    """

    def __init__(
        self, folder: Path, analyzer: Analyzer, *, report: bool = True, full_frames: bool = False
    ) -> None:
        self._folder, self._analyzer = folder, analyzer
        self._frames = TableWriter(folder / "frames.csv", columns(analyzer.classes))
        self._tally = Tally(analyzer.tissue_model)
        self._results: list[FrameResult] = []
        self._field_log = FieldLog(analyzer.settings.stills)
        self._scale: str | None = None
        self._fields = self._square_mm = 0.0
        self._previews: Previews | None = None
        self._mosaics: MosaicBuilder | None = None
        if report:
            from endosift.report.mosaics import report_builder
            from endosift.report.previews import Previews

            self._previews = Previews(folder / "frames" if full_frames else None)
            self._mosaics = report_builder(analyzer.tissue_model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._frames.close()
        if self._mosaics is not None:
            self._mosaics.close()

    def add(self, pairs: Iterable[AnalyzedFrame]) -> None:
        for result, frame in pairs:
            if frame is not None:
                self._add_picture(result, frame.view)
                self._add_place(frame)
            self._frames.write(result.row())
            self._tally.add(result)
            if self._previews is not None:
                self._results.append(result)

    def finish(
        self, name: str, label_path: str | None, files: Sequence[Path], /, **facts: Any
    ) -> dict[str, Any]:
        """Write the remaining files, and return the summary.

        `facts` go into the summary: source, fps, warnings, input_digest. `label_path` is what label
        tables made in the report call the recording, and `files` are those that it was read from.
        """
        self._frames.close()
        write_table(self._folder / "segments.csv", SEGMENT_COLUMNS, self._tally.segments)
        summary = self._summary(name) | facts
        if self._previews is not None:
            self._write_report(self._previews, summary | {"label_path": label_path}, files)
        (self._folder / "summary.json").write_text(json.dumps(summary, indent=2), encoding="ascii")
        return summary

    def _add_picture(self, result: FrameResult, view: View) -> None:
        self._field_log.add(result, view)
        if self._scale is None and self._analyzer.tissue_model is not None:
            self._scale = self._analyzer.tissue_model.scale.explain(view)
        if self._previews is not None:
            self._previews.add(result, view)

    def _add_place(self, frame: FrameWithNeighbours) -> None:
        if self._mosaics is not None:
            self._mosaics.add(frame)
        if (new_area := frame.result.new_area) and frame.result.quality == "informative":
            pixel_mm = (frame.view.pixel_size or 0) / 1000
            self._fields += new_area
            self._square_mm += new_area * int(np.count_nonzero(frame.view.mask)) * pixel_mm**2

    def _summary(self, name: str) -> dict[str, Any]:
        analyzer, settings = self._analyzer, self._analyzer.settings
        field = self._field_log.main
        verdict = self._tally.verdict(field)
        return {
            "name": name,
            "source": None,
            "n_frames": self._tally.n_frames,
            "n_distinct": self._tally.counts.total() - self._tally.counts["dropped"],
            "counts": dict(self._tally.counts),
            "area_fields": None if settings.stills else round(self._fields, 2),
            "area_mm2": float(f"{self._square_mm:.4g}") or None,
            "classes": list(analyzer.classes),
            "verdict": verdict and verdict._asdict(),
            "tissue_model": analyzer.tissue_model and analyzer.tissue_model.card(),
            "fps": settings.fps,
            "pixel_size": settings.pixel_size or self._field_log.pixel_size,
            "stills": settings.stills,
            "field": field and field.summary(),
            "fields": self._field_log.stretches,
            "scale": self._scale,
            "warnings": [],
            "version": __version__,
            "settings": asdict(settings),
            "models": model_digests(analyzer),
            "input_digest": None,
        }

    def _write_report(
        self, previews: Previews, summary: Mapping[str, Any], files: Sequence[Path]
    ) -> None:
        from endosift.report.recording import write_report

        model = self._analyzer.tissue_model
        best = previews.best()
        evidence = {
            result.frame: model.evidence(view, result.tissue)
            for result, view in best
            if model is not None and result.tissue in model.classes
        }
        write_report(
            self._folder / "report.html",
            summary=summary,
            results=self._results,
            previews=previews,
            mosaics=self._mosaics,
            field=best[0][1].field if best else self._field_log.main,
            evidence=evidence,
            stills=files if summary["stills"] and len(files) == len(self._results) else (),
        )


def model_digests(engine: Analyzer | Analysis) -> dict[str, str | None]:
    bundle = engine.bundle if isinstance(engine, Analyzer) else engine.read_options.bundle
    parts: dict[str, Any] = {
        "triage": engine.triage_model,
        "tissue": engine.tissue_model,
        "bundle": bundle,
    }
    return {name: part and part.digest for name, part in parts.items()}


def read_summary(folder: Path) -> dict[str, Any]:
    """The `summary.json` of a results folder."""
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
    except (OSError, ValueError):
        summary = None
    if not isinstance(summary, dict) or not {"counts", "settings", "models"} <= summary.keys():
        raise InputError(f"{folder}: holds no results of `endosift analyze`. Name DIR/NAME.")
    return summary


def read_results(folder: Path) -> Iterator[FrameResult]:
    """The rows of a results folder's `frames.csv`."""
    for number, row in enumerate(read_table(folder / "frames.csv"), 2):
        cells = {name: text for name, text in row.items() if text}
        odds = {name[2:]: text for name, text in cells.items() if name.startswith("p_")}
        try:
            yield msgspec.convert({**cells, "probabilities": odds}, FrameResult, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{folder / 'frames.csv'}, row {number}: {error}.") from None


def is_complete(folder: Path, summary: Mapping[str, Any], report: bool, full_frames: bool) -> bool:
    """Whether every file that was asked for is still there, with a row for every frame."""
    names = ["segments.csv", *["report.html"] * report, *["frames"] * (report and full_frames)]
    try:
        n_lines = (folder / "frames.csv").read_bytes().count(b"\n")
    except OSError:
        return False
    return n_lines > summary["n_frames"] and all((folder / name).exists() for name in names)

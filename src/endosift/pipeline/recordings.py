"""Running the engine over a file or a folder of images."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from endosift.geometry.view import Limits, View
from endosift.io.readers import open_with
from endosift.io.recording import Frame, Recording
from endosift.models.loading import as_bundle
from endosift.models.scale import needs_limits
from endosift.pipeline.analyzer import Analyzer
from endosift.pipeline.field import FieldStage
from endosift.pipeline.results import FrameResult
from endosift.pipeline.sampler import Sampler
from endosift.pipeline.sequence import check_sequence
from endosift.pipeline.settings import Settings
from endosift.pipeline.stages import Break

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle
    from endosift.models.tissue import TissueModel
    from endosift.models.triage import TriageModel


@dataclass(frozen=True)
class ReadOptions:
    """How recordings are read: what the user says about them, and their bundle if they are raw."""

    settings: Settings = field(default_factory=Settings)
    bundle: Bundle | None = None
    sampler: Sampler | None = field(default=None, compare=False)

    @classmethod
    def given(
        cls, settings: Settings | None, stills: bool, bundle: Bundle | str | PathLike[str] | None
    ) -> ReadOptions:
        """From the three arguments by which every job of the Python interface takes them."""
        settings = settings or Settings()
        return cls(replace(settings, stills=stills or settings.stills), as_bundle(bundle))

    def open(self, path: Path) -> Recording:
        return open_with(path, self.settings.hints)

    def of(self, recording: Recording, pixel_size: float | None = None) -> ReadOptions:
        """How this recording is read: at `pixel_size`, or else at the one that it states.

        Raises
        ------
        InputError
            If it is a folder of unrelated images that would be read as a film.
        """
        if recording.format == "folder" and not self.settings.stills:
            check_sequence(recording, FieldStage(self.settings, self.bundle))
        stated = None if self.settings.scale_bar else recording.pixel_size
        options = self.at_pixel_size(pixel_size or stated or self.settings.pixel_size)
        sampler = Sampler(recording.path, self.settings.hints, recording.n_frames or 0)
        return replace(options, sampler=sampler)

    def at_pixel_size(self, pixel_size: float | None) -> ReadOptions:
        return replace(self, settings=replace(self.settings, pixel_size=pixel_size))

    def in_field(
        self, frames: Iterable[Frame], limits: Limits | None = None
    ) -> Iterator[tuple[FrameResult, View | None]]:
        """Each frame as it leaves the field and repeat stages, for jobs that need no verdict."""
        analyzer = Analyzer(
            triage_model=None,
            bundle=self.bundle,
            settings=self.settings,
            limits=limits,
            sampler=self.sampler,
        )
        for item in analyzer.prepare(frames):
            if not isinstance(item, Break):
                yield item
            elif item.result is not None:
                yield item.result, None

    def views(self, frames: Iterable[Frame]) -> Iterator[View]:
        """The distinct frames within their field."""
        return (view for row, view in self.in_field(frames) if view and row.repeat_of is None)

    def limits(self, recording: Iterable[Frame]) -> Limits:
        """The 0.5 and 99.5 percentiles within the field, over the whole recording."""
        quantiles = [
            view.levels[np.linspace(0, view.levels.size - 1, 400).astype(int)]
            for view in self.views(recording)
        ]
        low, high = np.percentile(quantiles or [0], [0.5, 99.5])
        return float(low), float(high)


@dataclass(frozen=True)
class Analysis:
    """Everything that decides the results of a recording."""

    tissue_model: TissueModel | None = None
    triage_model: TriageModel | None = None
    read_options: ReadOptions = field(default_factory=ReadOptions)

    def analyzer(
        self,
        recording: Recording,
        pixel_size: float | None = None,
        *,
        shares_contrast: bool = False,
    ) -> Analyzer:
        """An engine for one recording, at `pixel_size` or else at the one that it states."""
        analysis = replace(self, read_options=self.read_options.of(recording, pixel_size))
        return analysis.analyzer_of(recording, shares_contrast=shares_contrast)

    def analyzer_of(self, frames: Iterable[Frame], *, shares_contrast: bool = False) -> Analyzer:
        """An engine for frames that can be read more than once.

        `shares_contrast` measures the recording's contrast map even if neither model needs it.
        """
        read_options = self.read_options
        shares_contrast |= needs_limits(self.tissue_model, self.triage_model)
        return Analyzer(
            self.tissue_model,
            triage_model=self.triage_model,
            bundle=read_options.bundle,
            settings=read_options.settings,
            limits=read_options.limits(frames) if shares_contrast else None,
            sampler=read_options.sampler,
        )

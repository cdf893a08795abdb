"""The mosaics of a recording: in memory, or written to a folder."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import count
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from endosift._wording import counted
from endosift.errors import InputError
from endosift.io.addresses import on_disk
from endosift.io.atomic import atomic_folder, check_folder, refuse_input
from endosift.io.names import unique_names
from endosift.io.tables import TableWriter
from endosift.io.writers import write_image
from endosift.models.loading import as_tissue_model, as_triage_model
from endosift.mosaics.building import Mosaic, MosaicBuilder
from endosift.pipeline.recordings import Analysis, ReadOptions
from endosift.pipeline.settings import Settings
from endosift.pipeline.tasks import Progress, monitor
from endosift.report.mosaics import mosaic_picture, tissue_picture
from endosift.report.pages import data_url
from endosift.report.pictures import jpeg, png, shrink
from endosift.workflows.frames import RecordingLike, running

if TYPE_CHECKING:
    from endosift.geometry.bundle import Bundle
    from endosift.models.tissue import TissueModel
    from endosift.models.triage import TriageModel

_SHOWN_IN_A_NOTEBOOK = 6


class Mosaics(list[Mosaic]):
    """The mosaics of one recording, in the order of time. A notebook shows the largest."""

    def save(self, folder: str | PathLike[str], *, force: bool = False) -> None:
        """Write the files that ``endosift mosaic`` writes for one recording.

        Parameters
        ----------
        folder : path
            A new or empty folder.
        force : bool
            Whether earlier mosaics there may be replaced.
        """
        _write(self, Path(folder), force)

    def _repr_html_(self) -> str:
        figures = []
        for each in sorted(self, key=lambda m: -m.fields)[:_SHOWN_IN_A_NOTEBOOK]:
            picture = tissue_picture(each, each.tissue) if each.tissue else mosaic_picture(each)
            image = f'<img src="{data_url(jpeg(shrink(picture, 900), 85))}" alt="A mosaic">'
            figures.append(f"<figure>{image}<figcaption>{repr(each)[1:-1]}</figcaption></figure>")
        return f"<p>{counted(len(self), 'mosaic')}</p>{''.join(figures)}"


def mosaic(
    path: RecordingLike,
    tissue_model: TissueModel | str | PathLike[str] | None = None,
    *,
    triage_model: TriageModel | Literal["builtin"] | str | PathLike[str] | None = "builtin",
    bundle: Bundle | str | PathLike[str] | None = None,
    settings: Settings | None = None,
    progress: Progress | None = None,
    cancel: threading.Event | None = None,
) -> Mosaics:
    """Blend the kept frames of one recording into mosaics, each a picture of a stretch of tissue.

    Scan distortion is undone, loops are closed, the probe's vignetting and fixed pattern are
    removed, and gains are matched. A new mosaic begins wherever frames do not surely overlap.

    Parameters
    ----------
    path : path, Recording, array or list of arrays
        A file or a folder of images, or frames in memory with the shape
        ``(n_frames, height, width[, 3 or 4 colours])``.
    tissue_model : TissueModel or path, optional
        Gives each mosaic a map of its tissue classes.
    triage_model : TriageModel, path, "builtin" or None
        Decides which frames are blended. None takes every frame that shows a picture.
    bundle : Bundle or path, optional
        The calibration of raw frames. The cores' own values are then placed.
    settings : Settings, optional
        What you know of the recording, such as its field or pixel size.
    progress : callable, optional
        Called with the name of a step, the count done, and the total or None.
    cancel : threading.Event, optional
        Set it, from any thread, to stop the job.

    Returns
    -------
    Mosaics
        A list of `Mosaic`, with ``save``. It is empty if no frame is informative.

    Raises
    ------
    InputError
        If the recording, a model or a setting cannot be used.
    Cancelled
        If `cancel` was set.

    Warns
    -----
    UserWarning
        About the file, and about a mosaic so large that it was made at a smaller scale.

    References
    ----------
    Vercauteren et al., Medical Image Analysis, 2006, for undoing the scan.

    Examples
    --------
    >>> from endosift.simulate.sweeps import Sweep
    >>> (whole,) = mosaic(Sweep.over("nuclei", "spiral", n_frames=90, size=128).frames())
    >>> len(whole.frames), whole.fields > 5
    (90, True)
    """
    read_options = ReadOptions.given(settings, False, bundle)
    analysis = Analysis(as_tissue_model(tissue_model), as_triage_model(triage_model), read_options)
    return Mosaics(_blended(path, analysis, monitor(progress, cancel)))


class Written(NamedTuple):
    """The folder of one recording's mosaics, and how many there are; or why there are none."""

    folder: Path
    n_mosaics: int = 0
    warnings: Sequence[str] = ()
    error: str | None = None


def write_mosaics(
    paths: Sequence[Path], output: Path, analysis: Analysis, progress: Progress, *, force: bool
) -> Iterator[Written]:
    """Give each recording a folder of mosaics, holding one in memory at a time.

    One recording's failure does not stop the others.
    """
    for path, name in zip(paths, unique_names(paths), strict=True):
        yield write_recording_mosaics(path, output / name, analysis, progress, paths, force=force)


def write_recording_mosaics(
    path: Path,
    folder: Path,
    analysis: Analysis,
    progress: Progress,
    inputs: Iterable[Path] = (),
    *,
    force: bool = False,
) -> Written:
    """Write one recording's mosaics into a folder, which must hold none of the `inputs`."""
    try:
        refuse_input(folder, map(on_disk, inputs))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            mosaics = _at_least_one(path, _blended(path, analysis, progress))
            n_mosaics = _write(mosaics, folder, force)
    except InputError as error:
        return Written(folder, error=str(error))
    return Written(folder, n_mosaics, [str(warning.message) for warning in caught])


def _blended(source: RecordingLike, analysis: Analysis, progress: Progress) -> Iterator[Mosaic]:
    if analysis.read_options.settings.stills:
        raise InputError("stills are unrelated images, and make no mosaic. Leave out `stills`.")
    with closing(MosaicBuilder(analysis.tissue_model)) as builder:
        with running(source, analysis, progress) as (_, pairs):
            for _, frame in pairs:
                if frame is not None:
                    builder.add(frame)
        done, total = count(1), builder.n_steps
        for each in builder.mosaics(on_step=lambda: progress("Blending", next(done), total)):
            if each.scale < 1:
                size = f"{each.scale:.0%} of the frames' scale"
                warnings.warn(f"Mosaic {each.number} is very large, and has {size}.", stacklevel=3)
            yield each


def _at_least_one(path: Path, mosaics: Iterator[Mosaic]) -> Iterator[Mosaic]:
    if (first := next(mosaics, None)) is None:
        raise InputError(f"{path}: no frame is informative, so there is no mosaic.")
    yield first
    yield from mosaics


def _write(mosaics: Iterable[Mosaic], folder: Path, force: bool) -> int:
    if (folder / "summary.json").exists():
        raise InputError(f"{folder}: holds the results of an analysis. Name another folder.")
    check_folder(folder, force=force)
    n_mosaics = 0
    with (
        atomic_folder(folder, force=force) as partial,
        closing(TableWriter(partial / "positions.csv", ("frame", "mosaic", "x", "y"))) as table,
    ):
        for each in mosaics:
            n_mosaics += 1
            _write_pictures(each, partial)
            for frame, (x, y) in zip(each.frames, each.positions.round(2).tolist(), strict=True):
                table.write({"frame": frame, "mosaic": each.number, "x": x, "y": y})
    return n_mosaics


def _write_pictures(mosaic: Mosaic, folder: Path) -> None:
    number = f"{mosaic.number:03}"
    write_image(folder / f"mosaic-{number}.tif", mosaic.image, mosaic.pixel_size)
    (folder / f"mosaic-{number}.png").write_bytes(png(mosaic_picture(mosaic)))
    if mosaic.tissue is not None:
        (folder / f"tissue-{number}.png").write_bytes(png(tissue_picture(mosaic, mosaic.tissue)))

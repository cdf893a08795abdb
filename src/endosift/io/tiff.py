"""TIFF images and stacks: which of a file's pictures are the frames of a recording."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from endosift._types import Array
from endosift._wording import counted
from endosift.errors import InputError
from endosift.io import tiff_metadata
from endosift.io.conversion import Placement
from endosift.io.files import damaged, reading, silenced
from endosift.io.ome import ome_series
from endosift.io.recording import Contents, Frame, Recording
from endosift.io.tiff_chain import Chain
from endosift.io.tiff_metadata import Series, UnknownAxisError, regular_series
from endosift.io.tiff_pages import TiffPages, has_channel_samples, open_tiff

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_TIME, _DEPTH, _CHANNEL = range(3)
_MISSING = -1
_USUAL_CHANNELS = 4


class TiffRecording(Recording):
    """One series, channel and plane of a file, by the axes that its metadata declares."""

    format = "tiff"
    suffixes = (".btf", ".tf8", ".tif", ".tiff")
    signatures = ((0, b"II*\0"), (0, b"MM\0*"), (0, b"II+\0"), (0, b"MM\0+"))

    @classmethod
    def contents(cls, file: Path, head: bytes) -> Contents:
        with reading(file, "tiff file"):
            with file.open("rb") as content:
                if Chain(content, limit=2).is_one_picture:
                    return Contents(is_still=True)
            with open_tiff(file) as tiff, silenced("tifffile"):
                pages = TiffPages(file, tiff)
                found = _all_series(pages, tiff, header_only=pages.count == 1)
        if pages.is_cut_off and pages.count == 1:
            raise damaged(file, "tiff file")
        if len(found) > 1:
            return Contents(parts=tuple(map(str, range(len(found)))))
        along_time = found[0].places[found[0].is_here, _time_axis(found[0])]
        return Contents(is_still=len(set(along_time)) == 1)

    def _open(self) -> None:
        with open_tiff(self._file) as tiff, silenced("tifffile"):
            pages = TiffPages(self._file, tiff)
            self._pages = {"": pages}
            is_lone = pages.count == 1 and self._hints.channel is self._hints.plane is None
            found = _all_series(pages, tiff, header_only=is_lone)
            series = found[self._choose_part([str(number) for number in range(len(found))])]
            first = int(series.pictures[series.is_here][0])
            page = pages.checked_page(tiff, first // pages.per_page)
            self._describe(tiff, page, series)
            self._sample = None
            if has_channel_samples(page) and pages.per_page == 1:
                self._sample = self._choose("channel", page.samplesperpixel)
        self._select(series)
        if pages.per_page > 1 and pages.count == self.n_frames:
            self._warn(f"its {pages.per_page} planes are read as frames, not as colours.")

    def _describe(self, tiff: "TiffFile", page: "TiffPage", series: Series) -> None:
        self._stored_shape, self.fps = (page.imagelength, page.imagewidth), series.fps
        self._placement = Placement(orientation=int(page.tags.valueof("Orientation", 1)))
        if series.spacing[0]:
            self._set_spacing(*series.spacing)
        else:
            across, down, in_um = tiff_metadata.resolution(tiff, page)
            self._set_spacing(across, down, in_um=in_um)
        for quantity in tiff_metadata.in_unknown_units(tiff):
            self._warn(f"states its {quantity} in a unit that is not known, so that is not used.")

    def _select(self, series: Series) -> None:
        """List the picture of each frame."""
        along = _time_axis(series, self._hints.channel is not None, self._hints.plane is not None)
        times = series.places[:, along]
        first, last = times[series.is_here].min(), times[series.is_here].max()
        wanted = (first <= times) & (times <= last)
        for axis in (_CHANNEL, _DEPTH):
            if axis != along and series.sizes[axis] > 1:
                wanted &= series.places[:, axis] == self._index_along(series, axis)
        self._list_frames(series, np.flatnonzero(wanted), times[wanted] - first)
        self._check_length(series, along)

    def _index_along(self, series: Series, axis: int) -> int:
        option: Literal["channel", "plane"] = "channel" if axis == _CHANNEL else "plane"
        here = np.unique(series.places[series.is_here, axis])
        # A file that holds one channel of a set stands for that channel.
        if series.files and len(here) == 1 and getattr(self._hints, option) is None:
            return int(here[0])
        return self._choose(option, series.sizes[axis])

    def _list_frames(self, series: Series, rows: Array, indices: Array) -> None:
        if not len(rows) or indices.max() > 2 * len(rows) + 100:
            raise damaged(self.path, "tiff file")
        self.n_frames = int(indices.max()) + 1
        self._pictures = np.full(self.n_frames, _MISSING)
        self._pictures[indices] = series.pictures[rows]
        self._names = {
            int(i): series.files[row] for i, row in zip(indices, rows, strict=True) if series.files
        }
        names = list(dict.fromkeys(self._names.values())) or [""]
        self.files = [self._file.with_name(name or self._file.name) for name in names]
        self._pages |= {name: self._other_file(name) for name in names if name}
        if series.times:
            places = series.places[rows[indices.argsort()]].tolist()
            self._set_times([series.times.get(tuple(place), math.nan) for place in places])

    def _other_file(self, name: str) -> TiffPages:
        file = self._file.with_name(name)
        if not file.is_file():
            raise InputError(
                f"{self.path}: those pictures lie in another file of its OME set, which is "
                "missing. Put all its files in one folder."
            )
        with reading(file, "tiff file"), open_tiff(file) as tiff, silenced("tifffile"):
            return TiffPages(file, tiff)

    def _check_length(self, series: Series, along: int) -> None:
        declared, count = series.sizes[along], self.count()
        if self._pages[""].is_cut_off:
            self._warn(f"is cut off, so only {counted(count, 'whole frame')} can be read.")
        elif count < declared and not series.files:
            self._warn(f"holds {count} of the {declared} frames that it declares; those are read.")
        if along == _CHANNEL and 1 < count <= _USUAL_CHANNELS:
            self._warn(f"its {count} channels are read as frames. Set `channel` to read one.")

    def _read(self, start: int) -> Iterator[Frame]:
        with ExitStack() as stack:
            name, read = None, None
            for index in range(start, self.count()):
                if read is None or name != self._names.get(index, name):
                    stack.close()
                    name = self._names.get(index, "")
                    read = stack.enter_context(self._pages[name].reader())
                yield self._frame(index, self._unless_damaged(partial(self._picture, read, index)))

    def _read_alike(self, file: Path) -> Array | None:
        return self._pages[""].read_alike(file) if self.files == [self._file] else None

    def _picture(self, read: Callable[[int], Array], index: int) -> Array:
        if self._pictures[index] == _MISSING:
            raise damaged(self.path, "tiff file")
        samples = read(int(self._pictures[index]))
        return samples if self._sample is None else samples[..., self._sample]


def _all_series(pages: TiffPages, tiff: "TiffFile", header_only: bool) -> list[Series]:
    """With `header_only`, the file is one page, and so a picture even if it is part of a stack."""
    first, count, found = pages.page(tiff, 0), pages.count, []
    if tiff.is_ome:
        found = ome_series(first.description, pages.path, count, header_only=header_only)
    if tiff.is_imagej and not found:
        found = [tiff_metadata.imagej_series(tiff, count)]
    if header_only:
        alone = regular_series("T", [max(pages.declared, 1)], 1)
        return [replace(alone, spacing=found[0].spacing, fps=found[0].fps) if found else alone]
    if not found and (scanimage := tiff_metadata.scanimage_series(first, count)):
        found = [scanimage]
    return found or _shaped_series(pages, tiff) or [regular_series("T", [count], count)]


def _shaped_series(pages: TiffPages, tiff: "TiffFile") -> list[Series]:
    try:
        return tiff_metadata.shaped_series(partial(pages.page, tiff), pages.count, pages.per_page)
    except UnknownAxisError as error:
        if str(error) in "YX":
            raise InputError(
                f"{pages.path}: has its channels as the last axis, so its pages are not pictures. "
                "Save it with the axes TCYX."
            ) from None
        raise InputError(
            f"{pages.path}: has an axis {error}, which is not time, depth or channel. Save one "
            "stack for each index along it."
        ) from None


def _time_axis(series: Series, has_channel: bool = False, has_plane: bool = False) -> int:
    """Return the axis along which frames follow each other.

    Without a time axis, slices are frames, as are channels: so programs label a plain stack.
    """
    n_times, n_planes, n_channels = series.sizes
    if n_times == 1 and n_planes > 1 and not has_plane:
        return _DEPTH
    is_plain_stack = n_channels > 2 and not (series.means_channels or series.files or has_channel)
    return _CHANNEL if n_times * n_planes == 1 and is_plain_stack else _TIME

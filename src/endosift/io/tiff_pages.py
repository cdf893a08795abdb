"""The pictures of one TIFF file, by number, through tifffile."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.colour import invert
from endosift.io.files import DamagedError, damaged, reading, silenced
from endosift.io.limits import MAX_FRAME_PIXELS, check_frame_size
from endosift.io.tiff_chain import Chain
from endosift.io.tiff_metadata import described_stack

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_MIN_IS_WHITE, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 2, 3, 5, 6
_JPEG = (6, 7)
_MOST_SAMPLES = 5


class _Run(NamedTuple):
    """Grey pictures that lie uncompressed at even steps, and so are read without parsing."""

    offset: int
    step: int
    dtype: str
    shape: tuple[int, int]

    def split(self, content: bytes) -> tuple[bytes, Array]:
        """Return a file's bytes around its first picture, and that picture."""
        pixels = np.frombuffer(content, self.dtype, math.prod(self.shape), self.offset)
        around = content[: self.offset] + content[self.offset + pixels.nbytes :]
        return around, pixels.reshape(self.shape)


@contextmanager
def open_tiff(path: Path) -> Iterator["TiffFile"]:
    """Open a file whose pages are then asked for by their offsets."""
    from tifffile import TiffFile

    with path.open("rb") as file:
        with silenced("tifffile"):
            # The special handling of these makes up pages instead of reading them.
            tiff = TiffFile(file, is_scanimage=False, is_lsm=False, is_ndpi=False)
        with tiff:
            yield tiff


class TiffPages:
    """Finds the pictures of a file once, and keeps no file open.

    A picture is a full-size page, one plane of a page, or one of the frames that large ImageJ
    stacks keep in a row behind a single page.

    Attributes
    ----------
    count : int
        The number of pictures, up to the last that is whole.
    declared : int
        The number that ImageJ or tifffile says the file holds.
    per_page : int
        More than 1 where the colour planes of a page are really pictures.
    is_cut_off : bool
    """

    def __init__(self, path: Path, tiff: "TiffFile") -> None:
        self.path, self._size, self._around = path, tiff.filehandle.size, b""
        with path.open("rb") as file:
            chain = Chain(file)
            if chain.has_lost_description:
                raise damaged(path, "tiff file")
        self._offsets, self.is_cut_off = chain.offsets, chain.is_broken
        self._is_imagej, self._in_a_row = tiff.is_imagej, False
        if not tiff.is_ome:
            self._drop_thumbnails(tiff)
        self._drop_cut_pages(tiff)
        first = self.page(tiff, 0)
        self.per_page = first.samplesperpixel if self._are_planes_pictures(tiff, first) else 1
        self._run = self._even_run(tiff, first)
        self.declared = _declared_count(tiff, first, self.is_cut_off)
        self.count = self.per_page * self._count_in_a_row(tiff, first)

    def page(self, tiff: "TiffFile", number: int) -> "TiffPage":
        """Return the page that describes a picture."""
        from tifffile import TiffPage

        offset = self._offsets[0 if self._in_a_row else number]
        if offset == tiff.pages.first.offset:
            return tiff.pages.first
        tiff.filehandle.seek(offset)
        return TiffPage(tiff, number)

    def checked_page(self, tiff: "TiffFile", number: int) -> "TiffPage":
        """Return a page that can be decoded as a picture."""
        page = self.page(tiff, number)
        check_frame_size(self.path, page.imagelength, page.imagewidth)
        if (
            page.dtype is None
            or page.dtype.kind not in "biuf"
            or page.imagedepth > 1
            or page.samplesperpixel > _MOST_SAMPLES
            or page.tilewidth * page.tilelength > MAX_FRAME_PIXELS
        ):
            raise InputError(
                f"{self.path}: its pages are not grey or colour pictures. Save it as a plain stack."
            )
        return page

    @contextmanager
    def reader(self) -> Iterator[Callable[[int], Array]]:
        """Open the file, and give a function from a picture's number to its samples."""
        if self._run:
            with self.path.open("rb", buffering=0) as file:
                yield partial(self._read_run, file, self._run)
        else:
            with open_tiff(self.path) as tiff:
                yield partial(self._decode, tiff)

    def read_alike(self, other: Path) -> Array | None:
        """Return the picture of a file that differs from this single one in its pixels alone."""
        if self._run is None or self.count > 1 or other.stat().st_size != self._size:
            return None
        around, pixels = self._run.split(other.read_bytes())
        self._around = self._around or self._run.split(self.path.read_bytes())[0]
        return pixels.copy() if around == self._around else None

    def _read_run(self, file: FileIO, run: _Run, number: int) -> Array:
        samples = np.empty(run.shape, run.dtype)
        file.seek(run.offset + number * run.step)
        if number >= self.count or file.readinto(samples.data) != samples.nbytes:
            raise damaged(self.path, "tiff file")
        return samples

    def _decode(self, tiff: "TiffFile", number: int) -> Array:
        number, plane = divmod(number, self.per_page)
        with silenced("tifffile"):
            page = self.checked_page(tiff, number)
            if not _is_whole(page):
                raise damaged(self.path, "tiff file")
            if self._in_a_row and page.dtype:
                tiff.filehandle.seek(page.dataoffsets[0] + number * page.nbytes)
                samples = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size)
            else:
                samples = page.asarray(maxworkers=1)
        planes, _, height, width, channels = page.shaped
        samples = np.moveaxis(samples.reshape(planes, height, width, channels), 0, 2)
        samples = samples.reshape(height, width, -1)
        return samples[..., plane] if self.per_page > 1 else _shown(samples, page, self._is_imagej)

    def _is(self, test: Callable[["TiffPage"], bool], tiff: "TiffFile", number: int) -> bool:
        """Whether a page can be parsed, and passes a test."""
        with suppress(DamagedError), reading(self.path, "tiff file"):
            return test(self.page(tiff, number))
        return False

    def _drop_thumbnails(self, tiff: "TiffFile") -> None:
        is_extra = partial(self._is, lambda page: page.is_reduced or page.is_mask, tiff)
        numbers = range(len(self._offsets))
        if any(map(is_extra, {*numbers[:2], numbers[-1]})):
            kept = [self._offsets[number] for number in numbers if not is_extra(number)]
            self._offsets = type(self._offsets)("q", kept or self._offsets)

    def _drop_cut_pages(self, tiff: "TiffFile") -> None:
        self.checked_page(tiff, 0)
        while self._offsets and not self._is(_is_whole, tiff, len(self._offsets) - 1):
            self._offsets.pop()
            self.is_cut_off = True
        if not self._offsets:
            raise damaged(self.path, "tiff file")

    def _are_planes_pictures(self, tiff: "TiffFile", first: "TiffPage") -> bool:
        """Unless told otherwise, tifffile stores any axis of length 3 or 4 as colour planes."""
        shape, axes = described_stack(first)
        if first.shaped[0] == 1 or len(shape) < 3:
            return False
        if axes:
            return axes[-3] != "S"
        if len(shape) > 3 or len(self._offsets) > 1:
            return False
        red, green, *others = first.asarray(maxworkers=1)
        is_grey_or_green = np.array_equal(red, others[0]) if others else False
        return first.photometric != _RGB or not (is_grey_or_green and green.any())

    def _even_run(self, tiff: "TiffFile", first: "TiffPage") -> _Run | None:
        last = len(self._offsets) - 1
        shows_values = first.photometric == 1 or (first.photometric == _PALETTE and tiff.is_imagej)
        if not (first.is_final and first.dtype and shows_values and len(first.shape) == 2):
            return None
        if first.dtype.kind == "b" or len(set(np.diff(self._offsets[1:]))) > 1:
            return None
        start = first.dataoffsets[0]
        step = (self.page(tiff, last).dataoffsets[0] - start) // last if last else first.nbytes

        def is_in_step(number: int) -> bool:
            place = start + number * step
            return self._is(
                lambda p: p.hash == first.hash and p.is_final and p.dataoffsets[0] == place,
                tiff,
                number,
            )

        if not all(map(is_in_step, {min(1, last), last // 2, last})):
            return None
        dtype = tiff.byteorder + first.dtype.char
        return _Run(start, step, dtype, (first.imagelength, first.imagewidth))

    def _count_in_a_row(self, tiff: "TiffFile", first: "TiffPage") -> int:
        """Count the pages, and the frames behind them that have no directory, or have lost it."""
        n_pages, declared = len(self._offsets), self.declared
        is_packed = n_pages == 1 or (
            self.is_cut_off and self._run and self._run.step == first.nbytes
        )
        if declared <= n_pages or not (first.is_final and is_packed):
            return n_pages
        count = min(declared, (tiff.filehandle.size - first.dataoffsets[0]) // first.nbytes)
        self._in_a_row = True
        self.is_cut_off &= count < declared
        return count


def has_channel_samples(page: "TiffPage") -> bool:
    """Whether a page's samples are channels: neither colours, nor grey with alpha."""
    is_grey = page.photometric <= 1
    return is_grey and page.samplesperpixel > 1 and not any(page.extrasamples)


def _is_whole(page: "TiffPage") -> bool:
    """tifffile would fill strips that are missing with zeros."""
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    is_listed = len(page.dataoffsets) >= math.prod(page.chunked) and all(page.databytecounts)
    return is_listed and all(page.dataoffsets) and max(ends) <= page.parent.filehandle.size


def _declared_count(tiff: "TiffFile", first: "TiffPage", is_cut_off: bool) -> int:
    if tiff.imagej_metadata:
        return int(tiff.imagej_metadata.get("images", 1))
    if tiff.is_stk:
        return int((tiff.stk_metadata or {}).get("NumberPlanes", 1))
    # Editors copy the description along when they take a page from a stack.
    is_stack = is_cut_off or "truncated" in first.description
    return math.prod(described_stack(first)[0]) // first.size if is_stack else 1


def _shown(samples: Array, page: "TiffPage", is_imagej: bool) -> Array:
    """Return RGB, grey with white highest, or the channels."""
    # In ImageJ a palette is a way to look at the values, which are the data.
    if page.photometric == _PALETTE and not is_imagej and page.colormap is not None:
        colours = page.colormap.T
        if page.bitspersample <= 8:
            colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        return np.asarray(colours[samples[..., 0].astype(np.intp)])
    if page.photometric == _CMYK and samples.shape[2] >= 4:
        light = invert(samples, page.bitspersample)
        rgb = light[..., :3] * (light[..., 3:4] / (2**page.bitspersample - 1))
        return np.asarray(np.rint(rgb), samples.dtype)
    if page.photometric == _RGB or (page.photometric == _YCBCR and page.compression in _JPEG):
        return samples
    grey = samples if has_channel_samples(page) else samples[..., 0]
    if page.tags.valueof("PhotometricInterpretation") != _MIN_IS_WHITE:
        return grey
    return ~grey if grey.dtype == bool else invert(grey, page.bitspersample)

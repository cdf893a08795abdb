"""TIFF images and stacks, through tifffile. Pages are frames."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io import tiff_metadata
from endosift.io.colour import invert, to_grey
from endosift.io.files import damaged, silenced
from endosift.io.limits import MAX_FRAME_PIXELS, check_frame_size
from endosift.io.recording import Frame, Recording

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_MIN_IS_WHITE, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 2, 3, 5, 6
_JPEG = (6, 7)
_MOST_SAMPLES = 5


class TiffRecording(Recording):
    """Every full-size page, whatever series the writer grouped them in."""

    format = "tiff"
    suffixes = (".btf", ".tif", ".tiff")
    signatures = ((0, b"II*\0"), (0, b"MM\0*"), (0, b"II+\0"), (0, b"MM\0+"))

    def _open(self) -> None:
        with self._tiff() as tiff, silenced("tifffile"):
            self._pages = self._full_size_pages(tiff)
            first = self._page(tiff, 0)
            self._page(tiff, len(self._pages) - 1)
            if tiff_metadata.interleaves_channels(tiff, first):
                raise InputError(
                    f"{self.path}: has several channels at each time. Save one of them as a stack "
                    "(in Fiji: Image > Color > Split Channels)."
                )
            self.shape = first.imagelength, first.imagewidth
            self.fps = tiff_metadata.frame_rate(tiff, first)
            self.pixel_size = tiff_metadata.pixel_size(tiff, first)
            self._planes_are_frames = len(self._pages) == 1 and _is_stack_of_planes(first)
            self.n_frames = self._count(tiff, first)

    def _read(self, start: int) -> Iterator[Frame]:
        with self._tiff() as tiff:
            for index in range(start, self.count()):
                with silenced("tifffile"):
                    pixels = self._pixels(tiff, index)
                yield self._frame(index, pixels)

    @contextmanager
    def _tiff(self) -> Iterator["TiffFile"]:
        from tifffile import TiffFile

        with self.path.open("rb") as file:
            with silenced("tifffile"):
                # The special handling of these two makes up pages instead of reading them.
                tiff = TiffFile(file, is_scanimage=False, is_lsm=False)
            with tiff:
                yield tiff

    def _full_size_pages(self, tiff: "TiffFile") -> Sequence[int]:
        pages = range(len(tiff.pages))
        # tifffile ends the list quietly at a link that leads out of the file.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise damaged(self.path, "tiff file")

        def is_extra(number: int) -> bool:
            page = tiff.pages[number].aspage()
            return page.is_reduced or page.is_mask

        if any(map(is_extra, {*pages[:2], pages[-1]})):
            return [number for number in pages if not is_extra(number)] or pages
        return pages

    def _count(self, tiff: "TiffFile", first: "TiffPage") -> int:
        if self._planes_are_frames:
            self._warn(f"its {first.samplesperpixel} planes are read as frames, not as colours.")
            return first.samplesperpixel
        declared = _declared_count(tiff, first)
        if declared <= len(self._pages):
            return len(self._pages)
        # Large ImageJ stacks have one directory, and all frames in a row behind it.
        in_a_row = len(self._pages) == 1 and first.is_final
        if not in_a_row or first.dataoffsets[0] + declared * first.nbytes > tiff.filehandle.size:
            raise damaged(self.path, "tiff file")
        return declared

    def _page(self, tiff: "TiffFile", index: int) -> "TiffPage":
        page = tiff.pages[self._pages[index]].aspage()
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
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        # tifffile would fill strips that are missing with zeros.
        is_complete = len(page.dataoffsets) >= math.prod(page.chunked) and all(page.databytecounts)
        if not is_complete or not all(page.dataoffsets) or max(ends) > tiff.filehandle.size:
            raise damaged(self.path, "tiff file")
        return page

    def _pixels(self, tiff: "TiffFile", index: int) -> Array:
        if self._planes_are_frames:
            return to_grey(self._page(tiff, 0).asarray(maxworkers=1)[index])
        if self.count() > len(self._pages):
            page = self._page(tiff, 0)
            assert page.dtype is not None
            offset = page.dataoffsets[0] + index * page.nbytes
            tiff.filehandle.seek(offset)
            samples = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size)
        else:
            page = self._page(tiff, index)
            samples = page.asarray(maxworkers=1)
        planes, _, height, width, channels = page.shaped
        samples = np.moveaxis(samples.reshape(planes, height, width, channels), 0, 2)
        return _grey(samples.reshape(height, width, -1), page, tiff.is_imagej)


def _described_shape(page: "TiffPage") -> list[int]:
    """Return the shape of the array that tifffile was given, if it wrote this page."""
    description = page.shaped_description or ""
    return list(json.loads(description)["shape"]) if description.startswith("{") else []


def _declared_count(tiff: "TiffFile", first: "TiffPage") -> int:
    if tiff.imagej_metadata:
        return int(tiff.imagej_metadata.get("images", 1))
    if tiff.is_stk:
        return int((tiff.stk_metadata or {}).get("NumberPlanes", 1))
    # Editors copy the description along when they crop a picture or take a page from a stack.
    return (
        math.prod(_described_shape(first)) // first.size if "truncated" in first.description else 1
    )


def _is_stack_of_planes(page: "TiffPage") -> bool:
    """Whether this is an array of 3 or 4 frames, which tifffile stores as colours unless told."""
    if page.shaped[0] == 1 or len(_described_shape(page)) != 3 or '"axes"' in page.description:
        return False
    red, green, *others = page.asarray(maxworkers=1)
    is_grey_or_green = np.array_equal(red, others[0]) if others else False
    return page.photometric != _RGB or not (is_grey_or_green and green.any())


def _grey(samples: Array, page: "TiffPage", is_imagej: bool) -> Array:
    # In ImageJ a palette is a way to look at the values, which are the data.
    if page.photometric == _PALETTE and not is_imagej and page.colormap is not None:
        colours = page.colormap.T
        if page.bitspersample <= 8:
            colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        return to_grey(colours[samples[..., 0].astype(np.intp)])
    if page.photometric == _CMYK and samples.shape[2] >= 4:
        light = invert(samples, page.bitspersample)
        rgb = light[..., :3] * (light[..., 3:4] / (2**page.bitspersample - 1))
        return to_grey(np.rint(rgb).astype(samples.dtype))
    if page.photometric == _RGB or (page.photometric == _YCBCR and page.compression in _JPEG):
        return to_grey(samples)
    grey = to_grey(samples[..., 0])
    is_inverted = page.tags.valueof("PhotometricInterpretation") == _MIN_IS_WHITE
    return (
        invert(grey, max(page.bitspersample, 8 * (samples.dtype == bool))) if is_inverted else grey
    )

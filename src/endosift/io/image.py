"""PNG, JPEG and other pictures, through Pillow. An animation is a recording."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.conversion import Placement
from endosift.io.files import silenced
from endosift.io.hints import positive
from endosift.io.limits import MAX_FRAME_PIXELS, check_frame_size
from endosift.io.recording import Contents, Frame, Recording, timed_frame

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "JPEG2000")
_PLAIN_MODES = {"L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "F"}
_EXIF_ORIENTATION = 0x0112


class ImageRecording(Recording):
    """A single picture, or an animated GIF, PNG or WebP."""

    format = "image"
    suffixes = (".apng", ".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp")
    signatures = ((0, b"\x89PNG"), (0, b"\xff\xd8\xff"), (0, b"GIF8"), (8, b"WEBP"))

    @classmethod
    def contents(cls, file: Path, head: bytes) -> Contents:
        # A PNG announces an animation before its first pixels.
        is_plain_png = head.startswith(b"\x89PNG") and b"IDAT" in head and b"acTL" not in head
        if is_plain_png or head.startswith((b"\xff\xd8\xff", b"BM")):
            return Contents(is_still=True)
        return super().contents(file, head)

    def _open(self) -> None:
        with self._image() as image:
            self._stored_shape = check_frame_size(self.path, image.height, image.width)
            self._place(image)
            # The extra pictures of a camera's JPEG are previews, and an animated PNG can begin
            # with a poster.
            self._skipped = int(bool(image.info.get("default_image")))
            pictures = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
            self.n_frames = pictures - self._skipped
            self._timed = False
            self._is_plain_png = (
                image.format == "PNG" and image.mode in _PLAIN_MODES and pictures == 1
            )
            if self.count() > 1:
                image.seek(self._skipped)
                image.load()
                milliseconds = positive(image.info.get("duration"))
                self.fps = 1000 / milliseconds if milliseconds else None
                self._timed = self.fps is not None

    def _place(self, image: "Image") -> None:
        # Asking a PNG for EXIF that it has not announced would decode it.
        if "exif" in image.info:
            with silenced("PIL"):
                orientation = image.getexif().get(_EXIF_ORIENTATION, 1)
            self._placement = Placement(orientation=orientation if orientation in range(9) else 1)
        info = image.info
        across, down = info.get("aspect") or info.get("jfif_density") or info.get("dpi") or (1, 1)
        self._set_spacing(positive(down), positive(across), in_um=False)

    def _read(self, start: int) -> Iterator[Frame]:
        if not self._is_plain_png:
            yield from self._through_pillow(start)
        elif start == 0:
            import imagecodecs

            # It is quicker than Pillow, which would also cut 16-bit colour to 8 bits.
            with silenced("imagecodecs"):
                samples = imagecodecs.png_decode(self._file.read_bytes())
            yield self._frame(0, samples)

    def _through_pillow(self, start: int) -> Iterator[Frame]:
        milliseconds = 0.0
        with self._image() as image:
            for index in range(self.count()):
                samples = self._unless_damaged(partial(self._picture, image, index))
                if index >= start:
                    timed = timed_frame(index, milliseconds / 1000, samples)
                    yield timed if self._timed else self._frame(index, samples)
                milliseconds += image.info.get("duration", 0)

    def _image(self) -> "Image":
        from PIL import Image

        try:
            # Pillow warns of sizes that are refused here anyway, and of metadata that is not used.
            with silenced("PIL"):
                return Image.open(self._file, formats=_FORMATS)
        except Image.DecompressionBombError:
            raise InputError(
                f"{self.path}: is over the limit of {MAX_FRAME_PIXELS:,} pixels. Crop or shrink it."
            ) from None

    def _picture(self, image: "Image", index: int) -> Array:
        image.seek(index + self._skipped)
        check_frame_size(self.path, image.height, image.width)
        if image.mode not in _PLAIN_MODES:
            image = image.convert("RGBA" if image.mode in ("P", "PA") else "RGB")
        # Pillow widens 16-bit PGM to 32 bits; none of these formats holds more than 16.
        return np.array(image, np.uint16 if image.mode == "I" else None)

"""PNG, JPEG and other pictures, through Pillow. An animation is a recording."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.colour import to_grey
from endosift.io.files import read_head, silenced
from endosift.io.limits import MAX_FRAME_PIXELS, check_frame_size
from endosift.io.recording import Frame, Recording, positive

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "JPEG2000")
_PLAIN_MODES = {"L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "F"}
_PNG_DEPTH_OFFSET = 24


class ImageRecording(Recording):
    """A single picture, or an animated GIF, PNG or WebP."""

    format = "image"
    suffixes = (".apng", ".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp")
    signatures = ((0, b"\x89PNG"), (0, b"\xff\xd8\xff\xe0"), (0, b"GIF8"), (8, b"WEBP"))

    def _open(self) -> None:
        with self._image() as image:
            self.shape = check_frame_size(self.path, image.height, image.width)
            # The extra pictures of a camera's JPEG are previews, and an animated PNG can begin
            # with a poster.
            self._skipped = int(bool(image.info.get("default_image")))
            pictures = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
            self.n_frames = pictures - self._skipped
            self._timed = False
            if self.count() > 1:
                image.seek(self._skipped)
                image.load()
                milliseconds = positive(image.info.get("duration"))
                self.fps = 1000 / milliseconds if milliseconds else None
                self._timed = self.fps is not None

    def _read(self, start: int) -> Iterator[Frame]:
        milliseconds = 0.0
        with self._image() as image:
            for index in range(self.count()):
                image.seek(index + self._skipped)
                check_frame_size(self.path, image.height, image.width)
                image.load()
                if index >= start:
                    pixels = to_grey(self._samples(image))
                    timed = Frame(index, milliseconds / 1000, pixels)
                    yield timed if self._timed else self._frame(index, pixels)
                milliseconds += image.info.get("duration", 0)

    def _image(self) -> "Image":
        from PIL import Image

        try:
            # Pillow warns of sizes that are refused here anyway, and of metadata that is not used.
            with silenced("PIL"):
                return Image.open(self.path, formats=_FORMATS)
        except Image.DecompressionBombError:
            raise InputError(
                f"{self.path}: is over the limit of {MAX_FRAME_PIXELS:,} pixels. Crop or shrink it."
            ) from None

    def _samples(self, image: "Image") -> Array:
        if self._is_deep_colour_png(image):
            import imagecodecs

            return np.asarray(imagecodecs.png_decode(self.path.read_bytes()))
        if image.mode not in _PLAIN_MODES:
            image = image.convert("RGBA" if image.mode in ("P", "PA") else "RGB")
        # Pillow widens 16-bit PGM to 32 bits; none of these formats holds more than 16.
        return np.array(image, np.uint16 if image.mode == "I" else None)

    def _is_deep_colour_png(self, image: "Image") -> bool:
        """Pillow would cut such a picture to 8 bits."""
        if image.format != "PNG" or image.mode not in ("LA", "RGB", "RGBA") or self.count() > 1:
            return False
        return read_head(self.path)[_PNG_DEPTH_OFFSET] == 16

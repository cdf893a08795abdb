"""The single images of one folder, as one recording."""

from collections.abc import Callable, Iterator
from pathlib import Path

from endosift.errors import InputError
from endosift.io.recording import Frame, Hints, Recording


class FolderRecording(Recording):
    """Images in the given order. Their shapes may differ; `shape` is the first's."""

    format = "folder"
    holds_stills = False

    def __init__(
        self, path: Path, hints: Hints, images: list[Path], open_file: Callable[[Path], Recording]
    ) -> None:
        self._images = images
        self._open_file = open_file
        super().__init__(path, hints)

    def _open(self) -> None:
        if not self._images:
            raise InputError(
                f"{self.path}: the folder holds no single images. Name a recording, or a folder "
                "of frames."
            )
        first = self._open_file(self._images[0])
        self.files = self._images
        self.n_frames = len(self._images)
        self.shape, self.pixel_size = first.shape, first.pixel_size

    def _read(self, start: int) -> Iterator[Frame]:
        for index in range(start, len(self._images)):
            path = self._images[index]
            yield self._frame(index, self._open_file(path).frame(0).pixels, path.name)

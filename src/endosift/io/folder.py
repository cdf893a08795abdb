"""A folder's files, sorted into recordings; and a run of its single images as one recording."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.addresses import address_of
from endosift.io.files import DamagedError, MemoryShortError, reading
from endosift.io.hints import AxisError, Hints, listed
from endosift.io.name_patterns import derived_files, group_by_name, matching_pattern
from endosift.io.recording import Contents, Frame, Recording

_MOST_CAUSES = 5


@dataclass
class Listing:
    """The recordings in one folder.

    Attributes
    ----------
    runs : dict
        The single images of each recording in order, by its name.
    files : dict
        The files that are recordings of their own, and what each holds.
    strays : list of Path
        Single images that belong to no run.
    without_pictures : list of Path
        Sound files of a readable format that hold something else, such as a DICOM report.
    times : dict
        When images were taken, where they say so.
    """

    runs: dict[str, list[Path]] = field(default_factory=dict)
    files: dict[Path, Contents] = field(default_factory=dict)
    strays: list[Path] = field(default_factory=list)
    without_pictures: list[Path] = field(default_factory=list)
    times: dict[Path, float] = field(default_factory=dict)

    @property
    def addresses(self) -> list[Path]:
        """Those of the recordings in `files`."""
        return [
            address for path, held in self.files.items() for address in addresses_in(path, held)
        ]


def addresses_in(path: Path, contents: Contents) -> list[Path]:
    """Return the address of each recording in a file."""
    return [address_of(path, part) for part in contents.parts] or [path]


def sort_files(files: Mapping[Path, Contents | None], stills: bool) -> Listing:
    """Sort a folder's files, given in natural order with what each holds, or None if broken.

    With `stills` the images are unrelated, so their names do not divide them.
    """
    derived = derived_files([p for p, held in files.items() if held is None or held.is_still])
    sound = {path: held for path, held in files.items() if held and path not in derived}
    broken = [path for path, held in files.items() if held is None and path not in derived]
    images = {path: held for path, held in sound.items() if held.is_still}
    images |= _places_of_broken(broken, images, sound)
    listing = Listing(strays=[path for path in files if path in derived])
    listing.files = {
        p: files[p] or Contents() for p in files if p not in images and p not in derived
    }
    listing.times = {path: held.time for path, held in sound.items() if held.time is not None}
    runs, undeclared = _declared_series({path: images[path] for path in files if path in images})
    if stills and undeclared:
        runs.append(("images", undeclared))
    elif not stills:
        by_name, strays = group_by_name(undeclared)
        runs, listing.strays = runs + by_name, listing.strays + strays
    listing.runs = _named_apart(runs)
    return listing


def _places_of_broken(
    broken: Sequence[Path], images: Mapping[Path, Contents], sound: Mapping[Path, Contents]
) -> dict[Path, Contents]:
    """Return the broken files that are like the images beside them, and so keep their places."""
    if not broken:
        return {}
    if any(held.series for held in images.values()):
        return dict(zip(broken, _gaps(images), strict=False))
    suffixes = {path.suffix.lower() for path in images}
    suffixes -= {path.suffix.lower() for path, held in sound.items() if not held.is_still}
    alike = [path for path in broken if path.suffix.lower() in suffixes]
    return dict.fromkeys([*alike, *matching_pattern(broken, list(images))], Contents(True))


def _gaps(images: Mapping[Path, Contents]) -> Iterator[Contents]:
    """Yield the places that numbered series leave open, as a file with a broken header does."""
    places = sorted((h.series, h.position) for h in images.values() if h.series and h.position)
    for (series, position), (following, next_position) in pairwise(places):
        if series == following:
            for gap in range(int(position) + 1, int(next_position)):
                yield Contents(True, series=series, position=gap)


def _declared_series(
    images: Mapping[Path, Contents],
) -> tuple[list[tuple[str, list[Path]]], list[Path]]:
    """Return the series that images say they belong to, each in order, and the other images."""
    by_series = defaultdict(list)
    for path, held in images.items():
        by_series[held.series].append(path)
    others = by_series.pop(None, [])
    # Some converters make up a new series for every image.
    if len(by_series) > 1 and all(len(paths) == 1 for paths in by_series.values()):
        by_series, others = defaultdict(list), list(images)
    runs = [(series[0], by_series[series]) for series in sorted(filter(None, by_series))]
    numbered = [path for path in others if images[path].position is not None]
    if len({images[path].position for path in numbered}) == len(numbered) > 1:
        runs, others = (
            [*runs, ("series", numbered)],
            [p for p in others if images[p].position is None],
        )
    return [(name, _by_position(paths, images)) for name, paths in runs], others


def _by_position(paths: list[Path], images: Mapping[Path, Contents]) -> list[Path]:
    def place(path: Path) -> tuple[float, ...]:
        held = images[path]
        return tuple(math.inf if value is None else value for value in (held.position, held.time))

    return sorted(paths, key=place)


def _named_apart(runs: list[tuple[str, list[Path]]]) -> dict[str, list[Path]]:
    named: dict[str, list[Path]] = {}
    seen = Counter[str]()
    for name, paths in runs:
        while (count := seen[name.casefold()]) > 0:
            seen[name.casefold()] += 1
            name = f"{name}-{count + 1}"
        seen[name.casefold()] = 1
        named[name] = paths
    return named


class FolderRecording(Recording):
    """One run of a folder's images. Their shapes may differ; `shape` is the first's."""

    format = "folder"
    holds_stills = False

    def __init__(
        self,
        folder: Path,
        hints: Hints,
        part: str | None,
        listing: Listing,
        open_file: Callable[[Path, Hints], Recording],
    ) -> None:
        self._listing, self._open_file = listing, open_file
        self._image_hints = Hints(channel=hints.channel, plane=hints.plane)
        super().__init__(folder, hints, part)

    def _open(self) -> None:
        runs, strays = self._listing.runs, self._listing.strays
        if not runs:
            raise InputError(
                f"{self.path}: the folder holds no single images. Name a recording, or a folder "
                "of frames."
            )
        self.files = list(runs.values())[self._choose_part(list(runs))]
        self.n_frames = len(self.files)
        self._chosen |= {"channel", "plane"}
        self._first = self._first_sound_image()
        self._stored_shape, self.pixel_size = self._first.shape, self._first.pixel_size
        self._set_times([self._listing.times.get(path, math.nan) for path in self.files])
        if strays:
            names = listed([path.name for path in strays])
            self._warn(f"left out, as not named like its frames: {names}.")

    def _first_sound_image(self) -> Recording:
        failures = []
        for path in self.files:
            try:
                return self._open_file(path, self._image_hints)
            except (AxisError, MemoryShortError):
                raise
            except InputError as error:
                failures.append(error)
        raise failures[0]

    def _read(self, start: int) -> Iterator[Frame]:
        for index in range(start, self.count()):
            path = self.files[index]
            yield self._frame(index, self._samples_of(path), path.name)

    def _samples_of(self, path: Path) -> Array | None:
        """Return an image's samples, for the folder as a whole to turn to grey."""
        try:
            with reading(path, "file"):
                if (samples := self._first._read_alike(path)) is not None:
                    return self._first._placement(samples)
            image = self._open_file(path, self._image_hints)
            with reading(path, f"{image.format} file"), closing(image._samples(0)) as frames:
                return image._placement(next(frames).pixels)
        except (AxisError, MemoryShortError):
            raise
        except InputError as error:
            if self.n_frames == 1:
                raise
            if not isinstance(error, DamagedError) and len(self.warnings) < _MOST_CAUSES:
                self._warn(str(error).replace(str(path), path.name))
            return None

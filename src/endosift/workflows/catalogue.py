"""Which results in a cohort's folder belong to which recording, from one run to the next.

A recording is known by the digest of its content, which its ``summary.json`` holds. Results hold no
path, so where each recording lay is noted in the user's own folder. That note only saves reading
files again, and tells a file that has changed from a new one of the same name.
"""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from endosift.errors import InputError
from endosift.io.addresses import on_disk
from endosift.io.locations import read_note, recall, write_note
from endosift.io.names import name_choices, unique_names
from endosift.io.readers import open_with
from endosift.pipeline.settings import Settings
from endosift.pipeline.tasks import Progress, Workers
from endosift.workflows.results_folder import read_summary

Summary = dict[str, Any]

_ANONYMOUS = re.compile(r"recording-(\d+)")


class Place(msgspec.Struct, frozen=True):
    """Where a recording lies, and its digest for as long as its files keep their `stamp`."""

    location: bytes
    stamp: str | None = None
    digest: str | None = None

    @classmethod
    def of(cls, path: Path) -> "Place":
        return cls(os.fsencode(os.path.realpath(path)), _stamp(path))

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.location))

    def with_digest(self, digest: str | None) -> "Place":
        return Place(self.location, self.stamp, digest)


class Catalogue:
    """The recordings of one results folder.

    Parameters
    ----------
    folder : Path
    listed : iterable of str
        The names in its ``cohort.csv``, which include those of recordings that failed.

    Attributes
    ----------
    summaries : dict
        Of each folder of results, by name.
    places : dict
        Of each name's recording, as far as this user has analysed it on this computer.
    """

    def __init__(self, folder: Path, listed: Iterable[str] = ()) -> None:
        self.folder = folder
        self.summaries: dict[str, Summary] = {}
        for path in sorted(folder.glob("[!.]*/summary.json")):
            with suppress(InputError):
                self.summaries[path.parent.name] = read_summary(path.parent)
        self._without_results = [name for name in listed if name not in self.summaries]
        # The note of a folder that has been emptied is of no one.
        self.places = {} if self.is_empty else _read_places(folder)

    @property
    def is_empty(self) -> bool:
        """Whether the folder has neither results nor rows to keep."""
        return not (self.summaries or self._without_results)

    def identify(
        self, recordings: Mapping[Path, Settings], workers: Workers, progress: Progress
    ) -> list[Place]:
        """Return each path's place, with its digest if any results could be its own.

        Only new and changed files are read. Those include earlier recordings that are not
        given, so that their rows can be marked.
        """
        given = [Place.of(path) for path in recordings]
        self._adopt({place.location for place in given})
        settings = {
            place.location: summary_settings(self.summaries[name])
            for name, place in self.places.items()
            if name in self.summaries
        }
        settings |= {p.location: own for p, own in zip(given, recordings.values(), strict=True)}
        now = {place.location: place for place in given}
        now |= {at: Place.of(Place(at).path) for at in settings if at not in now}
        for place in self.places.values():
            if place.stamp and place.location in now and now[place.location].stamp == place.stamp:
                now[place.location] = place
        unread = [p for p in now.values() if self.summaries and p.stamp and not p.digest]
        digests = _digests([(p.path, settings[p.location]) for p in unread], workers, progress)
        now |= {p.location: p.with_digest(d) for p, d in zip(unread, digests, strict=True)}
        self.places = {name: now.get(place.location, place) for name, place in self.places.items()}
        return [now[place.location] for place in given]

    def match(self, paths: Sequence[Path], places: Sequence[Place]) -> list[str | None]:
        """Return the name that each recording already has here, if any. No two get the same."""
        at_location, with_digest = defaultdict(list), defaultdict(list)
        for name, place in self.places.items():
            at_location[place.location].append(name)
        for name, summary in self.summaries.items():
            with_digest[summary.get("input_digest") or ""].append(name)
        unplaced = [name for name in self._without_results if name not in self.places]

        def same_content(path: Path, place: Place) -> list[str]:
            return with_digest.get(place.digest, []) if place.digest else []

        def same_place(path: Path, place: Place) -> list[str]:
            return at_location.get(place.location, [])

        def same_content_and_place(path: Path, place: Place) -> list[str]:
            return [n for n in same_place(path, place) if self._digest(n) == place.digest]

        def same_content_and_name(path: Path, place: Place) -> list[str]:
            names = same_content(path, place)
            return [name for name in names if self.summaries[name]["source"] == place.path.name]

        def failed_under_its_name(path: Path, place: Place) -> list[str]:
            return [name for name in name_choices(path) if name in unplaced] if unplaced else []

        found: list[str | None] = [None] * len(paths)
        claimed: set[str | None] = set()
        rules = (same_content_and_place, same_content_and_name, same_content, same_place)
        for rule in (*rules, failed_under_its_name):
            for n in [n for n, name in enumerate(found) if name is None]:
                found[n] = next((x for x in rule(paths[n], places[n]) if x not in claimed), None)
                claimed.add(found[n])
        return found

    def assign(
        self,
        paths: Sequence[Path],
        places: Sequence[Place],
        in_use: Iterable[str],
        *,
        anonymous: bool,
    ) -> list[str]:
        """Return each recording's name: the one that it has, or else one that no other has had."""
        known = self.match(paths, places)
        taken = {*self.summaries, *self._without_results, *self.places, *in_use}
        new = [path for path, name in zip(paths, known, strict=True) if name is None]
        fresh = iter(_numbered(len(new), taken) if anonymous else unique_names(new, taken))
        names = [name or next(fresh) for name in known]
        given = {place.location for place in places}
        elsewhere = {n: p for n, p in self.places.items() if p.location not in given}
        # A copy shares the results of its original, which keeps its own place.
        originals = {n: p for n, p in elsewhere.items() if p.digest == self._digest(n)}
        self.places = elsewhere | dict(zip(names, places, strict=True)) | originals
        return names

    def add(self, name: str, summary: Summary) -> None:
        """Take in the results that a run has made or confirmed."""
        self.summaries[name] = summary
        self.places[name] = self.places[name].with_digest(summary["input_digest"])

    def has_changed(self, name: str) -> bool | None:
        """Whether the recording now differs from the one that was analysed, if that is known."""
        digest = self.places[name].digest if name in self.places else None
        return None if digest is None else digest != self._digest(name)

    def save(self) -> None:
        """Note the places for the next run."""
        write_note("cohorts", os.path.realpath(self.folder), msgspec.json.encode(self.places))

    def _adopt(self, locations: set[bytes]) -> None:
        """Place results that have no note of their own by the one that their report left."""
        for name in [name for name in self.summaries if name not in self.places]:
            path = recall(self.summaries[name].get("source") or name, self._digest(name))
            if path is not None and os.fsencode(path) in locations:
                self.places[name] = Place(os.fsencode(path))

    def _digest(self, name: str) -> str:
        return self.summaries.get(name, {}).get("input_digest") or ""


def summary_settings(summary: Summary) -> Settings:
    """Return the settings with which results were made."""
    return msgspec.convert(summary["settings"], Settings)


def find_results(folder: Path, paths: Iterable[Path]) -> list[Path | None]:
    """Return the folder of results that was last made for each path, without reading any file."""
    names = {place.location: name for name, place in _read_places(folder).items()}
    found = (names.get(os.fsencode(os.path.realpath(path))) for path in paths)
    return [folder / name if name and (folder / name).is_dir() else None for name in found]


def _digests(
    recordings: Sequence[tuple[Path, Settings]], workers: Workers, progress: Progress
) -> list[str | None]:
    digests: dict[int, str | None] = {}

    def report() -> None:
        progress("Recognising recordings", len(digests), len(recordings))

    for n, digest in workers.run(_digest, recordings, lambda _: None, report) if recordings else ():
        digests[n] = digest
        report()
    return [digests[n] for n in range(len(recordings))]


def _digest(recording: tuple[Path, Settings]) -> str | None:
    path, settings = recording
    try:
        with open_with(path, settings.hints) as opened:
            return opened.digest()
    except InputError:
        return None


def _read_places(folder: Path) -> dict[str, Place]:
    try:
        note = read_note("cohorts", os.path.realpath(folder))
        return msgspec.json.decode(note, type=dict[str, Place])
    except msgspec.DecodeError:
        return {}


def _numbered(count: int, taken: Iterable[str]) -> list[str]:
    last = max(
        (int(match[1]) for name in taken if (match := _ANONYMOUS.fullmatch(name))), default=0
    )
    return [f"recording-{last + number:04d}" for number in range(1, count + 1)]


def _stamp(path: Path) -> str | None:
    """Return what changes with any write to a file, or to the files of a folder."""
    try:
        if (path := on_disk(path)).is_dir():
            with os.scandir(path) as entries:
                files: Mapping[str, os.stat_result] = {
                    e.name: e.stat() for e in entries if e.is_file()
                }
        else:
            files = {"": path.stat()}
    except (OSError, ValueError):
        return None
    facts = sorted((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files.items())
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]

"""From the paths on a command line to recordings."""

import glob
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from endosift._wording import counted
from endosift.errors import InputError
from endosift.io import TABLE_SUFFIXES
from endosift.io.addresses import address_of, on_disk
from endosift.io.files import NoPictureError, has_suffix, in_natural_order, is_clutter, list_folder
from endosift.io.folder import Listing, addresses_in
from endosift.io.hints import listed
from endosift.io.readers import contents_of, is_recording_file, list_recordings
from endosift.io.writers import EXPORT_MARK, is_exported_file

_LOG = logging.getLogger("endosift")
_COMPANIONS = {
    *TABLE_SUFFIXES,
    *(".md", ".json", ".html", ".pdf", ".xml"),
    *(".doc", ".docx", ".pptx", ".log", ".ini", ".yaml", ".yml", ".toml", ".py", ".ipynb", ".m"),
    *(".model", ".bundle", ".lnk"),
}


def find_recordings(
    arguments: Iterable[str | Path],
    *,
    stills: bool = False,
    on_skipped: Callable[[str], None] = _LOG.warning,
) -> list[Path]:
    """Return each recording once, in the order of the arguments and then in natural order.

    Parameters
    ----------
    arguments : iterable of path
        Files, folders (searched with their subfolders), addresses and glob patterns.
    stills : bool
        The images of a folder are unrelated, so their names do not divide them into recordings.
    on_skipped : callable
        Is given a sentence about each kind of file that was met and is not read.

    Returns
    -------
    list of Path
        Files of several frames, folders that stand for their single images, and an address for
        each recording of a file or folder that holds several. Broken files, and arguments that
        lead to nothing, are listed too: opening them says what is wrong.

    Raises
    ------
    InputError
        If no argument leads to anything.
    """
    paths = [Path(argument) for argument in arguments]
    search = _Search(stills)
    # A shell that expands `archive/*` passes the tables and the clutter too.
    paths = [path for path in paths if not search.is_companion(path)] or paths
    found = [(path, list(search.expand(path))) for path in paths]
    if not any(recordings for _, recordings in found):
        first = paths[0] if paths else Path()
        cause = "holds no recordings" if os.path.lexists(first) else "no such file or folder"
        raise InputError(" ".join([f"{first}: {cause}. Check the path.", *search.skipped()]))
    for sentence in search.skipped():
        on_skipped(sentence)
    paths = [path for argument, recordings in found for path in recordings or [argument]]
    return _without_duplicates(search.gather_images(paths))


def walk_folders(folder: Path) -> Iterator[Path]:
    """Yield a folder and its subfolders once each, without clutter, results or exports."""
    return (path for path, _ in _walk(folder, set()))


def _walk(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, list[Path] | None]]:
    """Yield each folder with its files, or with None if it cannot be listed."""
    # What is asked for by name is searched even if endosift wrote it.
    if folder.resolve() in seen or (seen and _is_output(folder)):
        return
    seen.add(folder.resolve())
    try:
        children = list_folder(folder)
    except InputError:
        yield folder, None
        return
    subfolders = dict.fromkeys(filter(_is_folder, children))
    yield folder, [child for child in children if child not in subfolders]
    for child in subfolders:
        yield from _walk(child, seen)


class _Search:
    """Looks into each folder once, and keeps count of what it passes over."""

    def __init__(self, stills: bool) -> None:
        self._stills = stills
        self._listings: dict[Path, Listing] = {}
        self._unread: dict[str, dict[Path, None]] = defaultdict(dict)

    def skipped(self) -> list[str]:
        """A sentence for each kind of file that was passed over."""
        return [
            f"Skipped {counted(len(paths), 'file')} {why}: {listed([p.name for p in paths])}."
            for why, paths in self._unread.items()
        ]

    def is_companion(self, path: Path) -> bool:
        if _is_folder(path):
            is_overview = all(os.path.lexists(path / n) for n in ("cohort.csv", "index.html"))
            return _is_output(path) or (is_overview and not any(self._in_folder(path)))
        is_table = path.suffix.lower() in _COMPANIONS
        return os.path.lexists(path) and (is_clutter(path.name) or is_table)

    def expand(self, argument: Path) -> Iterator[Path]:
        """Yield the recordings that one argument leads to."""
        is_pattern = not os.path.lexists(on_disk(argument))
        for path in _matches(argument) if is_pattern else [argument]:
            if _is_folder(path):
                yield from self._in_folder(path)
            elif not is_pattern or self._is_read(path):
                yield from _in_file(path)

    def gather_images(self, paths: list[Path]) -> list[Path]:
        """Replace images by their run where that is listed too, or all of its images are."""
        given = set(paths)
        folders = {on_disk(path).resolve() for path in paths if _is_folder(on_disk(path))}
        owners: dict[Path, Path] = {}
        for parent, count in Counter(p.parent for p in paths if os.path.isfile(p)).items():  # noqa: PTH113
            is_listed = parent.resolve() in folders
            if (count > 1 or is_listed) and os.access(parent, os.R_OK):
                listing = self._listing(parent)
                for address, images in _runs(parent, listing):
                    if is_listed or (len(images) > 1 and given.issuperset(images)):
                        owners |= dict.fromkeys([*listing.strays, *images], address)
        return [owners.get(path, path) for path in paths]

    def _in_folder(self, top: Path) -> Iterator[Path]:
        for folder, files in _walk(top, set()):
            if files is None:
                yield folder
                continue
            listing = self._listing(folder, [path for path in files if self._is_read(path)])
            yield from (address for address, _ in _runs(folder, listing))
            yield from listing.addresses

    def _listing(self, folder: Path, files: list[Path] | None = None) -> Listing:
        if folder not in self._listings:
            found = list_folder(folder) if files is None else files
            self._listings[folder] = list_recordings(found, self._stills)
        listing = self._listings[folder]
        if files is not None and listing.without_pictures:
            self._unread["that hold no frames"] |= dict.fromkeys(listing.without_pictures)
        return listing

    def _is_read(self, path: Path) -> bool:
        if is_exported_file(path):
            self._unread["that endosift exported"][path] = None
            return False
        if is_recording_file(path):
            return True
        if has_suffix(path) and (suffix := path.suffix.lower()) not in _COMPANIONS:
            self._unread[f"of a kind that endosift does not read ({suffix})"][path] = None
        return False


def _runs(folder: Path, listing: Listing) -> list[tuple[Path, list[Path]]]:
    """Return the address and the images of each run. A folder stands for its only one."""
    is_alone = len(listing.runs) == 1
    return [(address_of(folder, None if is_alone else n), run) for n, run in listing.runs.items()]


def _in_file(path: Path) -> list[Path]:
    with suppress(NoPictureError):
        if contents := contents_of(path):
            return addresses_in(path, contents)
    return [path]


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises where access is denied)


def _is_output(path: Path) -> bool:
    """Whether a folder holds the results of one recording, or an export."""
    is_results = all(os.path.lexists(path / name) for name in ("summary.json", "frames.csv"))
    return is_results or os.path.lexists(path / EXPORT_MARK)


def _matches(pattern: Path) -> list[Path]:
    pattern = Path(os.path.expanduser(pattern))  # noqa: PTH111 (Path.expanduser can raise)
    root = next((parent for parent in pattern.parents if _is_folder(parent)), Path())
    rest = str(pattern.relative_to(root))
    matches = []
    for match in map(Path, glob.glob(rest, root_dir=root, recursive=True)):  # noqa: PTH207
        steps = (match, *match.parents[:-1])
        if not any(is_clutter(step.name) or _is_output(root / step) for step in steps):
            matches.append(root / match)
    return in_natural_order(matches)


def _without_duplicates(paths: list[Path]) -> list[Path]:
    firsts: dict[str, Path] = {}
    for path in paths:
        firsts.setdefault(os.path.normcase(os.path.realpath(path)), path)
    return list(firsts.values())

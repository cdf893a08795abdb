"""From the paths on a command line to recordings, and to names for their results."""

import glob
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from endosift.errors import InputError
from endosift.io.files import is_clutter, list_folder
from endosift.io.readers import is_recording_file, split_folder

_COMPANIONS = {".csv", ".tsv", ".xlsx", ".xls", ".ods", ".txt", ".md", ".json", ".html", ".pdf"}
_RESULT_FILES = (("summary.json", "frames.csv"), ("cohort.csv", "index.html"))
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|cohort\.csv|index\.html", re.I)
_LONGEST_NAME_BYTES = 120


def find_recordings(arguments: Iterable[str | Path]) -> list[Path]:
    """Return each recording once, in the order of the arguments and then in natural order.

    Parameters
    ----------
    arguments : iterable of path
        Files, folders (searched with their subfolders) and glob patterns.

    Returns
    -------
    list of Path
        Files of several frames, and folders that stand for their single images. Broken files, and
        arguments that lead to nothing, are listed too: opening them says what is wrong.

    Raises
    ------
    InputError
        If no argument leads to anything.
    """
    paths = [Path(argument) for argument in arguments]
    # A shell that expands `archive/*` passes the tables and the clutter too.
    paths = [path for path in paths if not _is_companion(path)] or paths
    found = [(path, list(_expand(path))) for path in paths]
    if not any(recordings for _, recordings in found):
        first = paths[0] if paths else Path()
        cause = "holds no recordings" if os.path.lexists(first) else "no such file or folder"
        raise InputError(f"{first}: {cause}. Check the path.")
    listed = [path for argument, recordings in found for path in recordings or [argument]]
    return _without_duplicates(_gather_images(listed))


def walk_folders(folder: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """Yield a folder and its subfolders once each, without clutter or endosift's results."""
    is_top, seen = seen is None, set() if seen is None else seen
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    try:
        children = list_folder(folder)
    except InputError:
        yield folder
        return
    # Results may have been written into the very folder of recordings that is asked for.
    if not is_top and _is_results_folder(folder):
        return
    yield folder
    for child in children:
        if _is_folder(child):
            yield from walk_folders(child, seen)


def unique_names(paths: Iterable[str | Path]) -> list[str]:
    """Return a folder name for each recording's results, valid and distinct on every system.

    It is the stem. Equal stems get as many parent folders' names as tell them apart, then their
    suffix, then a number.
    """
    choices = [_name_choices(Path(os.path.abspath(path))) for path in paths]  # noqa: PTH100
    rivals = defaultdict(list)
    for position, names in enumerate(choices):
        rivals[names[0].casefold()].append(position)
    wanted = [names[0] for names in choices]
    for positions in rivals.values():
        names = _first_distinct([choices[position] for position in positions])
        for position, name in zip(positions, names, strict=True):
            wanted[position] = name
    taken: set[str] = set()
    # A recording whose stem is unique keeps it, whatever the others come to be called.
    for position in sorted(range(len(wanted)), key=lambda i: wanted[i] != choices[i][0]):
        name, number = wanted[position], 1
        while name.casefold() in taken:
            number += 1
            name = f"{wanted[position]}-{number}"
        taken.add(name.casefold())
        wanted[position] = name
    return wanted


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises where access is denied)


def _is_results_folder(path: Path) -> bool:
    return any(all(os.path.lexists(path / name) for name in pair) for pair in _RESULT_FILES)


def _is_companion(path: Path) -> bool:
    if _is_folder(path):
        is_of_one = os.path.lexists(path / "summary.json")
        return _is_results_folder(path) and (is_of_one or not any(_search(path)))
    return os.path.lexists(path) and (is_clutter(path.name) or path.suffix.lower() in _COMPANIONS)


def _expand(argument: Path) -> Iterator[Path]:
    if _is_folder(argument):
        yield from _search(argument)
    elif os.path.lexists(argument):
        yield argument
    else:
        for match in _matches(argument):
            if _is_folder(match):
                yield from _search(match)
            elif is_recording_file(match):
                yield match


def _matches(pattern: Path) -> list[Path]:
    from natsort import natsorted

    pattern = Path(os.path.expanduser(pattern))  # noqa: PTH111 (Path.expanduser can raise)
    root = next((parent for parent in pattern.parents if _is_folder(parent)), Path())
    rest = str(pattern.relative_to(root))
    matches = []
    for match in map(Path, glob.glob(rest, root_dir=root, recursive=True)):  # noqa: PTH207
        steps = (match, *match.parents[:-1])
        if not any(is_clutter(s.name) or _is_results_folder(root / s) for s in steps):
            matches.append(root / match)
    return natsorted(matches, key=lambda path: str(path).casefold())


def _search(top: Path) -> Iterator[Path]:
    for folder in walk_folders(top):
        try:
            images, recordings = split_folder(folder)
        except InputError:
            yield folder
            continue
        if images:
            yield folder
        yield from recordings


def _gather_images(paths: list[Path]) -> list[Path]:
    """Replace images by their folder where it is listed too, or all of its images are."""
    listed = set(paths)
    folders = {path.resolve() for path in paths if _is_folder(path)}
    owners: dict[Path, Path] = {}
    for parent, count in Counter(path.parent for path in paths if not _is_folder(path)).items():
        is_listed = parent.resolve() in folders
        if (count > 1 or is_listed) and os.access(parent, os.R_OK):
            images = split_folder(parent)[0] if _is_folder(parent) else []
            if is_listed or (len(images) > 1 and listed.issuperset(images)):
                owners.update(dict.fromkeys(images, parent))
    return [owners.get(path, path) for path in paths]


def _without_duplicates(paths: list[Path]) -> list[Path]:
    firsts: dict[str, Path] = {}
    for path in paths:
        firsts.setdefault(os.path.normcase(os.path.realpath(path)), path)
    return list(firsts.values())


def _name_choices(path: Path) -> list[str]:
    """Return the stem, the stem with its suffix, and both again under ever more parents."""
    stem, suffix = (path.name, "") if _is_folder(path) else (path.stem, path.suffix[1:])
    parents = path.parts[1:-1]
    return [
        _safe("_".join(filter(None, (*parents[len(parents) - depth :], stem, ending))))
        for ending in ("", suffix)
        for depth in range(len(parents) + 1)
    ]


def _first_distinct(choices: list[list[str]]) -> list[str]:
    """Return the shortest of each rival's choices at which the most rivals differ."""
    deepest = max(len(names) // 2 for names in choices)
    options = [
        [names[half * (len(names) // 2) + min(depth, len(names) // 2 - 1)] for names in choices]
        for half in (0, 1)
        for depth in range(deepest)
    ]
    return max(options, key=lambda names: len({name.casefold() for name in names}))


def _safe(name: str) -> str:
    name = _UNSAFE.sub("_", unicodedata.normalize("NFC", name))
    name = name.encode()[-_LONGEST_NAME_BYTES:].decode(errors="ignore").strip(" .") or "recording"
    return f"_{name}" if _RESERVED.fullmatch(name) else name

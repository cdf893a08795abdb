"""Names for the results of recordings: short, distinct, and valid on every system."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from endosift.io.addresses import split_address

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|cohort\.csv|index\.html", re.I)
_LONGEST_NAME_BYTES = 120


def unique_names(paths: Iterable[str | Path], taken: Iterable[str] = ()) -> list[str]:
    """Return a folder name for each recording's results, other than those `taken`.

    It is the stem. Equal stems get as many parent folders' names as tell them apart, then their
    suffix, then a number.
    """
    choices = [name_choices(Path(path)) for path in paths]
    rivals = defaultdict(list)
    for position, names in enumerate(choices):
        rivals[names[0].casefold()].append(position)
    wanted = [names[0] for names in choices]
    for positions in rivals.values():
        names = _first_distinct([choices[position] for position in positions])
        for position, name in zip(positions, names, strict=True):
            wanted[position] = name
    earlier = {name.casefold() for name in taken}
    used = set(earlier)
    # A recording whose stem is unique keeps it, whatever the others come to be called.
    for position in sorted(range(len(wanted)), key=lambda i: wanted[i] != choices[i][0]):
        name, own = wanted[position], choices[position]
        longer = own[own.index(name) + 1 :][:1] if name.casefold() in earlier else []
        options = chain([name], longer, (f"{name}-{number}" for number in count(2)))
        wanted[position] = next(option for option in options if option.casefold() not in used)
        used.add(wanted[position].casefold())
    return wanted


def name_choices(address: Path) -> list[str]:
    """Return the stem under ever more parent folders, and then the same with its suffix."""
    path, part = split_address(Path(os.path.abspath(address)))  # noqa: PTH100 (links keep names)
    is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises where access is denied)
    stem, suffix = (path.name, "") if is_folder else (path.stem, path.suffix[1:])
    stem = stem if part is None else f"{stem}_{part}"
    parents = path.parts[1:-1]
    return [
        safe_name("_".join(filter(None, (*parents[len(parents) - depth :], stem, ending))))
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


def safe_name(name: str) -> str:
    """Return a name that every system takes for a file."""
    name = _UNSAFE.sub("_", unicodedata.normalize("NFC", name))
    name = name.encode()[-_LONGEST_NAME_BYTES:].decode(errors="ignore").strip(" .") or "recording"
    return f"_{name}" if _RESERVED.fullmatch(name) else name

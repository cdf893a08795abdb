"""Where this user's analysed recordings lie, noted outside the results.

Folder names can name a patient, so a report knows its recording only by name and digest. These
notes lead from those two, in a label table, back to the recording.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import click

from endosift.errors import InputError
from endosift.io.atomic import atomic_file


def remember(name: str, digest: str, path: Path) -> None:
    """Note where a recording is. Without a writable home, its tables just need its path."""
    write_note("recordings", f"{digest}/{name}", os.fsencode(path.resolve()))


def recall(name: str, digest: str) -> Path | None:
    """Return where the recording was last analysed, if something is still there."""
    content = read_note("recordings", f"{digest}/{name}")
    try:
        return Path(os.fsdecode(content)).resolve(strict=True) if content else None
    except OSError:
        return None


def write_note(kind: str, key: str, content: bytes) -> None:
    """Keep a note in the user's own folder, if that can be written."""
    note = _note(kind, key)
    with suppress(OSError, InputError):
        note.parent.mkdir(0o700, parents=True, exist_ok=True)
        with atomic_file(note, force=True) as partial:
            partial.write_bytes(content)


def read_note(kind: str, key: str) -> bytes:
    """Return a note, which is empty if this user has none on this computer."""
    try:
        return _note(kind, key).read_bytes()
    except OSError:
        return b""


def home() -> Path:
    """The user's own folder for endosift's notes and cache."""
    return Path(os.environ.get("ENDOSIFT_HOME") or click.get_app_dir("endosift", roaming=False))


def _note(kind: str, key: str) -> Path:
    return Path(home(), kind, hashlib.sha256(key.encode(errors="replace")).hexdigest())

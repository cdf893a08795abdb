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
    note = _note(name, digest)
    with suppress(OSError, InputError):
        note.parent.mkdir(0o700, parents=True, exist_ok=True)
        with atomic_file(note, force=True) as partial:
            partial.write_bytes(os.fsencode(path.resolve()))


def recall(name: str, digest: str) -> Path | None:
    """Return where the recording was last analysed, if something is still there."""
    try:
        return Path(os.fsdecode(_note(name, digest).read_bytes())).resolve(strict=True)
    except OSError:
        return None


def _note(name: str, digest: str) -> Path:
    home = os.environ.get("ENDOSIFT_HOME") or click.get_app_dir("endosift", roaming=False)
    key = hashlib.sha256(f"{digest}/{name}".encode(errors="replace")).hexdigest()
    return Path(home, "recordings", key)

"""Outputs that appear whole or not at all.

Work is written under a hidden name beside its destination, and renamed once it is complete.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from endosift.errors import InputError
from endosift.io.addresses import on_disk

MANIFEST = ".endosift-files"
_LOCK = ".endosift-lock"
_PARTIAL = ".endosift-partial-"
_EARLIER = ".endosift-earlier-"
_DISPOSABLE = {MANIFEST, _LOCK, ".DS_Store", "Thumbs.db", "desktop.ini"}
_MOST_FILES_TO_SYNC = 64


@contextmanager
def atomic_file(path: str | Path, *, force: bool = False) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and publish it as `path` on success.

    Parameters
    ----------
    path : path
        The destination. Missing parent folders are made.
    force : bool
        Whether an existing file may be replaced.
    """
    check_file(path, force=force)
    target = Path(path).resolve()
    with _staged(path, target.parent, Path(path).suffix) as partial:
        yield partial
        _sync(partial)
        if force or not _link(partial, target):
            check_file(path, force=force)
            partial.replace(target)


@contextmanager
def atomic_folder(path: str | Path, *, force: bool = False) -> Iterator[Path]:
    """Yield a temporary folder, and publish it as `path` on success.

    The folder gets a hidden list of its files, by which a later run knows what it may replace.

    Parameters
    ----------
    path : path
        The destination: new, or an empty folder.
    force : bool
        Whether an earlier result may be replaced. A folder that holds anything which endosift did
        not write is refused even so.
    """
    target = Path(path).resolve()
    with writing(path):
        # Only its own: another worker may be in the middle of replacing a sibling.
        _settle(_aside(target))
    check_folder(path, force=force)
    with _staged(path, target.parent) as partial:
        partial.mkdir()
        (partial / MANIFEST).touch()
        yield partial
        # Fails if another run has cleared the folder away, even if a later write made it anew.
        (partial / MANIFEST).stat()
        _seal(partial)
        check_folder(path, force=force)
        _swap(partial, target, force)


@contextmanager
def locked(folder: str | Path) -> Iterator[Path]:
    """Make `folder` and hold it against other runs, clearing what killed runs left in it."""
    import filelock

    folder = Path(folder)
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{folder}: another endosift run is writing here. Wait for it, or name another "
                "folder."
            ) from None
    try:
        yield _tidied(folder)
        # Workers that died meanwhile could not clear up.
        _tidied(folder)
    finally:
        lock.release()


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn a failure of the file system into an `InputError` that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}). Check the free space and the "
            "permissions, close programs that have it open, or name another place."
        ) from error


def check_file(path: str | Path, *, force: bool = False) -> None:
    """Refuse what `atomic_file` would refuse, so that a long job can fail before it starts."""
    with writing(path):
        _check_writable(Path(path))
        if not Path(path).exists():
            return
        if not Path(path).is_file():
            raise InputError(f"{path}: exists and is not an ordinary file. Name a file.")
    if not force:
        raise _exists(path)


def check_folder(path: str | Path, *, force: bool = False) -> None:
    """Refuse what `atomic_folder` would refuse, so that a long job can fail before it starts."""
    folder = Path(path)
    with writing(path):
        _check_writable(folder)
        if not folder.exists():
            return
        if not folder.is_dir():
            raise InputError(f"{path}: exists and is not a folder. Name a folder.")
        if Path.cwd().is_relative_to(folder.resolve()) or os.path.ismount(folder):
            raise InputError(
                f"{path}: the current folder or a drive cannot be replaced whole. "
                "Name a new folder inside it."
            )
        if foreign := _first_foreign(folder):
            raise InputError(
                f"{path}: holds {foreign}, which endosift did not write, so even `force` does not "
                "replace it. Move that away, or name another folder."
            )
        if not force and any(_contents(folder)):
            raise _exists(path)


def _check_writable(path: Path) -> None:
    """Try it, since permissions do not tell of a read-only drive, nor much on Windows."""
    place = next(parent for parent in path.resolve().parents if parent.exists())
    tempfile.TemporaryFile(dir=place, prefix=_PARTIAL).close()


def _exists(path: str | Path) -> InputError:
    return InputError(f"{path}: already exists. Set `force` to replace it, or name another place.")


@contextmanager
def _staged(path: str | Path, parent: Path, suffix: str = "") -> Iterator[Path]:
    partial = _partial_name(parent, suffix)
    try:
        with writing(path):
            parent.mkdir(parents=True, exist_ok=True)
            yield partial
    except InputError as error:
        if error.args and str(partial) in str(error):
            error.args = (str(error).replace(str(partial), str(path)),)
        raise
    finally:
        _remove(partial)


def _partial_name(parent: Path, suffix: str = "") -> Path:
    return parent / f"{_PARTIAL}{os.urandom(6).hex()}{suffix}"


def _link(partial: Path, target: Path) -> bool:
    """Publish without ever replacing; this fails if `target` exists, and on FAT and some shares."""
    with suppress(OSError):
        target.hardlink_to(partial)
        return True
    return False


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _contents(folder: Path) -> Iterator[str]:
    """Yield the relative path of everything that replacing `folder` would lose."""
    for path in folder.rglob("*"):
        if path.name not in _DISPOSABLE and not path.name.startswith("._"):
            yield path.relative_to(folder).as_posix()


def _first_foreign(folder: Path) -> str | None:
    try:
        ours = set(json.loads((folder / MANIFEST).read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        ours = set()
    return next((name for name in _contents(folder) if name not in ours), None)


def _seal(folder: Path) -> None:
    names = sorted(_contents(folder))
    (folder / MANIFEST).write_text(json.dumps(names), encoding="ascii")
    # Syncing guards against a power cut, not a kill; for thousands of pictures it takes minutes.
    if len(names) <= _MOST_FILES_TO_SYNC:
        for path in filter(Path.is_file, folder.rglob("*")):
            _sync(path)


def _swap(partial: Path, target: Path, force: bool) -> None:
    """Rename `partial` to `target`; an earlier result stays whole until the new one is there."""
    if target.exists():
        target.rename(_aside(target))
    try:
        # Another run may have published since the check.
        if not force and any(_contents(_aside(target))):
            raise _exists(target)
        partial.rename(target)
    finally:
        _settle(_aside(target))


def _aside(target: Path) -> Path:
    return target.parent / (_EARLIER + target.name)


def _settle(earlier: Path) -> None:
    """Put back a result that was moved aside, or delete it if its successor has arrived."""
    if not os.path.lexists(earlier):
        return
    target = earlier.with_name(earlier.name.removeprefix(_EARLIER))
    with suppress(FileNotFoundError):
        if target.exists():
            # Renamed first, so that a half-deleted result is never put back.
            _remove(earlier.rename(_partial_name(earlier.parent)))
        else:
            earlier.rename(target)


def _tidied(folder: Path) -> Path:
    with writing(folder):
        for earlier in folder.glob(_EARLIER + "*"):
            _settle(earlier)
        for partial in folder.glob(_PARTIAL + "*"):
            _remove(partial)
    return folder


def refuse_input(output: Path, inputs: Iterable[Path]) -> None:
    """Raise if `output` is one of `inputs`, or a folder that holds one."""
    target = output.resolve()
    for path in inputs:
        if on_disk(path).resolve().is_relative_to(target):
            raise InputError(f"{output}: is, or holds, the input {path.name}. Name another place.")

"""Finding a pretrained network's files, and pinning them so that a model always meets the same."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import msgspec

from endosift._settings import Checked
from endosift.errors import InputError, MissingExtraError
from endosift.io.atomic import atomic_folder
from endosift.io.files import files_digest

FOLDER_VARIABLE = "ENDOSIFT_BACKBONE"

# Nothing else is fetched, copied or digested: no pickle and no code.
_PATTERNS = (
    "config.json",
    "preprocessor_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
)


@dataclass(frozen=True)
class Pin(Checked):
    """A network's SHA-256 and, unless it came from a folder, its name and commit on the hub."""

    digest: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    name: str | None = None
    revision: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{40}$")] | None = None


def pin_weights(source: str) -> Pin:
    """Fetch a network by name, or copy it from a folder, into the Hugging Face cache.

    Raises
    ------
    InputError
        If there is no such network, or its weights are not safetensors.
    """
    _require_extra()
    is_local = Path(source).is_dir()
    folder = Path(source) if is_local else _snapshot(source, None)
    if not (folder / "config.json").is_file() or not any(folder.glob("model*.safetensors")):
        raise InputError(
            f"{source}: a backbone needs config.json and model.safetensors. "
            "Pickled weights can run code, and are not read."
        )
    if not is_local:
        return Pin(_digest(folder), source, folder.name)
    pin = Pin(_digest(folder))
    if _digest(_copy_of(pin)) != pin.digest:
        shutil.rmtree(_copy_of(pin), ignore_errors=True)
        with atomic_folder(_copy_of(pin)) as partial:
            for path in _files(folder):
                shutil.copyfile(path, partial / path.name)
    return pin


def find_weights(pin: Pin) -> Path:
    """The folder that holds exactly the pinned files. The hub is asked only if none here does."""
    _require_extra()
    for folder in _candidates(pin):
        if _digest(folder) == pin.digest:
            return folder
    raise InputError(
        f"the weights that this model was trained with ({pin.name or 'a local folder'}, digest "
        f"{pin.digest[:12]}) are missing or changed. Set {FOLDER_VARIABLE} to a folder of them."
    )


def _require_extra() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise MissingExtraError("deep")


def _candidates(pin: Pin) -> Iterator[Path]:
    if given := os.environ.get(FOLDER_VARIABLE):
        yield Path(given)
    if pin.name is None:
        yield _copy_of(pin)
        return
    for offline in (True, False):
        with suppress(InputError):
            yield _snapshot(pin.name, pin.revision, offline)


def _snapshot(name: str, revision: str | None, offline: bool = False) -> Path:
    from huggingface_hub import snapshot_download

    try:
        options = {"allow_patterns": list(_PATTERNS), "local_files_only": offline}
        return Path(snapshot_download(name, revision=revision, **options))
    except Exception as error:  # The hub passes on the errors of whichever HTTP library it uses.
        raise InputError(
            f"{name}: is not a folder, and could not be fetched from the Hugging Face hub "
            f"({type(error).__name__}). Check the name and the connection."
        ) from error


def _copy_of(pin: Pin) -> Path:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "endosift", pin.digest)


def _files(folder: Path) -> list[Path]:
    return [path for pattern in _PATTERNS for path in sorted(folder.glob(pattern))]


def _digest(folder: Path) -> str:
    return files_digest(_files(folder))

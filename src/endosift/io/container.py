"""Model and bundle files: a zip of one JSON document and plain arrays. Nothing in it is run."""

import hashlib
import io
import math
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from endosift._types import Array
from endosift.errors import InputError
from endosift.io.archive import open_archive, read_member
from endosift.io.atomic import atomic_file
from endosift.io.files import read_head, reading
from endosift.io.limits import (
    MAX_ARCHIVE_MEMBERS,
    MAX_MODEL_BYTES,
    MAX_MODEL_JSON_BYTES,
    MEGABYTE,
)
from endosift.io.npy import read_npy_header

FORMAT_VERSION = 1
_DOCUMENT = "endosift.json"
_LONGEST_NPY_HEADER = 1024

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Container:
    """A loaded file, whose parts are checked as they are asked for."""

    path: Path
    kind: str
    meta: dict[str, Any]
    arrays: dict[str, Array]

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the content; see `content_digest`."""
        return content_digest(self.kind, self.meta, self.arrays)

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def array(self, name: str, dtype: DTypeLike, shape: Sequence[int | None]) -> Array:
        """Return a finite, C-ordered array of exactly this type and shape (None is any length)."""
        if name not in self.arrays:
            raise self.invalid(f"the array '{name}' is missing")
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        if array.dtype != np.dtype(dtype) or not fits:
            raise self.invalid(f"the array '{name}' has the wrong type or shape")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise self.invalid(f"the array '{name}' is not finite")
        return array

    def rows(self, name: str, dtype: DTypeLike, width: int) -> Array:
        """Return a table that older files lack, in which case it has no rows."""
        return (
            self.array(name, dtype, (None, width)) if name in self else np.zeros((0, width), dtype)
        )

    def settings(self, cls: type[T], key: str) -> T:
        """Return ``meta[key]`` as `cls`, with every field's type checked."""
        if key not in self.meta:
            raise self.invalid(f"'{key}' is missing")
        try:
            return msgspec.convert(self.meta[key], cls)
        except (msgspec.ValidationError, InputError, OverflowError) as error:
            raise self.invalid(f"'{key}' is wrong: {str(error)[:200]}") from None

    def version(self, features: str, newest: int) -> int:
        """Return the version of these features that the model was trained with; absent means 1."""
        stated = self.settings(dict[str, int], "versions") if "versions" in self.meta else {}
        version = stated.get(features, 1)
        if not 1 <= version <= newest:
            raise InputError(
                f"{self.path}: needs version {version} of the '{features}' features, and this "
                f"endosift has up to {newest}. Upgrade endosift."
            )
        return version

    def invalid(self, cause: str) -> InputError:
        """Return the error for content that makes no sense, for loaders to raise."""
        return InputError(f"{self.path}: is damaged ({cause}). Copy or make it again.")


def content_digest(kind: str, meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    """Return the SHA-256 that this content has once saved and loaded, in hexadecimal."""
    plain = {name: _plain(arrays[name]) for name in sorted(arrays)}
    layout = {name: (array.dtype.str, array.shape) for name, array in plain.items()}
    document = msgspec.json.decode(_encode([kind, meta, layout]))
    digest = hashlib.sha256(msgspec.json.encode(document, order="sorted"))
    for array in plain.values():
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def save_container(
    path: str | Path,
    kind: str,
    meta: Mapping[str, Any],
    arrays: Mapping[str, Array],
    *,
    force: bool = False,
) -> None:
    """Write a container. The same content always gives the same bytes.

    Parameters
    ----------
    path : path
    kind : str
        What the file holds, such as "bundle".
    meta : mapping
        JSON values, dataclasses and NumPy scalars.
    arrays : mapping of str to ndarray
        Booleans, integers or floats.
    force : bool
        Whether an existing file may be replaced.
    """
    document = _encode({"format_version": FORMAT_VERSION, "kind": kind, "meta": meta})
    members = {_DOCUMENT: document}
    for name in sorted(arrays):
        buffer = io.BytesIO()
        np.save(buffer, _plain(arrays[name]), allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    if (
        sum(map(len, members.values())) > MAX_MODEL_BYTES
        or len(document) > MAX_MODEL_JSON_BYTES
        or len(members) > MAX_ARCHIVE_MEMBERS
    ):
        raise InputError(
            f"{path}: would be too large to load again (the limit is "
            f"{MAX_MODEL_BYTES // MEGABYTE} MB). Use fewer words, trees or frames."
        )
    with atomic_file(path, force=force) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name)
            member.create_system = 3
            member.external_attr = 0o644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)


def load_container(path: str | Path, kind: str | None = None) -> Container:
    """Read a container, refusing one of another `kind` or of a newer format."""
    path = Path(path)
    read_head(path)
    with (
        reading(path, "endosift model or bundle"),
        open_archive(path, MAX_MODEL_BYTES) as archive,
    ):
        found, meta = _read_document(path, archive)
        if kind is not None and found != kind:
            raise InputError(
                f"{path}: is a {found[:40]!r} file, but a {kind!r} file is needed here. "
                "Check which file goes with which option."
            )
        arrays = {
            member.filename.removesuffix(".npy"): _parse_array(read_member(archive, member))
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }
    return Container(path, found, meta, arrays)


def _read_document(path: Path, archive: zipfile.ZipFile) -> tuple[str, dict[str, Any]]:
    member = archive.getinfo(_DOCUMENT)
    if member.file_size > MAX_MODEL_JSON_BYTES:
        raise ValueError("the document is too large")
    document = msgspec.json.decode(read_member(archive, member))
    version = msgspec.convert(document["format_version"], int)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {version}, and this endosift reads up to "
            f"{FORMAT_VERSION}. Upgrade endosift."
        )
    if version < 1:
        raise ValueError("no such version")
    return msgspec.convert((document["kind"], document["meta"]), tuple[str, dict[str, Any]])


def _parse_array(content: bytearray) -> Array:
    header = read_npy_header(io.BytesIO(content[:_LONGEST_NPY_HEADER]))
    # An empty array can claim any length along its other axes, which loaders would then allocate.
    if header.end != len(content) or math.prod(filter(None, header.shape)) > MAX_MODEL_BYTES:
        raise ValueError("the header does not match the data")
    flat = np.frombuffer(content, header.dtype, offset=header.offset)
    if flat.dtype == bool:
        flat = flat.view(np.uint8) != 0
    return _plain(flat.reshape(header.shape, order=header.order))


def _plain(array: Array) -> Array:
    array = np.asarray(array)
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def _encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda number: number.tolist())

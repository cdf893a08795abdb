import hashlib
import io
import json
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest

from endosift.errors import InputError
from endosift.io.container import content_digest, load_container, save_container


@dataclass(frozen=True)
class Recipe:
    size: int
    name: str = "x"


META = {"recipe": Recipe(3), "scale": np.float32(0.5), "bad": {"size": "three"}}
ARRAYS = {
    "words": np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)),
    "tree/left": np.array([1, -1], np.int32),
    "count": np.array(4),
    "none": np.zeros((0, 3)),
    "nan": np.array([np.nan]),
}


@pytest.fixture
def path(tmp_path):
    save_container(tmp_path / "a.model", "tissue", META, ARRAYS)
    return tmp_path / "a.model"


def rewrite(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in (members | {name: content}).items():
            archive.writestr(member, data)


def test_round_trip(path):
    container = load_container(path, "tissue")
    assert (container.settings(Recipe, "recipe"), container.meta["scale"]) == (Recipe(3), 0.5)
    words = container.array("words", np.float32, (None, 3))
    assert np.array_equal(words, ARRAYS["words"]) and words.flags.carray
    assert container.array("count", np.int64, ()) == 4
    assert "tree/left" in container and "other" not in container


def test_numpy_reads_the_arrays(path):
    with np.load(path, allow_pickle=False) as arrays:
        assert np.array_equal(arrays["words"], ARRAYS["words"])


def test_bytes_and_digest_depend_only_on_content(path, tmp_path):
    save_container(tmp_path / "b", "tissue", META, dict(reversed(ARRAYS.items())))
    assert (tmp_path / "b").read_bytes() == path.read_bytes()
    assert {member.date_time[0] for member in zipfile.ZipFile(path).infolist()} == {1980}
    digest = load_container(path).digest
    assert digest == content_digest("tissue", META, ARRAYS)
    assert digest != content_digest("tissue", META, ARRAYS | {"count": np.array(5)})
    assert len(digest) == 2 * hashlib.sha256().digest_size


@pytest.mark.parametrize(
    "request_",
    [
        ("words", np.float64, (2, 3)),
        ("words", np.float32, (3, None)),
        ("words", np.float32, (None,)),
        ("nan", np.float64, (1,)),
        ("gone", np.float64, (1,)),
    ],
)
def test_arrays_are_checked(request_, path):
    with pytest.raises(InputError, match=request_[0]):
        load_container(path).array(*request_)


@pytest.mark.parametrize("key", ["bad", "gone", "scale"])
def test_settings_are_checked(key, path):
    with pytest.raises(InputError, match=key):
        load_container(path).settings(Recipe, key)


def test_another_kind_and_a_newer_version_are_named(path):
    with pytest.raises(InputError, match="'tissue' file, but a 'bundle'"):
        load_container(path, "bundle")
    rewrite(path, "endosift.json", json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match=r"version 2.*Upgrade"):
        load_container(path)


def test_pickles_are_refused(path):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}]), allow_pickle=True)
    rewrite(path, "words.npy", buffer.getvalue())
    with pytest.raises(InputError, match="not a readable endosift model"):
        load_container(path)

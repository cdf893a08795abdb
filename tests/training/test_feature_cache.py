import os
import shutil

import numpy as np
import pytest
from films import film
from sample_files import write_tiff

import endosift
from endosift.io.cache import Cache
from endosift.models.tissue_encoders import DefaultEncoder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ENDOSIFT_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "cache"


@pytest.fixture
def train(tmp_path, cache, monkeypatch):
    """Train on frames 0 to `last` of four films; give the weights and the frames described."""
    for n in range(4):
        write_tiff(tmp_path / f"jane-{n}.tif", np.array(film(8, seed=n, grain=4 + 2 * (n % 2))))
    described, encode = [], DefaultEncoder.encode
    monkeypatch.setattr(DefaultEncoder, "encode", lambda *a: described.append(1) or encode(*a))

    def run(last=3, name="jane", method="default", **options):
        rows = [f"{name}-{n}.tif,{'ab'[n % 2]},p{n},0,{last}" for n in range(4)]
        table = tmp_path / "labels.csv"
        table.write_text("\n".join(["path,label,patient,first_frame,last_frame", *rows]))
        described.clear()
        return endosift.train(table, method, jobs=1, **options).classifier.weights, len(described)

    return run


def test_only_newly_labelled_frames_are_described(train, cache):
    assert [train(last)[1] for last in (3, 3, 5, 2, 7)] == [16, 0, 8, 0, 8]
    cached, _ = train(5)
    shutil.rmtree(cache)
    fresh, count = train(5)
    assert count == 24
    np.testing.assert_array_equal(cached, fresh)


def test_recordings_are_known_by_content(train, tmp_path, cache):
    train()
    for n in range(4):
        (tmp_path / f"jane-{n}.tif").rename(tmp_path / f"moved-{n}.tif")
    assert train(name="moved")[1] == 0
    write_tiff(tmp_path / "moved-0.tif", np.array(film(8, seed=9)))
    assert train(name="moved")[1] == 4
    assert not any(b"jane" in entry.read_bytes() for entry in cache.iterdir())


def test_settings_that_change_features_are_part_of_the_key(train):
    train()
    assert train(settings=endosift.Settings(field="100,100,150"))[1] == 16
    assert train(method=endosift.TissueRecipe(square=True))[1] == 16
    assert train(method=endosift.TissueRecipe(window=3))[1] == 0


def test_damaged_entries_are_worked_out_again(train, cache):
    expected, _ = train()
    for n, entry in enumerate(sorted(cache.iterdir())):
        content = entry.read_bytes()
        entry.write_bytes([b"", content[:-9], content[:-1] + bytes([content[-1] ^ 1])][n % 3])
    weights, count = train()
    assert count == 16
    np.testing.assert_array_equal(weights, expected)


def test_a_cache_that_cannot_be_written_or_is_off_costs_only_time(train, cache, monkeypatch):
    cache.parent.write_text("a file in the way")
    assert [train()[1], train()[1]] == [16, 16]
    cache.parent.unlink()
    monkeypatch.setenv("ENDOSIFT_CACHE_MB", "0")
    train()
    assert not cache.exists()


def test_the_entries_unused_for_longest_make_room(cache, monkeypatch):
    monkeypatch.setenv("ENDOSIFT_CACHE_MB", "1")
    for key in "abc":
        with Cache() as store:
            for entry in cache.glob("*"):
                os.utime(entry, (0, entry.stat().st_mtime - 10))
            store.get("a", bytes)
            store.put(key, bytes(400_000))
    assert [Cache().get(key, bytes) is not None for key in "abc"] == [True, False, True]

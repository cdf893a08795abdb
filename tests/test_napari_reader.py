import re
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from sample_files import SECRET, pictures, write_folder, write_mkt, write_tiff

from endosift.io.mkt import MktRecording
from endosift.io.readers import READERS
from endosift.napari_reader import get_reader

FRAMES = pictures(6, dtype=np.int16)


def layers(path):
    return get_reader(str(path))(str(path))


def test_the_manifest_names_every_suffix_and_a_function_that_needs_no_napari():
    manifest = (files("endosift") / "napari.yaml").read_text()
    suffixes = {suffix for reader in READERS for suffix in reader.suffixes}
    assert set(re.findall(r'"\*(.+)"', manifest)) == suffixes
    module, name = re.search(r"python_name: (.+):(.+)", manifest).groups()
    code = f"import sys; from {module} import {name}; assert 'napari' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_recording_opens_lazily_with_its_scale(tmp_path, monkeypatch):
    ((data, options, kind),) = layers(write_mkt(tmp_path / "a.mkt", FRAMES))
    assert (kind, data.shape, data.dtype) == ("image", FRAMES.shape, np.int16)
    assert options["scale"] == (1, 0.5, 0.5) and SECRET not in repr(options)
    asked, frame = [], MktRecording.frame
    monkeypatch.setattr(MktRecording, "frame", lambda self, n: asked.append(n) or frame(self, n))
    assert np.array_equal(data[4, :, :], FRAMES[4]) and asked == [4]


@pytest.mark.parametrize("key", [-1, np.s_[1:5:2], np.s_[2, 3:, ::2], np.s_[..., 7], [0, 3], ()])
def test_it_indexes_like_an_array(key, tmp_path):
    data = layers(write_mkt(tmp_path / "a.mkt", FRAMES))[0][0]
    assert np.array_equal(data[key], FRAMES[key])


def test_each_channel_is_a_layer(tmp_path):
    path = write_tiff(tmp_path / "a.tif", FRAMES.reshape(3, 2, 32, 48), metadata={"axes": "TCYX"})
    assert np.array_equal([data for data, _, _ in layers(path)], [FRAMES[::2], FRAMES[1::2]])


def test_only_recordings_are_claimed(tmp_path):
    (tmp_path / "labels.csv").write_text("path,label")
    folder = write_folder(tmp_path / "frames", pictures(3))
    assert get_reader(str(tmp_path / "labels.csv")) is get_reader(str(tmp_path)) is None
    assert np.array_equal(layers(folder)[0][0], pictures(3))

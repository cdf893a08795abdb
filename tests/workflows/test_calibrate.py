import json

import numpy as np
import pytest
import tifffile
from core_layouts import flat_field
from PIL import Image

from endosift.errors import InputError
from endosift.geometry.bundle import Bundle
from endosift.workflows.calibrate import calibrate

FLAT, CENTRES, _ = flat_field(24)


def saved(path, pixels):
    tifffile.imwrite(path, np.rint(pixels).clip(0).astype(np.uint16), photometric="minisblack")
    return path


def test_a_noisy_recording_is_averaged_and_a_picture_is_saved(tmp_path):
    noise = np.random.default_rng(0).normal(200, 30, (2, 40, *FLAT.shape))
    flat, dark = saved(tmp_path / "f.tif", FLAT + noise[0]), saved(tmp_path / "d.tif", noise[1])
    summary = calibrate(flat, tmp_path / "probe.bundle", dark=dark)
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert summary["n_cores"] == pytest.approx(len(CENTRES), abs=1)
    assert summary["pitch"] == pytest.approx(5, rel=0.03)
    assert summary["dark_level"] == pytest.approx(200, abs=1)
    assert (summary["frames_averaged"], summary["warnings"]) == (40, [])
    assert Bundle.load(summary["bundle"]).digest == summary["digest"]
    with Image.open(tmp_path / "probe.bundle.png") as picture:
        assert picture.width > 1000


def test_given_centres_are_kept_and_saturation_is_reported(tmp_path):
    np.savetxt(tmp_path / "cores.csv", CENTRES, delimiter=",", header="x,y")
    flat = saved(tmp_path / "f.tif", np.minimum(FLAT, 130))
    summary = calibrate(flat, tmp_path / "probe.bundle", centres=tmp_path / "cores.csv")
    np.testing.assert_array_equal(Bundle.load(tmp_path / "probe.bundle").centres, CENTRES)
    assert "saturated" in summary["warnings"][0]


def test_an_image_without_cores_is_named_and_leaves_nothing(tmp_path):
    flat = saved(tmp_path / "grey.tif", 0 * FLAT + 50)
    with pytest.raises(InputError, match=r"grey\.tif: no cores"):
        calibrate(flat, tmp_path / "probe.bundle")
    assert list(tmp_path.iterdir()) == [flat]


def test_nothing_is_overwritten_unasked_and_no_input_ever(tmp_path):
    flat = tmp_path / "flat.png"
    Image.fromarray(FLAT.astype(np.uint8)).save(flat)
    before = flat.read_bytes()
    with pytest.raises(InputError, match="force"):
        calibrate(flat, tmp_path / "flat")
    for output in (flat, tmp_path / "flat"):
        with pytest.raises(InputError, match="the input"):
            calibrate(flat, output, force=True)
    assert (list(tmp_path.iterdir()), flat.read_bytes()) == ([flat], before)

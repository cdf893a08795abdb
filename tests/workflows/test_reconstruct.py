import numpy as np
import pytest
from core_layouts import flat_field

from endosift.errors import InputError
from endosift.geometry.bundle import Bundle
from endosift.io.readers import open_recording
from endosift.io.recording import Frame
from endosift.io.writers import write_frames
from endosift.workflows.reconstruct import reconstruct

FLAT = flat_field(24, noise=0, offset=0)[0]
LIGHT = (1, 0.5, 0.25)


@pytest.fixture
def bundle(tmp_path):
    Bundle.from_flat_field(FLAT).save(tmp_path / "probe.bundle")
    return tmp_path / "probe.bundle"


def raw(path, image=FLAT, dtype=np.uint8):
    frames = [Frame(i, None, np.rint(image * f).astype(dtype)) for i, f in enumerate(LIGHT)]
    write_frames(path, frames, fps=7.5, pixel_size=0.8)
    return path


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_depth_rate_and_scale_are_kept_and_the_cores_are_gone(bundle, tmp_path, dtype):
    steps = []
    source, output = raw(tmp_path / "raw.tif", dtype=dtype), tmp_path / "out.tif"
    assert reconstruct(source, bundle, output, size=60, progress=lambda *s: steps.append(s)) == 3
    assert steps[-1][1:] == (3, 3)
    cores = Bundle.load(bundle)
    with open_recording(output) as result:
        assert result.fps == pytest.approx(7.5)
        assert result.pixel_size * 60 == pytest.approx(0.8 * np.ptp(cores.centres, axis=0).max())
        for frame, light in zip(result, LIGHT, strict=True):
            assert frame.pixels.dtype == dtype
            inside = frame.pixels[cores.mask(60)]
            np.testing.assert_allclose(inside, light * cores.response.level, atol=1.5)


@pytest.mark.parametrize("name", ["out.mp4", "folder"])
def test_other_formats_at_three_pixels_a_pitch(bundle, tmp_path, name):
    reconstruct(raw(tmp_path / "raw.tif"), bundle, tmp_path / name)
    frames = list(open_recording(tmp_path / name))
    assert len(frames) == 3
    assert frames[0].pixels.shape == pytest.approx((72, 72), abs=3)


def test_another_cameras_frames_are_refused_and_leave_nothing(bundle, tmp_path):
    with pytest.raises(InputError, match=r"raw\.tif, frame 0: .* calibrated on"):
        reconstruct(raw(tmp_path / "raw.tif", FLAT.T), bundle, tmp_path / "out.tif")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["probe.bundle", "raw.tif"]


def test_an_input_is_never_replaced(bundle, tmp_path):
    source = raw(tmp_path / "raw.tif")
    for output in (source, bundle, tmp_path):
        with pytest.raises(InputError, match="the input"):
            reconstruct(source, bundle, output, force=True)

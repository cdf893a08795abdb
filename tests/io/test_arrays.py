import h5py
import numpy as np
import pytest
from sample_files import pictures, read, write_hdf5
from scipy.io import savemat

from endosift.errors import InputError
from endosift.io.discovery import find_recordings
from endosift.io.readers import open_recording

FRAMES = pictures(6, dtype=np.uint16, top=4000)


def test_matlab_7_3_stores_its_axes_in_reverse(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["frames"] = np.moveaxis(FRAMES, 0, 2).T
        file["frames"].attrs["MATLAB_class"] = b"uint16"
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert np.array_equal(read(tmp_path / "a.mat"), FRAMES)


def test_frames_along_the_unusual_axis_are_read_with_a_warning(tmp_path):
    savemat(tmp_path / "a.mat", {"frames": FRAMES, "rate": 12})
    for path in (tmp_path / "a.mat", write_hdf5(tmp_path / "a.h5", np.moveaxis(FRAMES, 0, 2))):
        assert np.array_equal(read(path), FRAMES)
        assert "length 6 is taken as time" in open_recording(path).warnings[0]


def test_each_of_several_stacks_is_a_recording(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", FRAMES, second=FRAMES[::-1, None])
    with pytest.raises(InputError, match="2 recordings"):
        open_recording(path)
    assert np.array_equal([read(each) for each in find_recordings([path])], [FRAMES, FRAMES[::-1]])


def test_data_in_other_files_is_not_followed(tmp_path):
    FRAMES.tofile(tmp_path / "raw")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        external = [(str(tmp_path / "raw"), 0, FRAMES.nbytes)]
        file.create_dataset("outside", FRAMES.shape, FRAMES.dtype, external=external)
        file["link"] = h5py.ExternalLink(str(write_hdf5(tmp_path / "b.h5", FRAMES)), "scan/frames")
    with pytest.raises(InputError, match="no 3-D array"):
        open_recording(tmp_path / "a.h5")

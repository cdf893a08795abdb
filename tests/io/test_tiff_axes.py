"""TIFF stacks are read by the axes, series and units that they declare."""

import numpy as np
import pytest
import tifffile
from sample_files import pictures, read, write_pages, write_tiff

from endosift.errors import InputError
from endosift.io.discovery import find_recordings
from endosift.io.readers import open_recording

FLAVOURS = {"tifffile": {}, "imagej": {"imagej": True}, "ome": {"ome": True}}


def stack(*sizes):
    return pictures(np.prod(sizes), dtype=np.uint16, top=4000).reshape(*sizes, 32, 48)


def write_axes(path, array, axes, flavour="tifffile", **metadata):
    return write_tiff(path, array, metadata={"axes": axes, **metadata}, **FLAVOURS[flavour])


def write_described(path, pages, description, **options):
    with tifffile.TiffWriter(path) as tiff:
        for number, page in enumerate(pages):
            text = None if number else description
            tiff.write(page, description=text, metadata=None, **options)
    return path


@pytest.mark.parametrize("flavour", FLAVOURS)
@pytest.mark.parametrize(("axis", "option"), [("C", "channel"), ("Z", "plane")])
def test_a_second_axis_must_be_chosen(axis, option, flavour, tmp_path):
    array = stack(5, 2)
    path = write_axes(tmp_path / "a.tif", array, f"T{axis}YX", flavour)
    for wrong in (None, 2):
        with pytest.raises(InputError, match=rf"axis {axis}\). Set `{option}`.* 0 to 1"):
            open_recording(path, **{option: wrong})
    assert np.array_equal(read(path, **{option: 1}), array[:, 1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("axes", "flavour"),
    [("TZCYX", "imagej"), ("CZTYX", "ome"), ("ZTCYX", "ome"), ("CTZYX", "tifffile"), ("TZCYX", "")],
)
def test_any_order_of_axes(axes, flavour, tmp_path):
    array = stack(5, 2, 3)
    stored = np.transpose(array, [*map("TZC".index, axes[:3]), 3, 4])
    if flavour:
        write_axes(tmp_path / "a.tif", stored, axes, flavour)
    else:  # The three channels become colour planes.
        tifffile.imwrite(tmp_path / "a.tif", stored, metadata={"axes": axes})
    assert np.array_equal(read(tmp_path / "a.tif", channel=2, plane=1), array[:, 1, 2])


def test_channels_within_a_pixel_and_without_names(tmp_path):
    array = stack(5, 2)
    interleaved = write_tiff(tmp_path / "a.tif", np.moveaxis(array, 1, 3), planarconfig="contig")
    for path in (interleaved, write_tiff(tmp_path / "b.tif", array)):
        with pytest.raises(InputError, match="2 channels"):
            open_recording(path)
        assert np.array_equal(read(path, channel=1), array[:, 1])


def test_an_unknown_axis_is_named(tmp_path):
    with pytest.raises(InputError, match="axis E"):
        open_recording(write_axes(tmp_path / "a.tif", stack(5, 2), "TEYX"))
    tifffile.imwrite(tmp_path / "b.tif", np.moveaxis(stack(5, 2), 1, 3), metadata={"axes": "TYXC"})
    with pytest.raises(InputError, match="channels as the last axis"):
        open_recording(tmp_path / "b.tif")


def test_an_unknown_unit_is_named(tmp_path):
    path = write_axes(tmp_path / "a.tif", stack(5), "TYX", "imagej", finterval=2, tunit="moon")
    recording = open_recording(path)
    assert recording.fps is None and "frame interval" in recording.warnings[0]


@pytest.mark.parametrize("option", ["channel", "plane"])
def test_an_axis_that_is_not_there_has_only_index_0(option, tmp_path):
    path = write_axes(tmp_path / "a.tif", stack(5), "TYX")
    assert np.array_equal(read(path, **{option: 0}), stack(5))
    with pytest.raises(InputError, match=f"only one {option}"):
        open_recording(path, **{option: 1})


@pytest.mark.parametrize("length", ["", "frames=5\n", "slices=5\n"])
def test_micro_manager(length, tmp_path):
    description = f"ImageJ=1.51s\nchannels=2\n{length}hyperstack=true\nunit=um\n"
    resolution = {"resolution": (20000, 20000), "resolutionunit": "centimeter"}
    path = write_described(tmp_path / "a.tif", stack(10), description, **resolution)
    with pytest.raises(InputError, match="2 channels"):
        open_recording(path)
    assert np.array_equal(read(path, channel=1), stack(10)[1::2])
    assert open_recording(path, channel=0).pixel_size == 0.5


@pytest.mark.parametrize("place", ["software", "description"])
def test_scanimage(place, tmp_path):
    lines = "SI.hChannels.channelSave = [1;2]\nSI.hRoiManager.scanFrameRate = 7.5\n"
    lines += "SI.hStackManager.enable = false\nSI.hStackManager.numSlices = 20\n"
    path = write_pages(tmp_path / "a.tif", stack(10), metadata=None, **{place: lines})
    with pytest.raises(InputError, match="2 channels"):
        open_recording(path)
    assert np.array_equal(read(path, channel=1), stack(10)[1::2])
    assert open_recording(path, channel=0).fps == 7.5


@pytest.mark.parametrize("ome", [True, False])
def test_each_series_is_a_recording(ome, tmp_path):
    arrays, path = [stack(5), stack(6)[::-1]], tmp_path / "a.tif"
    with tifffile.TiffWriter(path, ome=ome) as tiff:
        for number, array in enumerate(arrays):
            name = {"Name" if ome else "name": f"site {number}"}
            tiff.write(array, metadata={"axes": "TYX", **name})
    with pytest.raises(InputError, match=r"2 recordings.* a\.tif#0 or a\.tif#1"):
        open_recording(path)
    addresses = [tmp_path / "a.tif#0", tmp_path / "a.tif#1"]
    for argument in (tmp_path, path, tmp_path / "*.tif"):
        assert find_recordings([argument]) == addresses
    assert find_recordings(addresses[1:]) == addresses[1:]
    assert all(map(np.array_equal, map(read, addresses), arrays))
    assert len({open_recording(address).digest() for address in addresses}) == 2


@pytest.mark.parametrize("axes", ["TYX", "CYX"])
def test_arrays_that_were_appended_in_a_loop_are_one_film(axes, tmp_path):
    chunks = stack(3, 5)
    path = write_pages(tmp_path / "a.tif", chunks, metadata={"axes": axes})
    expected = chunks[:, 0] if axes == "CYX" else chunks.reshape(-1, 32, 48)
    assert np.array_equal(read(path, channel=0), expected)


def ome_xml(uuid, names):
    planes = "".join(
        f'<TiffData FirstC="{c}" FirstT="{t}" IFD="{t}" PlaneCount="1">'
        f'<UUID FileName="{name}">urn:uuid:{c}</UUID></TiffData>'
        for c, name in enumerate(names)
        for t in range(5)
    )
    return (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
        f'UUID="urn:uuid:{uuid}"><Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint16" '
        f'SizeX="48" SizeY="32" SizeC="2" SizeZ="1" SizeT="5">{planes}</Pixels></Image></OME>'
    )


def test_ome_with_one_file_for_each_channel(tmp_path):
    array, names = stack(2, 5), ["c0.ome.tif", "c1.ome.tif"]
    paths = [
        write_described(tmp_path / n, array[c], ome_xml(c, names)) for c, n in enumerate(names)
    ]
    assert find_recordings([tmp_path]) == paths
    assert np.array_equal([read(path) for path in paths], array)
    assert np.array_equal(read(paths[0], channel=1), array[1])
    assert open_recording(paths[0], channel=1).files == paths[1:]
    paths[1].unlink()
    assert np.array_equal(read(paths[0]), array[0])
    with pytest.raises(InputError, match="missing"):
        open_recording(paths[0], channel=1)


def test_ome_times_and_oblong_pixels(tmp_path):
    planes = {"DeltaT": [500, 510, 600, 610, 900, 910], "DeltaTUnit": ["ms"] * 6}
    spacing = {"PhysicalSizeX": 1.0, "PhysicalSizeY": 0.5}
    path = write_axes(tmp_path / "a.tif", stack(3, 2), "TCYX", "ome", Plane=planes, **spacing)
    recording = open_recording(path, channel=1)
    assert [frame.time for frame in recording] == pytest.approx([0, 0.1, 0.4])
    assert (recording.fps, recording.shape, recording.pixel_size) == (5, (32, 96), 0.5)


@pytest.mark.parametrize(("unit", "fps"), [("min", 1 / 30), ("ms", 2000), ("hour", 1 / 1800)])
def test_imagej_time_units(unit, fps, tmp_path):
    path = write_axes(tmp_path / "a.tif", stack(5), "TYX", "imagej", finterval=0.5, tunit=unit)
    assert open_recording(path).fps == pytest.approx(fps)


def test_part_of_a_split_imagej_stack(tmp_path):
    path = write_described(tmp_path / "a.tif", stack(5), "ImageJ=1.54\nimages=20\nslices=20\n")
    assert np.array_equal(read(path), stack(5))
    assert "5 of the 20 frames" in open_recording(path).warnings[0]


def test_an_imagej_stack_that_was_split_into_single_pages_is_a_film_again(tmp_path):
    for number, page in enumerate(stack(5)):
        write_described(tmp_path / f"x{number}.tif", [page], "ImageJ=1.54\nimages=5\nslices=5\n")
    assert find_recordings([tmp_path]) == [tmp_path]
    assert np.array_equal(read(tmp_path), stack(5))


def test_a_file_that_has_lost_its_axes_is_not_read_as_a_plain_stack(tmp_path):
    path = write_axes(tmp_path / "a.tif", stack(5, 2), "TCYX", "ome")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut off"):
        open_recording(path)


def test_a_damaged_page_costs_only_itself(tmp_path):
    path = write_tiff(tmp_path / "a.tif", stack(5), compression="zlib")
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[2].dataoffsets[0]
    content = path.read_bytes()
    path.write_bytes(content[:offset] + bytes(50) + content[offset + 50 :])
    assert np.array_equal(read(path), stack(5) * (np.arange(5) != 2)[:, None, None])
    assert [frame.damaged for frame in open_recording(path)].index(True) == 2


def test_a_folder_with_a_file_of_two_channels_for_each_time(tmp_path):
    array = stack(4, 2)
    for number, channels in enumerate(array):
        write_axes(tmp_path / f"t{number}.tif", channels, "CYX", "imagej")
    with pytest.raises(InputError, match="2 channels"):
        open_recording(tmp_path)
    assert np.array_equal(read(tmp_path, channel=1), array[:, 1])

"""Small recordings in every format, written without endosift's own writers."""

import struct
from fractions import Fraction

import av
import numpy as np
import tifffile
from PIL import Image

SECRET = "Zebedee^Quux"


def pictures(count=5, shape=(32, 48), dtype=np.uint8, top=255):
    """Smooth frames that all differ, and span 0 to `top`."""
    y, x = np.mgrid[: shape[0], : shape[1]]
    waves = [np.sin(x / 5 + 0.7 * index) * np.cos(y / 7 + 0.2 * index) for index in range(count)]
    frames = np.clip(0.5 + 0.7 * np.array(waves), 0, 1) * top
    return (frames if np.dtype(dtype).kind == "f" else np.rint(frames)).astype(dtype)


def read(path, **options):
    """Every frame of a recording, as endosift reads it."""
    from endosift.io.readers import open_recording

    return np.array([frame.pixels for frame in open_recording(path, **options)])


def grainy(count, shape=(64, 96)):
    """Frames with enough detail to fill a video's packets."""
    noise = np.random.default_rng(0).normal(0, 8, (count, *shape))
    return np.clip(pictures(count, shape) + noise, 0, 255).astype(np.uint8)


def mkt_chunk(kind, payload):
    opener = b"\n<CSTA\x07\x01" + struct.pack(">HI", kind, len(payload)) + b">\n"
    return opener + payload + b"\n<CEND" + bytes(8) + b">\n"


def mkt_metadata(count, **keys):
    lines = "".join(f"{key}={value}\n" for key, value in keys.items())
    index = struct.pack("<I", count) + b"width=7\nfov=" * count
    return mkt_chunk(5, index + b"\0\0" + lines.encode() + b"\0")


def write_mkt(path, frames, metadata=True, **keys):
    height, width = frames[0].shape
    chunks = [mkt_chunk(1, f"name={SECRET}".encode())]
    chunks += [mkt_chunk(2, frame.astype("<i2").tobytes()) for frame in frames]
    usual = {"width": width, "height": height, "framerate": 8, "fovx": width * 0.5}
    if metadata:
        chunks.append(mkt_metadata(len(frames), **usual | {"patient_id": f"{SECRET}=1"} | keys))
    path.write_bytes(b"".join(chunks))
    return path


def write_video(
    path, frames, codec="ffv1", layout="gray", rate=8, times=None, prepare=None, **options
):
    """`prepare` is given the stream, to set whatever else it is to have."""
    source = "rgb24" if frames[0].ndim == 3 else "gray" if frames[0].itemsize == 1 else "gray16le"
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = layout
        stream.codec_context.bit_rate = 2_000_000
        if prepare:
            prepare(stream)
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format=source)
            if layout.startswith("yuv"):
                frame = frame.reformat(
                    format=layout, dst_color_range="JPEG" if "yuvj" in layout else "MPEG"
                )
            frame.pts = times[index] if times else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def dicom_dataset(frames, **elements):
    from pydicom import Dataset

    dataset = Dataset()
    dataset.SOPClassUID = "1.2.840.10008.5.1.4.1.1.77.1.1.1"
    dataset.PatientName = dataset.PatientID = SECRET
    model = elements.pop("model", "MONOCHROME2")
    dataset.set_pixel_data(frames, model, elements.pop("bits", 8 * frames.itemsize))
    dataset.update(elements)
    return dataset


def write_dicom(path, frames, **elements):
    dicom_dataset(frames, **elements).save_as(path, enforce_file_format=True)
    return path


def write_tiff(path, frames, **options):
    tifffile.imwrite(path, frames, **{"photometric": "minisblack"} | options)
    return path


def write_pages(path, frames, **options):
    with tifffile.TiffWriter(path) as tiff:
        for frame in frames:
            tiff.write(frame, **options)
    return path


def write_npy(path, frames):
    np.save(path, frames)
    return path


def write_hdf5(path, frames, **others):
    import h5py

    with h5py.File(path, "w") as file:
        file.create_dataset("scan/frames", data=frames, chunks=(1, *frames.shape[1:]))
        file.update(others)
    return path


def write_mat(path, frames, **others):
    from scipy.io import savemat

    savemat(path, {"frames": np.moveaxis(frames, 0, 2), **others})
    return path


def write_animation(path, frames, duration=125):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, duration=duration)
    return path


def write_folder(path, frames, suffix=".png"):
    path.mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(path / f"frame{index}{suffix}")
    return path


def write_xlsx(path, *sheets, merge=None):
    from openpyxl import Workbook

    workbook = Workbook()
    workbook.remove(workbook.active)
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    workbook.save(path)
    return path

"""Oversized and lying files are refused under a 1 GB cap, before they cost anything."""

import io
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
import sample_files as samples
import tifffile
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory through Linux")

CAPPED_RUN = """
import json, os, pathlib, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from endosift.errors import InputError
from endosift.io import container, labels, readers
loaders = {".model": container.load_container, ".csv": labels.read_labels}
loaders[".xlsx"] = labels.read_labels
errors = {}
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        loaders.get(path.suffix, lambda path: list(readers.open_recording(path)))(path)
    except InputError as error:
        starved = isinstance(error.__context__, MemoryError)
        errors[path.name] = "ran out of memory" if starved else str(error)
print(json.dumps(errors))
"""
SIDE = 60_000
XLSX = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
STRINGS = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
TYPES = "[Content_Types].xml"
SHEET = "xl/worksheets/sheet1.xml"


def npy_header(shape):
    buffer = io.BytesIO()
    layout = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, layout)
    return buffer.getvalue()


def write_zip(path, members, declared=None):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        if declared:
            archive.filelist[-1].file_size = declared


def write_recordings(folder):
    small = samples.pictures(2)
    (folder / "huge.npy").write_bytes(npy_header((1, SIDE, SIDE)))
    (folder / "lying.npy").write_bytes(npy_header((10**12, 64, 64)))
    samples.write_mkt(folder / "lying.mkt", small, width=SIDE, height=SIDE)
    samples.write_dicom(folder / "huge.dcm", small, Rows=SIDE, Columns=SIDE)
    samples.write_dicom(folder / "lying.dcm", small, NumberOfFrames=10**9)
    with tifffile.TiffFile(samples.write_tiff(folder / "huge.tif", small[0]), mode="r+") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(SIDE**2)
    lie = "ImageJ=1.5\nimages=999999999\nchannels=99999999\nframes=10\n"
    samples.write_tiff(folder / "lying.tif", small, description=lie, metadata=None)
    video = samples.write_video(folder / "huge.avi", small).read_bytes()
    size = struct.pack("<II", 48, 32)
    (folder / "huge.avi").write_bytes(video.replace(size, struct.pack("<II", 15000, 15000)))
    for name, side in (("huge.png", SIDE), ("large.png", 10_000)):
        Image.fromarray(small[0]).save(folder / name)
        content = bytearray((folder / name).read_bytes())
        struct.pack_into(">II", content, 16, side, side)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
        (folder / name).write_bytes(content)


def write_models(folder):
    document = {"endosift.json": json.dumps({"format_version": 1, "kind": "x", "meta": {}})}
    write_zip(folder / "huge.model", document | {"a.npy": b"0"}, declared=2 * 10**9)
    write_zip(folder / "lying-zip.model", document | {"a.npy": bytes(10**7)}, declared=200)
    write_zip(folder / "lying-array.model", document | {"a.npy": npy_header((SIDE, SIDE))})
    write_zip(folder / "lying-empty.model", document | {"a.npy": npy_header((10**12, 0))})
    write_zip(folder / "many.model", document | {f"{i}.npy": b"" for i in range(5000)})
    write_zip(folder / "nested.model", {"endosift.json": "[" * 10**6})


def write_tables(folder):
    (folder / "rows.csv").write_bytes(b"path,label\n" + b"a,b\n" * 600_000)
    (folder / "columns.csv").write_bytes(b"path,label" + b"," * 9_000_000)
    with zipfile.ZipFile(samples.write_xlsx(io.BytesIO(), [["path", "label"], [1, 2]])) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    write_zip(folder / "huge.xlsx", parts, declared=2 * 10**9)
    far = parts[SHEET].replace(b'"A2"', b'"A400000"').replace(b'"B2"', b'"XFD400000"')
    write_zip(folder / "far.xlsx", parts | {SHEET: far.replace(b'r="2"', b'r="400000"')})
    cells = b'<row><c t="s"><v>0</v></c></row>' * 5000 + b"</sheetData>"
    copies = {SHEET: parts[SHEET].replace(b"</sheetData>", cells)}
    copies["xl/sharedStrings.xml"] = b'<sst xmlns="%s"><si><t>%s</t></si></sst>' % (
        XLSX,
        b"a" * 10**6,
    )
    declared = b'<Override PartName="/xl/sharedStrings.xml" ContentType="%s"/></Types>' % STRINGS
    copies[TYPES] = parts[TYPES].replace(b"</Types>", declared)
    write_zip(folder / "copies.xlsx", parts | copies)


def test_bombs_are_refused_under_a_memory_cap(tmp_path):
    for write in (write_recordings, write_models, write_tables):
        write(tmp_path)
    errors = json.loads(subprocess.check_output([sys.executable, "-c", CAPPED_RUN, tmp_path]))
    for path in tmp_path.iterdir():
        assert errors[path.name].startswith(str(path)), errors[path.name]
        if not path.name.startswith(("lying", "nested", "huge.avi")):
            assert "limit of" in errors[path.name]

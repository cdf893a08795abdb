import base64
import re
import zipfile

import cv2
import numpy as np
from commands import contents, run, succeed, write_rows
from films import film
from sample_files import SECRET, write_dicom, write_folder, write_mkt, write_tiff


def everything(folder, *printed):
    """All that was written or printed, with archives unpacked."""
    parts = [text.encode() for text in printed]
    for name, content in contents(folder).items():
        parts += [name.encode(), content]
        if zipfile.is_zipfile(folder / name):
            with zipfile.ZipFile(folder / name) as archive:
                parts += [archive.read(member) for member in archive.namelist()]
    return b"\n".join(parts)


def test_metadata_that_names_a_patient_reaches_no_output(tmp_path):
    out, rows = tmp_path / "out", []
    for n in range(4):
        write, suffix = (write_mkt, "mkt") if n < 2 else (write_dicom, "dcm")
        path = write(tmp_path / f"{n}.{suffix}", np.array(film(5, seed=n, grain=4 + n % 2 * 3)))
        assert SECRET.encode() in path.read_bytes()
        rows.append({"path": path.name, "label": "ab"[n % 2], "patient": f"hospital-number-{n}"})
    table, first = write_rows(tmp_path / "labels.csv", rows), tmp_path / "0.mkt"
    commands = [
        ("info", first, tmp_path / "2.dcm", "--json"),
        ("info", first, "--chunks"),
        ("train", "tissue", table, "-o", out / "model" / "m", "--atlas", "-j", 1),
        (
            "analyze",
            first,
            tmp_path / "2.dcm",
            "-o",
            out / "results",
            "--tissue-model",
            out / "model" / "m",
            "-j",
            1,
        ),
        ("export", first, "--results", out / "results" / "0", "-o", out / "clean.tif"),
        ("features", first, "--descriptor", "lbp", "-o", out / "features.csv"),
    ]
    results = [run(*command) for command in commands]
    assert [result.exit_code for result in results] == [0] * len(commands)
    assert SECRET.encode() not in everything(out, *(result.output for result in results))
    assert not re.search(
        rb"hospital-number|\.mkt|" + re.escape(tmp_path.name.encode()), everything(out / "model")
    )


def test_a_name_burnt_in_beside_the_disc_changes_no_picture(tmp_path, tissue_model):
    """Two recordings differ only in the name, so outputs that are equal cannot show it."""
    outputs = []
    for name in ("DOE J", "ROE K"):
        frames = film(6, (200, 300))
        for frame in frames:
            cv2.putText(frame, name, (3, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, 255)
        (folder := tmp_path / name).mkdir()
        source = write_tiff(folder / "scan.tif", np.array(frames))
        succeed(
            "analyze", source, "-o", folder / "out", "--tissue-model", tissue_model, "--full-frames"
        )
        succeed("export", source, "--results", folder / "out" / "scan", "-o", folder / "clean.tif")
        page = (folder / "out" / "scan" / "report.html").read_bytes()
        embedded = [
            base64.b64decode(text)
            for text in re.findall(rb"(?:/9j/|iVBOR|UklGR)[\w+/=]{99,}", page)
        ]
        assert embedded
        outputs.append(
            (
                embedded,
                contents(folder / "out" / "scan" / "frames"),
                (folder / "clean.tif").read_bytes(),
            )
        )
    assert outputs[0] == outputs[1]


def test_no_output_names_the_folders_above_a_recording(tmp_path):
    (archive := tmp_path / "Jane Doe").mkdir()
    scan = write_tiff(archive / "scan.tif", np.array(film(5)))
    write_folder(archive / "images", film(3))
    (archive / "empty.mpeg").touch()
    assert run("analyze", archive, "-o", tmp_path / "out", "-j", 1).exit_code == 1
    succeed("live", scan, "-o", tmp_path / "out" / "live", "--no-page", "--max-lag", "inf")
    written = everything(tmp_path / "out")
    assert b"images/report.html" in written
    assert b"Jane Doe" not in written
    assert tmp_path.name.encode() not in written


def test_anonymous_names_keep_file_names_out(tmp_path):
    (archive := tmp_path / "Jane Doe").mkdir()
    for image in write_folder(archive / "Doe images", film(3)).iterdir():
        image.rename(image.with_stem(f"Doe {image.stem}"))
    cut = write_mkt(archive / "Doe cut.mkt", film(6, (448, 448)), metadata=False)
    cut.write_bytes(cut.read_bytes()[:-999])
    (archive / "Doe empty.mpeg").touch()
    result = run("analyze", archive, "-o", tmp_path / "out", "--anonymous-names", "-j", 1)
    assert "Doe cut.mkt" in result.stdout, "the user still learns which recording is which"
    written = re.sub(rb"[\w+/=]{99,}", b"", everything(tmp_path / "out"))
    assert b"recording-0003" in written
    assert b"Doe" not in written

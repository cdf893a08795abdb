import shutil

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from commands import contents, fail, read_json, read_rows, run, succeed, write_rows
from films import film
from sample_files import write_folder, write_mkt, write_tiff

import endosift
from endosift.cli import main


@pytest.fixture
def recording(cohort):
    return cohort / "recordings" / "patient-02.mpeg"


@pytest.fixture
def archive(tmp_path):
    """Two good recordings with one stem, and two bad ones."""
    for seed, site in enumerate(["site a", "sítio 病院"]):
        (tmp_path / "archive" / site).mkdir(parents=True)
        write_mkt(tmp_path / "archive" / site / "scan.mkt", film(6, seed=seed))
    (tmp_path / "archive" / "empty.mpeg").touch()
    (tmp_path / "archive" / "foreign.mkt").write_text("not a recording")
    return tmp_path / "archive"


def test_the_tables_agree_with_each_other_and_with_the_api(recording, tissue_model, tmp_path):
    printed = succeed("analyze", recording, "-o", tmp_path, "--tissue-model", tissue_model)
    folder = tmp_path / "patient-02"
    assert str(folder / "report.html") in printed
    rows, summary = read_rows(folder / "frames.csv"), read_json(folder / "summary.json")
    verdicts = [(row["quality"], row["tissue"]) for row in rows]
    assert verdicts == [
        (r.quality, r.tissue or "") for r in endosift.analyze(recording, tissue_model)
    ]
    assert verdicts == [
        (segment["quality"], segment["tissue"])
        for segment in read_rows(folder / "segments.csv")
        for _ in range(int(segment["first_frame"]), int(segment["last_frame"]) + 1)
    ]
    assert (summary["n_frames"], summary["n_distinct"], summary["verdict"]["tissue"]) == (
        60,
        30,
        "nuclei",
    )
    assert summary["models"]["tissue"] == endosift.load_model(tissue_model).digest
    assert "assumed" in summary["scale"]
    (entry,) = read_rows(tmp_path / "cohort.csv")
    assert (entry["status"], entry["tissue"], int(entry["noise"])) == (
        "ok",
        "nuclei",
        summary["counts"]["noise"],
    )


def test_the_colon_clip(data, tmp_path):
    succeed("analyze", data / "colon" / "colon.mpeg", "-o", tmp_path, "--no-report")
    rows = read_rows(tmp_path / "colon" / "frames.csv")
    assert [row["repeat_of"] for row in rows] == [str(n - 1) if n % 2 else "" for n in range(260)]
    rejected = {"informative": [], "motion": [], "unsure": []}
    for label in read_rows(data / "colon" / "labels.csv"):
        span = rows[int(label["first_frame"]) : int(label["last_frame"]) + 1 : 2]
        rejected[label["label"]] += [row["quality"] != "informative" for row in span]
    assert sum(rejected["motion"]) >= 6
    assert np.mean(rejected["informative"]) <= 0.03


@pytest.mark.parametrize("jobs", [1, 2])
def test_bad_recordings_are_reported_and_the_others_finish(archive, tmp_path, jobs):
    result = run("analyze", archive, "-o", tmp_path / "out", "--jobs", jobs)
    assert result.exit_code == 1
    rows = read_rows(tmp_path / "out" / "cohort.csv")
    assert sorted(row["status"] for row in rows) == ["failed", "failed", "ok", "ok"]
    assert {path.name for path in (tmp_path / "out").glob("*/")} == {
        r["name"] for r in rows if not r["error"]
    }
    for name in ("empty.mpeg", "foreign.mkt"):
        assert name in result.stderr
        assert name in (tmp_path / "out" / "index.html").read_text(encoding="utf-8")
    assert str(tmp_path) not in (tmp_path / "out" / "cohort.csv").read_text(encoding="utf-8")


def test_a_pattern_is_expanded(archive, tmp_path):
    succeed("analyze", archive / "*" / "*.mkt", "-o", tmp_path / "out", "--no-report", "-j", 1)
    assert len(read_rows(tmp_path / "out" / "cohort.csv")) == 2


@pytest.mark.parametrize("content", [None, b"", b"%PDF-1.4 " * 99])
def test_one_bad_file_gives_one_line_and_no_output(content, tmp_path):
    if content is not None:
        (tmp_path / "bad.mpeg").write_bytes(content)
    message = fail("analyze", tmp_path / "bad.mpeg", "-o", tmp_path / "out")
    assert "bad.mpeg" in message
    assert len(message.splitlines()) == 1
    assert not contents(tmp_path / "out")


def test_running_again_skips_what_is_complete_and_redoes_the_rest(cohort, tmp_path):
    command = (
        "analyze",
        *sorted((cohort / "recordings").glob("*[123].mpeg")),
        "-o",
        tmp_path,
        "-j",
        1,
    )
    succeed(*command)
    before = contents(tmp_path)
    (tmp_path / "patient-01" / "report.html").unlink()
    table = tmp_path / "patient-02" / "frames.csv"
    table.write_bytes(table.read_bytes()[:900])
    lines = sorted(succeed(*command).splitlines()[:3])
    assert [line.endswith("(already done)") for line in lines] == [False, False, True]
    assert contents(tmp_path) == before


def test_other_results_need_force(recording, tissue_model, tmp_path):
    copy = shutil.copy(recording, tmp_path / "scan.mpeg")
    command = ("analyze", copy, "-o", tmp_path / "out", "--no-report")
    succeed(*command)
    before = contents(tmp_path / "out")
    assert "differ in models. Use --force" in fail(*command, "--tissue-model", tissue_model)
    assert "differ in settings" in fail(*command, "--field", "full")
    shutil.copy(recording.with_stem("patient-03"), copy)
    assert "differ in input" in fail(*command)
    assert contents(tmp_path / "out") | {"cohort.csv": before["cohort.csv"]} == before
    succeed(*command, "--force")
    assert contents(tmp_path / "out") != before


def test_a_refused_run_leaves_the_cohorts_table_as_it_was(recording, tissue_model, tmp_path):
    command = ("analyze", recording, recording.with_stem("patient-03"), "-o", tmp_path, "-j", 1)
    succeed(*command)
    before = contents(tmp_path)
    assert fail(*command, "--tissue-model", tissue_model).count("differ in models") == 2
    assert contents(tmp_path) == before


def test_several_tables_may_follow_one_option(recording, tmp_path):
    tables = [
        write_rows(
            tmp_path / f"{n}.csv",
            [{"path": recording, "first_frame": n, "last_frame": n, "label": "Naë"}],
        )
        for n in (0, 10)
    ]
    command = ("analyze", "--labels", *tables, recording, "-o", tmp_path / "out", "--no-report")
    result = CliRunner("cp1251").invoke(main, list(map(str, command)), catch_exceptions=False)
    assert r"na\xeb" in result.stdout
    rows = read_rows(tmp_path / "out" / "patient-02" / "frames.csv")
    assert [int(row["frame"]) for row in rows if row["tissue"] == "naë"] == [0, 1, 10, 11]


def test_a_users_own_files_are_never_replaced(recording, tmp_path):
    (tmp_path / "cohort.csv").write_text("patient,age\n")
    assert "not written by endosift" in fail("analyze", recording, "-o", tmp_path)
    (tmp_path / "patient-02").mkdir()
    (tmp_path / "patient-02" / "notes.txt").write_text("mine")
    assert "notes.txt" in fail("analyze", recording, "-o", tmp_path, "--force")
    assert contents(tmp_path) == {"cohort.csv": b"patient,age\n", "patient-02/notes.txt": b"mine"}


def test_the_cohort_table_keeps_recordings_of_earlier_runs(recording, tmp_path):
    for path in (recording, recording.with_stem("patient-03")):
        succeed("analyze", path, "-o", tmp_path, "--no-report")
    assert {row["name"] for row in read_rows(tmp_path / "cohort.csv")} == {
        "patient-02",
        "patient-03",
    }


def test_labels_correct_a_frame_and_its_repeats(recording, tmp_path):
    ranges = [(3, 3, "Noise"), (10, 13, "=1+1"), (20, 21, "unsure")]
    labels = [
        {"path": recording.name, "first_frame": a, "last_frame": b, "label": c}
        for a, b, c in ranges
    ]
    table = write_rows(tmp_path / "labels.csv", labels)
    succeed("analyze", recording, "-o", tmp_path / "out", "--labels", table)
    rows = read_rows(tmp_path / "out" / "patient-02" / "frames.csv")
    changed = {
        int(r["frame"]): (r["quality"], r["tissue"]) for r in rows if r["corrected"] == "true"
    }
    assert changed == dict.fromkeys([2, 3], ("noise", "")) | dict.fromkeys(
        range(10, 14), ("informative", "'=1+1")
    )
    write_rows(table, [labels[0] | {"last_frame": 60}])
    assert "the last is 59" in fail(
        "analyze", recording, "-o", tmp_path / "other", "--labels", table
    )


def test_labels_correct_single_images_of_a_folder(tmp_path):
    folder = write_folder(tmp_path / "images", film(4))
    third = sorted(folder.iterdir())[2]
    table = write_rows(
        tmp_path / "labels.csv", [{"path": f"images/{third.name}", "label": "motion"}]
    )
    succeed("analyze", folder, "--stills", "-o", tmp_path / "out", "--labels", table)
    rows = read_rows(tmp_path / "out" / "images" / "frames.csv")
    assert [row["file"] for row in rows if row["quality"] == "motion"] == [third.name]


def test_export_keeps_depth_and_drops_repeats_rejects_and_the_surround(tmp_path):
    frames = [frame.astype(np.uint16) * 200 for frame in film(8)]
    frames[4][:] = 0
    for frame in frames:
        frame[2:8, 2:20] = 50_000
    source = write_tiff(tmp_path / "scan.tif", np.repeat(frames, 2, axis=0))
    succeed("analyze", source, "-o", tmp_path / "out", "--no-report")
    export = ("export", source, "--results", tmp_path / "out" / "scan", "-o")
    table = write_rows(
        tmp_path / "l.csv",
        [{"path": "scan.tif", "first_frame": 0, "last_frame": 1, "label": "noise"}],
    )
    succeed(*export, tmp_path / "clean.tif", "--labels", table)
    clean = tifffile.imread(tmp_path / "clean.tif")
    assert np.array_equal(
        clean[:, 50:150, 50:150], np.array(frames)[[1, 2, 3, 5, 6, 7], 50:150, 50:150]
    )
    assert not clean[:, :10, :22].any()
    assert "--force" in fail(*export, tmp_path / "clean.tif")
    assert "the input" in fail(*export, source, "--force")
    assert "no frame is 'tumour'" in fail(*export, tmp_path / "none.tif", "--keep", "tumour")
    write_tiff(source, np.array(frames))
    assert "another recording" in fail(*export, tmp_path / "other.tif")


@pytest.mark.parametrize("name", ["clean.mp4", "images"])
def test_export_of_one_class(recording, tissue_model, tmp_path, name):
    succeed("analyze", recording, "-o", tmp_path, "--tissue-model", tissue_model, "--no-report")
    succeed(
        "export",
        recording,
        "--results",
        tmp_path / "patient-02",
        "-o",
        tmp_path / name,
        "--keep",
        "Nuclei",
    )
    rows = read_rows(tmp_path / "patient-02" / "frames.csv")
    with endosift.open(tmp_path / name) as exported:
        assert exported.count() == sum(
            row["tissue"] == "nuclei" and not row["repeat_of"] for row in rows
        )


@pytest.mark.parametrize(
    ("descriptor", "n_values"),
    [("lbp", 18), ("glcm", 7), ("silbp", 10), ("entropy", 1), ("sift", 128)],
)
def test_features_has_a_row_for_every_frame(recording, tmp_path, descriptor, n_values):
    succeed("features", recording, "--descriptor", descriptor, "-o", tmp_path / "table.csv")
    rows = read_rows(tmp_path / "table.csv")
    values = np.array([[float(value) for value in list(row.values())[5:]] for row in rows])
    assert values.shape == (60, n_values)
    assert np.array_equal(values[::2], values[1::2])
    assert "lbp" not in descriptor or np.allclose(values.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("descriptor", "name", "message"),
    [("lpb", "table.csv", "Choose from default"), ("lbp", "table.xlsx", "Name a .csv")],
)
def test_features_refuses_what_it_cannot_write(recording, tmp_path, descriptor, name, message):
    assert message in fail("features", recording, "--descriptor", descriptor, "-o", tmp_path / name)
    assert not contents(tmp_path)


def test_info(archive):
    path = archive / "site a" / "scan.mkt"
    assert "6 of 200x200, int16" in succeed("info", path)
    assert '"pixel_size": 0.5' in succeed("info", path, "--json")
    assert succeed("info", path, "--chunks").count("kind frame") == 6
    assert "empty.mpeg" in fail("info", archive)


@pytest.mark.parametrize(
    "options",
    [("--jobs", 0), ("--field", "1,2"), ("--fps", -1), ("--no-triage", "--triage-model", "x")],
)
def test_wrong_usage_exits_with_2(recording, tmp_path, options):
    assert options[0].strip("-") in fail("analyze", recording, "-o", tmp_path, *options, code=2)

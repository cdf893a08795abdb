import pytest
from commands import fail, read_json, read_rows, succeed

import endosift
from endosift import Bundle


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw") / "cohort"
    succeed(
        "simulate",
        "-o",
        folder,
        "--raw",
        "--patients",
        4,
        "--frames",
        20,
        "--size",
        480,
        "--pitch",
        4.5,
    )
    succeed(
        "calibrate",
        folder / "flat.tif",
        "--dark",
        folder / "dark.tif",
        "-o",
        folder.parent / "bundle",
    )
    return folder


def test_raw_frames_without_a_bundle_are_refused(raw, tmp_path):
    assert "--bundle" in fail("analyze", raw / "recordings" / "patient-01.tif", "-o", tmp_path)


def test_the_built_in_triage_works_through_a_bundle(raw, tmp_path):
    succeed(
        "evaluate",
        "triage",
        raw / "triage.csv",
        "--model",
        "builtin",
        "--bundle",
        raw.parent / "bundle",
        "-o",
        tmp_path / "out",
        "-j",
        1,
    )
    recall = read_json(tmp_path / "out" / "metrics.json")["default"]["recall"]
    assert min(recall["informative"], recall["noise"]) > 0.85


def test_silbp_on_true_cores_builds_no_grid_and_takes_none(raw, tmp_path, monkeypatch):
    model, recording = tmp_path / "model", raw / "recordings" / "patient-01.tif"
    bundle = ("--bundle", raw.parent / "bundle")
    succeed("reconstruct", recording, *bundle, "-o", tmp_path / "grid.tif")
    succeed(
        "train", "triage", raw / "triage.csv", "--method", "silbp", *bundle, "-o", model, "-j", 1
    )
    results = endosift.analyze(recording, triage_model=model, bundle=bundle[1])
    assert sum(result.quality == "noise" for result in results) == 2
    # Registration needs a grid, but the descriptor does not.
    monkeypatch.delattr(Bundle, "reconstruct")
    succeed(
        "features",
        recording,
        "--descriptor",
        "silbp",
        "--order",
        2,
        *bundle,
        "-o",
        tmp_path / "f.csv",
    )
    assert len(read_rows(tmp_path / "f.csv")[0]) == 5 + 18
    assert "true cores" in fail(
        "analyze", tmp_path / "grid.tif", "--triage-model", model, "-o", tmp_path / "out"
    )


def test_tissue_and_export_through_a_bundle(raw, tmp_path):
    bundle, recording = ("--bundle", raw.parent / "bundle"), raw / "recordings" / "patient-02.tif"
    succeed("train", "tissue", raw / "tissue.csv", *bundle, "-o", tmp_path / "model", "-j", 1)
    succeed(
        "analyze", recording, *bundle, "--tissue-model", tmp_path / "model", "-o", tmp_path / "out"
    )
    summary = read_json(tmp_path / "out" / "patient-02" / "summary.json")
    assert summary["verdict"]["tissue"] == "nuclei"
    export = (
        "export",
        recording,
        "--results",
        tmp_path / "out" / "patient-02",
        "-o",
        tmp_path / "clean.tif",
    )
    assert "--bundle" in fail(*export)
    assert f"Wrote {summary['counts']['informative']} frames" in succeed(*export, *bundle)

import pytest
from browsing import expect, press
from commands import succeed

import endosift
from endosift.io.tables import read_table
from endosift.simulate.cohort import simulate_recording
from endosift.simulate.settings import Simulation

pytestmark = pytest.mark.extras

CLASSES = ("=mosaic", "<nuclei>")


def label_as_a_person_would(page, truths, tissue):
    """Give the whole recording its class, then go through it frame by frame."""
    page.uncheck("#uncertain-first")
    page.fill("#class-name", tissue)
    press(page, "Enter", "Home", "s", "End")
    page.get_by_role("button", name=tissue).first.click()
    expect(page.locator("#label-status")).to_contain_text(f"frames 0 to {len(truths) - 1}")
    keys = {"informative": str(CLASSES.index(tissue) + 1), "noise": "n", "motion": "m"}
    press(page, "Home", *(keys[truth.quality] for truth in truths))


def test_tables_labelled_in_reports_train_models_and_correct_results(page, tmp_path):
    cohort = Simulation(
        n_frames=16, size=160, noise_share=0.2, motion_share=0.2, repeats=1, format="tif"
    )
    recordings = [tmp_path / f"p{number}.tif" for number in range(4)]
    truths = [simulate_recording(path, cohort, number) for number, path in enumerate(recordings)]
    succeed("analyze", *recordings, "-o", tmp_path / "results", "--jobs", 1)

    tables = [tmp_path / "downloads" / f"{recording.stem}.csv" for recording in recordings]
    for number, recording in enumerate(recordings):
        page.goto((tmp_path / "results" / recording.stem / "report.html").as_uri())
        label_as_a_person_would(page, truths[number], CLASSES[number % 2])
        page.fill("#patient", recording.stem)
        with page.expect_download() as download:
            press(page, "Enter")
        download.value.save_as(tables[number])

    succeed("train", "tissue", *tables, "-o", tmp_path / "tissue.model", "--jobs", 1)
    assert set(endosift.load_model(tmp_path / "tissue.model").classes) == set(CLASSES)
    succeed("train", "triage", *tables, "-o", tmp_path / "triage.model", "--jobs", 1)

    succeed("analyze", recordings[0], "-o", tmp_path / "corrected", "--labels", tables[0])
    rows = read_table(tmp_path / "corrected" / "p0" / "frames.csv")
    assert [(row["quality"], row["tissue"]) for row in rows] == [
        (truth.quality, CLASSES[0] * (truth.quality == "informative")) for truth in truths[0]
    ]
    clean = ("--results", tmp_path / "results" / "p0", "-o", tmp_path / "clean.tif")
    n_kept = sum(truth.quality == "informative" for truth in truths[0])
    assert f"Wrote {n_kept} " in succeed("export", recordings[0], *clean, "--labels", tables[0])
    page.goto((tmp_path / "corrected" / "p0" / "report.html").as_uri())
    expect(page.locator("#verdict")).to_contain_text("corrected")

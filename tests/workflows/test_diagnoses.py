"""From a table of one diagnosis for each recording to a verdict on a new site."""

import threading

import numpy as np
import pandas as pd
import pytest
from commands import absolute_rows, fail, read_json, read_rows, run, succeed, write_rows
from PIL import Image

import endosift
from endosift.errors import Cancelled
from endosift.io.labels import read_labels
from endosift.simulate.cohort import simulate_cohort
from endosift.simulate.settings import Simulation
from endosift.workflows.train import Labels, run_training

PURPOSE = "Finds <b>nuclei</b> in simulated epithelium"
RECIPE = endosift.TissueRecipe(background="epithelium")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnoses") / "study"
    simulate_cohort(folder, Simulation(n_patients=8, n_frames=30, size=192, focus=0.12, seed=2))
    options = ("--background", "Epithelium ", "--purpose", PURPOSE, "-j", 1)
    printed = succeed(
        "train", "tissue", folder / "diagnoses.csv", "-o", folder / "t.model", *options
    )
    assert "8 patients held out" in printed and "chance is 50%" in printed
    return folder


def frames_of(table, label):
    rows = (row for row in read_labels(table) if row.label == label)
    return {(r.path.name, n) for r in rows for n in range(r.first_frame, r.last_frame + 1, 2)}


def trained(table, **options):
    return run_training(Labels.of(table, jobs=1, **options), RECIPE)


def test_the_frames_found_are_those_of_the_focus(study):
    found, truth = (frames_of(study / name, "nuclei") for name in ("t-found.csv", "tissue.csv"))
    # The truth leaves out frames of which the focus fills less than a third.
    assert len(found & truth) > 0.7 * len(found) and len(found & truth) > 0.5 * len(truth)
    assert not found & frames_of(study / "triage.csv", "noise")


def test_every_door_gives_one_verdict_and_pages_say_what_the_model_is_for(study, tmp_path):
    model, recordings = study / "t.model", sorted((study / "recordings").iterdir())[:2]
    succeed("analyze", *recordings, "-o", tmp_path, "--tissue-model", model, "-j", 1)
    rows = read_rows(tmp_path / "cohort.csv")
    assert [row["tissue"] for row in rows] == ["epithelium", "nuclei"]
    assert float(rows[1]["share_nuclei"]) + float(rows[1]["share_epithelium"]) == pytest.approx(1)
    verdict = endosift.analyze(recordings[1], model).verdict
    assert read_json(tmp_path / "patient-02" / "summary.json")["verdict"] == verdict._asdict()
    with pytest.warns(UserWarning, match="Leaks"):
        tested = endosift.evaluate(study / "diagnoses.csv", model=model, allow_leaks=True, jobs=1)
    assert (tested.verdicts[1]["predicted"], tested.verdicts[1]["confidence"]) == verdict[:2]
    for page in (tmp_path / "index.html", tmp_path / "patient-02" / "report.html"):
        text = page.read_text(encoding="utf-8")
        assert "Finds &lt;b&gt;nuclei" in text and "chance is 50%" in text


def test_a_missing_or_unknown_background_is_named(study, tmp_path):
    command = ("train", "tissue", study / "diagnoses.csv", "-o", tmp_path / "t.model", "-j", 1)
    assert "The labels are epithelium, nuclei" in fail(*command, "--background", "normal")
    assert "set --background to the healthy class" in run(*command).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["t.model"]


def test_a_table_of_found_frames_is_not_replaced_unasked(study, tmp_path):
    (tmp_path / "t-found.csv").write_text("corrected by hand")
    command = ("train", "tissue", study / "diagnoses.csv", "-o", tmp_path / "t.model")
    assert "t-found.csv" in fail(*command, "--background", "epithelium")
    assert "model's file" in fail(*command, "--background", "epithelium", "--found", command[-1])
    assert [path.name for path in tmp_path.iterdir()] == ["t-found.csv"]


def test_ranges_win_over_a_diagnosis_and_rejected_frames_are_left_out(study, tmp_path):
    rows = [
        row | {"first_frame": "", "last_frame": ""}
        for row in absolute_rows(study / "diagnoses.csv")
    ]
    for label, first, last in (("motion", 0, 9), ("epithelium", 10, 19)):
        rows.append(rows[1] | {"label": label, "first_frame": first, "last_frame": last})
    training = trained(write_rows(tmp_path / "mixed.csv", rows))
    own = {row["frame"]: row for row in training.frames if row["patient"] == "patient-02"}
    assert min(own) == 10 and {own[n]["learned_as"] for n in range(10, 20, 2)} == {"epithelium"}
    noise = frames_of(study / "triage.csv", "noise")
    covered = (row for row in training.frames if row["covers_site"])
    assert {row["learned_as"] for row in covered if (row["path"].name, row["frame"]) in noise} == {
        None
    }
    assert [site["label"] for site in training.sites] == ["epithelium", "nuclei"] * 4


def test_folders_of_stills_are_sites_and_an_images_own_row_wins(study, tmp_path):
    rows = []
    for row in absolute_rows(study / "diagnoses.csv")[:4]:
        (folder := tmp_path / row["patient"]).mkdir()
        with endosift.open(row["path"]) as recording:
            for frame in list(recording)[::10]:
                Image.fromarray(frame.pixels).save(folder / f"{frame.index:02}.png")
        rows.append(row | {"path": folder})
    rows.append({"path": rows[1]["path"] / "20.png", "label": "epithelium", "patient": ""})
    training = trained(write_rows(tmp_path / "folders.csv", rows), stills=True)
    own = [row["label"] for row in training.frames if row["patient"] == "patient-02"]
    assert own == ["nuclei"] * 2 + ["epithelium"] + ["nuclei"] * (len(own) - 3) and len(own) <= 6
    verdict = endosift.analyze(rows[0]["path"], study / "t.model", stills=True).verdict
    assert verdict.tissue == "epithelium" and verdict.share > 0.7


def test_python_trains_the_commands_model_from_a_data_frame(study, tmp_path):
    table, steps = pd.DataFrame(absolute_rows(study / "diagnoses.csv")), set()
    options = {"background": "epithelium", "purpose": PURPOSE, "jobs": 1}
    model = endosift.train(table, progress=lambda step, *_: steps.add(step), **options)
    model.save(tmp_path / "t.model")
    assert (tmp_path / "t.model").read_bytes() == (study / "t.model").read_bytes()
    assert "Fitting the classifier" in steps and "&lt;b&gt;" in model._repr_html_()
    assert endosift.load_model(tmp_path / "t.model").card() == model.card()


def test_training_can_be_cancelled_while_it_fits(study):
    cancel = threading.Event()
    with pytest.raises(Cancelled):
        endosift.train(
            study / "diagnoses.csv",
            jobs=1,
            cancel=cancel,
            progress=lambda step, *_: step == "Fitting the classifier" and cancel.set(),
        )


def test_the_help_starts_with_what_most_people_need():
    main_options = succeed("train", "tissue", "--help").split("Training:")[0]
    places = [main_options.index(f"{name} ") for name in ("--output", "--method", "--background")]
    assert np.all(np.diff(places) > 0) and "--penalty" not in main_options

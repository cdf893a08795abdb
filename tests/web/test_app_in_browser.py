import io
import re
import zipfile
from urllib.parse import urlsplit

import pytest
from browsing import LAPTOP, TABLET, both_browsers, expect, is_cut_off, is_whole_in_window, press
from commands import contents, read_json, read_rows, succeed, write_rows
from serving import request
from studies import add_stills, app_process, copy_of, running_app

from endosift.simulate.settings import Simulation
from endosift.workflows.study import demo

pytestmark = [pytest.mark.extras, both_browsers]


def click(page, name):
    """Press the button or link that a user would know by these words."""
    button, link = (page.get_by_role(role, name=name, exact=True) for role in ("button", "link"))
    button.or_(link).first.click()


def saved(page, folder):
    """The labels on disk, once the page has none left to send."""
    page.wait_for_function("() => !study.outbox.waiting.length")
    rows = read_rows(folder / "endosift-study" / "labels.csv")
    return [(int(row["first_frame"]), row["label"]) for row in rows]


def drag(page, selector, start, end):
    """From one share of an element's width and height to another."""
    box = page.locator(selector).bounding_box()
    for step, (x, y) in zip(("down", "up"), (start, end), strict=True):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=2)
        getattr(page.mouse, step)()


def paste(field, text):
    event = "Object.assign(new Event('paste'), {clipboardData: {getData: () => text}})"
    field.evaluate(f"(field, text) => field.dispatchEvent({event})", text)


def check_fit(page):
    for window in (TABLET, LAPTOP):
        page.set_viewport_size(window)
        assert not is_cut_off(page)


@pytest.fixture
def analysed(cohort, tissue_model, tmp_path):
    """A study of two recordings, which the commands have analysed with a model."""
    folder = tmp_path / "study"
    copy_of(cohort, folder, 2)
    (folder / "endosift-study").mkdir()
    (folder / "endosift-study" / "tissue.model").write_bytes(tissue_model.read_bytes())
    results = ("-o", folder / "endosift-study" / "results", "--no-report")
    succeed("analyze", folder, *results, "--tissue-model", tissue_model)
    return folder


def test_a_whole_study_by_mouse(page, cohort, tmp_path):
    folder = tmp_path / "archive" / "our study"
    truths = copy_of(cohort, folder)
    (folder / "broken.mkt").write_bytes(b"nothing")
    before = contents(folder)
    rows = [
        {"Video": n, "Patient": r["patient"], "Diagnosis": r["label"]} for n, r in truths.items()
    ]
    with running_app(tmp_path / "archive") as address:
        page.goto(f"{address}recordings")
        click(page, "Another study")
        expect(page.locator("#contents")).to_contain_text("folder")
        page.fill("#folder", str(tmp_path / "archive"))
        press(page, "Enter")
        page.locator("#folders").get_by_text("our study").click()
        expect(page.locator("#contents")).to_have_text("0 folders and 7 files")
        click(page, "Use this folder")
        expect(page.locator("tbody img").last).not_to_have_js_property("naturalWidth", 0)
        page.set_input_files("#spreadsheet", write_rows(tmp_path / "sheet.csv", rows[:5]))
        expect(page.locator("#totals")).to_have_text("7 recordings · 5 patients")
        click(page, "Analyse 7 recordings")
        expect(page.locator("#totals")).to_contain_text("6 analysed · 1 failed")
        expect(page.locator(".failure")).to_contain_text("Copy or export it again")
        check_fit(page)

        click(page, "Patient codes from names")
        click(page, "patient-06.mpeg")
        expect(page.locator("#current img")).not_to_have_js_property("naturalWidth", 0)
        drag(page, "#track", (0.01, 0.1), (0.3, 0.1))
        wrong = rows[0]["Diagnosis"]
        page.locator("#label-buttons").get_by_text(wrong).click()
        assert {label for _, label in saved(page, folder)} == {wrong}

        page.get_by_role("navigation").get_by_text("Train").click()
        page.click("#train")
        expect(page.locator("#outcome")).to_contain_text("of frames right")
        expect(page.locator("#next")).to_contain_text("What to label next")
        check_fit(page)
        page.locator("#errors a[href*=frame]", has_text="patient-06").first.click()
        expect(page.locator("#own-label")).to_have_text(f"yours: {wrong}")
        click(page, "All")
        page.locator("#label-buttons").get_by_text(rows[5]["Diagnosis"]).click()
        click(page, "Train now")
        expect(page.locator("#fresh")).to_be_attached()
        with page.expect_navigation():
            pass
        expect(page.locator(".tissue-verdict .headline")).to_contain_text(rows[5]["Diagnosis"])
        click(page, "Evidence")
        expect(page.locator("#current img:not(.loading)")).to_have_attribute(
            "src", re.compile("evidence")
        )
        assert all(is_whole_in_window(page, part) for part in (".side", "#thresholds"))

        page.get_by_role("navigation").get_by_text("Export").click()
        page.locator("#export-tables").get_by_role("button").click()
        link = page.locator("#export-tables").get_by_text("Download").evaluate("link => link.href")
        names = zipfile.ZipFile(io.BytesIO(request(link)[2])).namelist()
        assert {"tables/cohort.csv", "tables/frames/patient-06.csv"} <= set(names)
        check_fit(page)
    assert before.items() <= contents(folder).items()


def test_the_page_keeps_the_very_frames_that_are_exported(page, analysed):
    # Scores between the thresholds, which clean simulated frames seldom have.
    for table in analysed.glob("endosift-study/results/*/frames.csv"):
        rows = read_rows(table)
        for row in (row for row in rows if row["quality"] == "informative"):
            row["motion_score"] = int(row["repeat_of"] or row["frame"]) % 10 / 20
        write_rows(table, rows)
    with running_app(analysed) as address:
        page.goto(f"{address}review")
        press(page, "Home", "s", *["ArrowRight"] * 6, "1", "n", "End", "u")
        for threshold in ("0.05", "0.25"):
            page.fill("#motion-threshold", threshold)
            page.click("#accept-thresholds")
        saved(page, analysed)
        page.reload()
        name = page.inner_text("h1").removesuffix(".mpeg")
        kept = page.evaluate(
            "[...viewer.frames.numbers].filter((_, n) => viewer.thresholds.keeps(n))"
        )
        expect(page.locator("#kept")).to_contain_text(f"Keeps {len(kept)} of 30;")
        page.goto(f"{address}export")
        page.select_option("[name=format]", "images")
        page.locator("#export-frames").get_by_role("button").click()
        expect(page.locator("#export-frames")).to_contain_text("of 2 recordings")
    images = sorted((analysed / "endosift-study" / "exports" / "frames" / name).glob("[!.]*"))
    assert [int(re.findall(r"\d+", image.stem)[-1]) for image in images] == kept


def test_a_kill_a_closed_tab_and_a_second_tab_lose_no_label(page, analysed):
    with app_process(analysed) as (process, address):
        page.goto(address)
        click(page, "patient-01.mpeg")
        page.uncheck("#uncertain-first")
        other = page.context.new_page()
        other.goto(page.url)
        press(other, "End", "u")
        press(page, "Home", "n")
        expect(other.locator("#label-counts")).to_contain_text("noise: 1 frame")
        press(other, "Home", "ArrowRight", "m")
        other.close()
        expect(page.locator("#label-counts")).to_contain_text("motion: 1 frame")
        expected = [(0, "noise"), (2, "motion"), (58, "unsure")]
        assert saved(page, analysed) == expected
        process.kill()
        process.wait()
        press(page, "ArrowRight", "i")
        expect(page.locator("#unsaved")).to_contain_text("Not saved yet: 1 change")
    with app_process(analysed, urlsplit(address).port) as (_, address):
        again = page.context.new_page()
        again.goto(address)
        click(again, "patient-01.mpeg")
        expect(again.locator("#label-counts")).to_contain_text("informative: 1 frame")
        assert saved(again, analysed) == sorted([*expected, (4, "informative")])


def test_a_blind_reader_sees_no_verdict_and_no_other_label(page, analysed):
    with running_app(analysed) as address:
        page.goto(f"{address}recordings")
        paste(page.get_by_label("Patient code of patient-01"), "p1\t<b>polyp\r\np2\tnormal\r\n")
        expect(page.get_by_label("Diagnosis of patient-02")).to_have_value("normal")
        click(page, "patient-01.mpeg")
        expect(page.locator(".heading")).to_contain_text("diagnosis <b>polyp")
        press(page, "Home", "n")
        click(page, "Blind reading")
        page.fill("#reader", "AB")
        click(page, "Start")
        expect(page.locator("#verdict")).to_contain_text("the verdicts are hidden")
        expect(page.locator("#label-counts")).to_contain_text("not labelled any")
        assert "polyp" not in page.inner_text(".heading")
        assert (
            page.evaluate(
                "viewer.frames.count((n) => viewer.frames.noise(n) ?? viewer.frames.tissue(n))"
            )
            == 0
        )
        press(page, "Home", "m")
        assert saved(page, analysed) == [(0, "noise"), (0, "motion")]
        page.goto(f"{address}train")
        expect(page.locator("thead th")).to_have_text(["Recording", "Your labels"])
        click(page, "End blind reading")
        expect(page.locator("td.labels").first).to_contain_text("Also read by AB")
    rows = read_rows(analysed / "endosift-study" / "labels.csv")
    assert [(row["patient"], row["annotator"]) for row in rows] == [("p1", ""), ("p1", "AB")]


def test_a_field_is_dragged_and_the_scale_set_from_the_bar(page, analysed):
    summary = analysed / "endosift-study" / "results" / "patient-01" / "summary.json"
    found = read_json(summary)["field"]
    with running_app(analysed) as address:
        page.goto(f"{address}recordings")
        click(page, "Field and scale")
        expect(page.locator("#as-found")).to_have_attribute("aria-pressed", "true")
        drag(page, "#size-handle", (0.5, 0.5), (-2, 3))
        drag(page, "#disc", (0.5, 0.5), (0.4, 0.5))
        page.fill("#bar-length", "20")
        length = page.locator("#ruler line").evaluate("line => line.getTotalLength()")
        click(page, "Save and analyse")
        expect(page.locator("#field-dialog")).to_be_hidden()
        page.evaluate("study.poll()")
        expect(page.locator("#job")).to_be_hidden()
    field = read_json(summary)["field"]
    assert field["diameter"] < found["diameter"] - 20
    assert field["centre"] == pytest.approx(
        [found["centre"][0] - field["diameter"] / 10, found["centre"][1]], abs=4
    )
    assert read_json(summary)["pixel_size"] == pytest.approx(20 / length, rel=0.001)


def test_stills_keep_their_labels_when_their_folder_grows(page, cohort, tmp_path):
    add_stills(cohort, tmp_path / "p1", range(1, 6))
    with running_app(tmp_path) as address:
        page.goto(f"{address}recordings")
        click(page, "p1")
        click(page, "Analyse it")
        page.fill("#class-name", "Polyp")
        press(page, "Enter", "Home", "1")
        page.wait_for_function("() => !study.outbox.waiting.length")
        add_stills(cohort, tmp_path / "p1", [0])
        page.reload()
        expect(page.locator("main")).to_contain_text("has changed since it was analysed")
        click(page, "Analyse it")
        expect(page.locator("#position")).to_contain_text("image0.png")
        press(page, "ArrowRight")
        expect(page.locator("#own-label")).to_have_text("yours: polyp")


def test_an_empty_start_offers_the_demo_and_a_job_can_be_cancelled(page, tmp_path, monkeypatch):
    with running_app(tmp_path) as address:
        page.goto(f"{address}recordings")
        monkeypatch.setattr(demo, "_PATIENTS", Simulation(n_patients=999, size=128))
        click(page, "Try the demo study")
        expect(page.locator("#job-step")).to_have_text("Simulating")
        page.click("#cancel")
        expect(page.locator("#job")).to_be_hidden()
        assert not (tmp_path / "simulated").exists()
        monkeypatch.setattr(demo, "_PATIENTS", Simulation(n_patients=2, n_frames=4, size=128))
        click(page, "Try the demo study")
        expect(page.locator("#totals")).to_have_text("2 recordings · 2 patients")

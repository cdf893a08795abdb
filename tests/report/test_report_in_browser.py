import io
import shutil

import numpy as np
import pytest
from browsing import LAPTOP, TABLET, both_browsers, expect, is_cut_off, is_whole_in_window, press
from commands import succeed
from PIL import Image
from reports import report_of, scripted, summary_of

import endosift
from endosift.io.labels import read_labels
from endosift.report.index import IndexEntry, write_index
from endosift.report.previews import Previews
from endosift.simulate.cohort import simulate_recording
from endosift.simulate.settings import Simulation

pytestmark = pytest.mark.extras

SCRIPT = "iiii?mmii?nnieii"
CLASSES = ["benign", "tumour"]


@pytest.fixture
def report(page, tmp_path):
    """A report of 16 distinct frames, each stored twice, open at its first frame."""
    page.goto(report_of(tmp_path, scripted(SCRIPT, CLASSES, copies=2), CLASSES).as_uri())
    press(page, "Home")
    return page


def download(page, folder, patient="p1"):
    page.fill("#patient", patient)
    with page.expect_download() as waiting:
        page.click("text=Download label table")
    waiting.value.save_as(folder / "labels.csv")
    return read_labels(folder / "labels.csv", check_files=False, keep_unsure=True)


def ranges(page, folder):
    return [(row.first_frame, row.last_frame, row.label) for row in download(page, folder)]


def test_labels_and_undo_survive_a_reload(report, tmp_path):
    press(report, "s", "ArrowRight", "ArrowRight", "2", "Shift+ArrowRight", "n", "End", "u")
    report.reload()
    assert ranges(report, tmp_path) == [(0, 5, "tumour"), (6, 9, "noise"), (30, 31, "unsure")]
    press(report, "z", "Control+z", "y")
    report.reload()
    assert ranges(report, tmp_path) == [(0, 5, "tumour"), (6, 9, "noise")]
    press(report, "Home")
    expect(report.locator("#verdict")).to_contain_text("benign")
    expect(report.locator("#own-label")).to_have_text("yours: tumour")


def test_only_what_was_labelled_or_accepted_is_downloaded(report, tmp_path):
    expect(report.get_by_text("Download label table")).to_be_disabled()
    press(report, "m", "Home", "s", *["ArrowRight"] * 6, "a", "Home", "ArrowRight", "Delete")
    assert ranges(report, tmp_path) == [(0, 1, "motion"), (4, 9, "benign"), (10, 13, "motion")]


def test_a_tissue_range_skips_rejected_frames_until_it_is_labelled_again(report, tmp_path):
    def label_the_first_nine():
        press(report, "Home", "s", *["ArrowRight"] * 8, "1")

    press(report, "d", "n", "Home", *["ArrowRight"] * 5, "i")
    label_the_first_nine()
    expect(report.locator("#label-status")).to_contain_text("Skipped 2 rejected")
    expected = [(0, 7, "benign"), (8, 9, "noise"), (10, 11, "benign"), (14, 17, "benign")]
    assert ranges(report, tmp_path) == expected
    label_the_first_nine()
    assert ranges(report, tmp_path) == [(0, 17, "benign")]


def test_uncertain_frames_come_first(report):
    press(report, "d")
    expect(report.locator("#target")).to_have_text("Label frame 8")
    press(report, "i")
    expect(report.locator("#target")).to_have_text("Label frame 18")
    press(report, "m")
    expect(report.locator("#uncertain")).to_contain_text("(0)")
    expect(report.locator("#target")).to_have_text("Label frame 20")


def test_it_asks_for_a_patient_code_and_typing_it_labels_nothing(report, tmp_path):
    press(report, "n", "t")
    expect(report.locator("#patient")).to_be_focused()
    report.keyboard.type("man1")
    with report.expect_download():
        press(report, "Enter")
    press(report, "m", "i")
    expect(report.locator("#patient")).to_have_value("man1")
    expected = [(0, 1, "noise"), (8, 9, "motion"), (18, 19, "informative")]
    assert ranges(report, tmp_path) == expected


def test_a_label_after_an_undo_is_for_one_frame(report, tmp_path):
    press(report, "End", "u")
    report.fill("#motion-threshold", "0.05")
    report.click("#accept-thresholds")
    press(report, "z", "n")
    assert ranges(report, tmp_path) == [(0, 1, "noise"), (30, 31, "unsure")]


# Not in Firefox, to which Playwright sends a double click as two single ones.
def test_a_double_click_gives_one_label(report):
    report.locator("#label-buttons").get_by_text("noise").dblclick()
    report.reload()
    expect(report.locator("#label-counts")).to_have_text("noise: 1 frame")


@both_browsers
def test_a_drag_selects_a_range(report):
    box = report.locator("#track").bounding_box()
    report.mouse.move(box["x"] + box["width"] * 3.5 / 16, box["y"] + 9)
    report.mouse.down()
    report.mouse.move(box["x"] + box["width"] * 2.5 / 16, box["y"] + 9, steps=3)
    report.mouse.up()
    press(report, "m")
    expect(report.locator("#label-status")).to_have_text("Labelled motion: frames 4 to 7.")
    report.reload()
    expect(report.locator("#label-counts")).to_have_text("motion: 2 frames")


def test_labels_saved_by_the_first_release_are_found(report):
    work = {"done": [[[0, 5, "tumour"]], [[2, 3, None]]], "undone": [], "fields": {"patient": "p9"}}
    report.evaluate("work => localStorage['endosift:labels:abcd'] = JSON.stringify(work)", work)
    report.reload()
    expect(report.locator("#label-counts")).to_have_text("tumour: 2 frames")
    expect(report.locator("#patient")).to_have_value("p9")


def test_a_downloaded_table_can_be_loaded_again(report, tmp_path):
    report.fill("#class-name", '=a, "b"')
    press(report, "Enter", "3", "End", "m")
    expected = ranges(report, tmp_path)
    table = tmp_path / "labels.csv"
    table.write_bytes(table.read_bytes() + b"other.tif,noise,2,3,p2,ef01\r\n")
    report.evaluate("localStorage.clear()")
    report.reload()
    report.set_input_files("#table-file", table)
    expect(report.locator("#load-status")).to_contain_text("for 2 frames. Left out: 1 row")
    assert ranges(report, tmp_path) == expected


def test_removing_a_class_changes_no_other_report_and_no_key(page, tmp_path):
    reports = [report_of(tmp_path / key, scripted("iii"), input_digest=key) for key in "ab"]
    page.goto(reports[0].as_uri())
    for name in ("first", "second"):
        page.fill("#class-name", name)
        press(page, "Enter")
    expect(page.locator("#legend")).to_contain_text("firstsecond")
    page.get_by_title("Remove the class first").click()
    expect(page.locator("#label-buttons span")).to_have_text(["2 second×"])  # noqa: RUF001
    page.goto(reports[1].as_uri())
    press(page, "1", "2")
    expect(page.locator("#label-counts span:has(.swatch)")).to_have_text(
        ["first: 1 frame", "second: 1 frame"]
    )
    page.goto(reports[0].as_uri())
    page.get_by_title("Remove the class second").click()
    page.get_by_text("Remove from all reports").click()
    page.goto(report_of(tmp_path / "c", scripted("i"), input_digest="c").as_uri())
    expect(page.locator("#legend")).to_have_text("informativenoisemotionfirst")


def test_a_word_that_tables_take_for_a_rejection_is_no_class(report):
    report.fill("#class-name", "Motion artifacts")
    press(report, "Enter", "3")
    expect(report.locator("#label-counts")).to_contain_text("not labelled any")


def test_it_says_where_it_opens_and_why_a_verdict_is_uncertain_or_outvoted(page, tmp_path):
    results = scripted("ni?", CLASSES)
    results[1].uncertain, results[1].tissue = True, "tumour"
    page.goto(report_of(tmp_path, results, CLASSES).as_uri())
    expect(page.locator("#label-status")).to_have_text("This is the first informative frame.")
    expect(page.locator(".tissue-verdict")).to_contain_text("Uncertain: low")
    expect(page.locator(".tissue-verdict")).to_contain_text("Most nearby frames chose this")
    press(page, "End")
    expect(page.locator(".quality-verdict")).to_contain_text("Uncertain: a score is near")
    assert "doubtful" not in page.inner_text("body").lower()


@both_browsers
def test_the_whole_viewer_fits_a_small_laptop_and_a_tablet(page, tmp_path):
    classes = ["squamous epithelium", "intestinal metaplasia", "dysplasia"]
    page.goto(report_of(tmp_path, scripted(SCRIPT, classes), classes, warnings=["A"]).as_uri())
    for window in (LAPTOP, TABLET):
        page.set_viewport_size(window)
        assert all(is_whole_in_window(page, part) for part in (".player", ".side", "#thresholds"))
        assert not is_cut_off(page)


@pytest.mark.parametrize(
    "name", ["<script>alert(1)</script>", "=1+1", "'=1", 'é, "x"', "__proto__"]
)
def test_typed_names_stay_text_and_read_back(page, tmp_path, name):
    page.goto(report_of(tmp_path, scripted("iii"), name=name, label_path=None).as_uri())
    expect(page.locator("h1")).to_have_text(name)
    page.fill("#class-name", name)
    press(page, "Enter", "1")
    expect(page.locator("#label-counts")).to_have_text(f"{name}: 1 frame")
    page.fill("#path", "-clip.tif")
    [row] = download(page, tmp_path, patient=name)
    assert (row.label, row.patient, row.path) == (name, name, tmp_path / "-clip.tif")
    cells = (tmp_path / "labels.csv").read_text("utf-8-sig").splitlines()[1].split(",")
    assert not any(cell.startswith(("=", "-")) for cell in cells)


def test_stills_are_labelled_by_file(page, tmp_path):
    results = scripted("iii")
    for result in results:
        result.file = f"{result.frame}.png"
    page.goto(report_of(tmp_path, results, stills=True, label_path="images").as_uri())
    press(page, "End", "n")
    [row] = download(page, tmp_path)
    assert (row.path, row.label, row.first_frame) == (tmp_path / "images/2.png", "noise", None)


def test_the_labels_of_stills_outlast_a_change_to_their_folder(page, tmp_path):
    def open_report_of(names):
        files, results = [tmp_path / name for name in names], scripted("i" * len(names))
        for file, result in zip(files, results, strict=True):
            file.write_text(file.name)
            result.file = file.name
        changes = {"stills": True, "label_path": "images", "input_digest": "".join(names)}
        page.goto(report_of(tmp_path, results, files=files, **changes).as_uri())

    long_name = "b" * 90 + ".png"
    open_report_of([long_name, "c.png"])
    assert long_name in page.get_attribute("#position", "title")
    press(page, "m", "n")
    page.fill("#patient", "p7")
    open_report_of(["a.png", long_name, "c.png"])
    expect(page.locator("#patient")).to_have_value("p7")
    found = [(row.path.name, row.label) for row in download(page, tmp_path)]
    assert found == [(long_name, "motion"), ("c.png", "noise")]


def test_work_belongs_to_one_recording_and_is_shared_between_its_tabs(report, tmp_path):
    other = report.context.new_page()
    other.goto(report.url)
    press(other, "n")
    expect(report.locator("#label-counts")).to_have_text("noise: 1 frame")
    other.goto(report_of(tmp_path / "other", scripted("ii"), input_digest="ef01").as_uri())
    expect(other.locator("#label-counts")).to_contain_text("not labelled any")


def test_it_warns_when_work_cannot_be_saved(report):
    report.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    press(report, "n")
    expect(report.locator("#unsaved")).to_be_visible()
    expect(report.locator("#label-counts")).to_have_text("noise: 1 frame")


def test_thresholds_show_what_would_be_kept(report):
    expect(report.locator("#kept")).to_contain_text("Keeps 11 of 16")
    for noise, motion, kept in [("0.5", "0.45", 9), ("0.5", "0.71", 13), ("1", "1", 15)]:
        report.fill("#noise-threshold", noise)
        report.fill("#motion-threshold", motion)
        expect(report.locator("#kept")).to_contain_text(f"Keeps {kept} of 16")


def test_what_thresholds_change_can_be_accepted_as_labels(report, tmp_path):
    press(report, "d", "u")
    report.fill("#noise-threshold", "0.95")
    report.fill("#motion-threshold", "0.4")
    report.click("#accept-thresholds")
    expected = [(8, 9, "unsure"), (18, 19, "motion"), (20, 23, "informative")]
    assert ranges(report, tmp_path) == expected


def test_the_page_keeps_the_frames_that_an_export_keeps(page, tmp_path):
    clip, results = tmp_path / "clip.tif", tmp_path / "results"
    simulate_recording(clip, Simulation(n_frames=40, size=128, motion_share=0.3, format="tif"))
    succeed("analyze", clip, "-o", results)
    page.goto((results / "clip" / "report.html").as_uri())
    page.fill("#class-name", "polyp")
    press(page, "Enter", "Home", "s", *["ArrowRight"] * 9, "1", "End", "u")
    counts = []
    for threshold in ("0.01", "1", "0.3"):
        page.fill("#motion-threshold", threshold)
        page.click("#accept-thresholds")
        page.reload()
        expect(page.locator("#accept-thresholds")).to_be_disabled()
        download(page, tmp_path)
        labelled = ("--results", results / "clip", "--labels", tmp_path / "labels.csv")
        succeed("export", clip, *labelled, "-o", tmp_path / f"{threshold}.tif")
        counts.append(endosift.open(tmp_path / f"{threshold}.tif").count())
        expect(page.locator("#kept")).to_contain_text(f"Keeps {counts[-1]} of")
    assert counts[0] <= counts[2] < counts[1]


def test_the_timeline_selects_and_zooms_and_the_player_explains(report):
    track = report.locator("#track")
    width = track.bounding_box()["width"]
    track.click(position={"x": width * 5.5 / 16, "y": 10})
    expect(report.locator("#verdict")).to_contain_text("Rejected as jump")
    expect(report.locator("#previous .caption")).to_have_text("8 · informative")
    expect(report.locator("#next .caption")).to_have_text("12 · motion · jump")
    press(report, "End", "+")
    track.click(position={"x": 2, "y": 10}, modifiers=["Shift"])
    expect(report.locator("#target")).to_have_text("Label frames 8 to 31")
    press(report, "Escape", "Space")
    expect(track).to_have_attribute("aria-valuenow", "30")
    press(report, "?")
    expect(report.locator("#help")).to_be_visible()


@pytest.mark.parametrize("slider", ["#brightness", "#gamma"])
def test_the_picture_can_be_brightened(report, slider):
    def brightness():
        return np.mean(Image.open(io.BytesIO(report.locator("#current img").screenshot())))

    before = brightness()
    report.fill(slider, "1")
    assert brightness() > 1.2 * before


def test_a_borrowed_picture_says_so_and_full_frames_need_none(page, tmp_path):
    previews = Previews(tmp_path / "frames", budget=10_000)
    page.goto(report_of(tmp_path, scripted("i" * 64), previews=previews).as_uri())
    press(page, "Home", "ArrowRight")
    expect(page.locator("#current img")).to_have_attribute("src", "./frames/000001.jpg")
    expect(page.locator("#current img")).to_have_js_property("naturalWidth", 64)
    expect(page.locator("#current .borrowed")).to_be_hidden()
    shutil.rmtree(tmp_path / "frames")
    press(page, "End", "ArrowLeft")
    expect(page.locator("#current .borrowed")).to_contain_text("No preview. This shows frame")
    expect(page.get_by_text("pictures are not beside this page")).to_be_visible()


def test_the_index_sorts_shows_failures_and_links_to_reports(page, tmp_path):
    entries = [IndexEntry("a broken", "a.mkt: the file is empty.", None, [], False)]
    for name, script in {"b10 #%": "i" * 9, "b2": "i" * 10, "c": "in"}.items():
        report_of(tmp_path / name, scripted(script), name=name)
        summary = summary_of(scripted(script))
        segments = [{"last_frame": len(script) - 1, "quality": "informative", "tissue": ""}]
        entries.append(IndexEntry(name, None, summary, segments, True))
    write_index(tmp_path / "index.html", entries)
    page.goto((tmp_path / "index.html").as_uri())
    names = page.locator("tbody th")
    expect(page.locator("td.failure")).to_contain_text("the file is empty")
    for column, order in [
        ("Frames", ["c", "b10 #%", "b2", "a broken"]),
        ("Frames", ["b2", "b10 #%", "c", "a broken"]),
        ("Recording", ["a broken", "b2", "b10 #%", "c"]),
    ]:
        page.get_by_role("button", name=column).click()
        expect(names).to_have_text(order)
    page.get_by_role("link", name="b10").click()
    expect(page.locator("h1")).to_contain_text("b10")
    page.get_by_role("link", name="Back to the cohort").click()
    expect(names).to_have_text(order)


def test_the_index_of_stills_counts_their_classes_and_fits_a_tablet(page, tmp_path):
    classes = ["squamous epithelium", "intestinal metaplasia"]
    segments = [
        {"first_frame": 0, "last_frame": 0, "quality": "informative", "tissue": classes[0]},
        {"first_frame": 1, "last_frame": 3, "quality": "informative", "tissue": classes[1]},
    ]
    stills = summary_of(scripted("iiii"), classes, stills=True, fps=None, verdict=None)
    entries = [IndexEntry("p01", None, stills, segments, False)]
    write_index(tmp_path / "index.html", entries)
    page.set_viewport_size(TABLET)
    page.goto((tmp_path / "index.html").as_uri())
    expect(page.locator(".classes > span")).to_have_text([f"{classes[1]} 3", f"{classes[0]} 1"])
    assert page.locator("td:empty").count() == 0
    assert not {"recording", "timeline"} & set(page.inner_text("main").lower().split())
    film = summary_of(
        scripted("iiii"), classes, warnings=["a_long_name_of_a_file.mpeg: is cut off."]
    )
    film["verdict"]["uncertain"] = True
    write_index(
        tmp_path / "index.html", [*entries, IndexEntry("x" * 40, None, film, segments, False)]
    )
    page.reload()
    assert not is_cut_off(page)

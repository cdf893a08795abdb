import csv
import io

import numpy as np
import pytest
from browsing import TABLET, expect, is_cut_off
from sweeps import FLAWLESS, along, analyzed

import endosift
from endosift.live.state import Delivery, LiveState
from endosift.web.live import serve_live

pytestmark = pytest.mark.extras

# Out to the right and back, so that one region holds two stretches of time.
PATH = 200 * (1 - np.abs(np.linspace(-1, 1, 41))) - 100
LIT = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
    .filter((value, n) => n % 4 === 2 && value > 20).length"""
EXTENT = """canvas => {
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const lit = [...Array(data.length / 4).keys()].filter((n) => data[4 * n + 3]);
    return [(n) => n % width, (n) => Math.floor(n / width)].map((of) => new Set(lit.map(of)).size);
}"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mosaics")
    np.save(folder / "clip.npy", np.stack(list(along(PATH, **FLAWLESS).frames())))
    settings = endosift.Settings(pixel_size=2.0)
    cohort = endosift.analyze_cohort(folder / "clip.npy", folder / "out", settings=settings)
    return (cohort.outcomes[0].folder / "report.html").as_uri()


def spots(page, *offsets):
    """Where on the screen the places lie that are so many pixels from the mosaic's middle."""
    page.click("a[href='#mosaics']")
    box = page.locator("#mosaic").bounding_box()
    (shown,) = page.evaluate("embedded('mosaic-data').shown")
    zoom = min(box["width"] / shown["size"][0], box["height"] / shown["size"][1])
    middle = complex(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return [((middle + zoom * offset).real, (middle + zoom * offset).imag) for offset in offsets]


def drag(page, points):
    page.mouse.move(*points[0])
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*point)
    page.mouse.up()


def test_a_click_goes_to_the_frame_and_the_ruler_measures(page, report):
    page.goto(report)
    page.mouse.click(*spots(page, 130)[0])
    expect(page.locator("#position")).to_contain_text("Frame 20")
    page.click("button[data-tool=ruler]")
    drag(page, spots(page, -50, 50))
    expect(page.locator("#position")).to_contain_text("Frame 20")
    length, unit = page.text_content("#mosaic-status").split()
    assert (float(length), unit) == (pytest.approx(200, abs=2), "µm")
    whole = page.locator("#mosaic").evaluate(LIT)
    page.click("#mosaic-in")
    assert page.locator("#mosaic").evaluate(LIT) > 1.3 * whole > 0
    page.set_viewport_size(TABLET)
    assert not is_cut_off(page)


def test_a_region_labels_the_frames_of_both_visits_and_none_between(page, report):
    page.goto(report)
    page.click("button[data-tool=region]")
    drag(page, spots(page, -25 - 40j, 25 - 40j, 25 + 40j, -25 + 40j))
    expect(page.locator("#mosaic-labels")).to_contain_text("10 frames")
    page.click("#mosaic-labels >> text=motion")
    page.fill("#patient", "p1")
    with page.expect_download() as download:
        page.click("#download .primary")
    rows = csv.DictReader(io.StringIO(download.value.path().read_text(encoding="utf-8-sig")))
    found = [(row["first_frame"], row["last_frame"], row["label"]) for row in rows]
    assert found == [("8", "12", "motion"), ("28", "32", "motion")]


def test_the_live_mosaic_grows(page):
    state, pairs = LiveState([], clock=lambda: 0.0), analyzed(along(PATH[:21], **FLAWLESS).frames())

    def width_after(some):
        for result, frame in some:
            state.hear(0.0)
            state.post(Delivery(result, frame, 0.0, 0.01, 0.001))
        with page.expect_request(f"**/state?*tiled={some[-1][0].frame}"):
            pass
        picture = page.locator("#mosaic").evaluate(EXTENT)
        return picture[0] / picture[1]

    with serve_live(state, "clip") as address:
        page.goto(address)
        expect(page.locator("#mosaic-caption")).to_have_text("No mosaic yet")
        assert width_after(pairs[:1]) == pytest.approx(1, abs=0.1)
        assert width_after(pairs[1:]) == pytest.approx(1 + 200 / 157, abs=0.2)

import numpy as np
import pytest
from browsing import expect, is_whole_in_window
from live_runs import live_process, live_state, note_with, simulated

from endosift.web.live import serve_live

pytestmark = pytest.mark.extras

HOSTILE = "<script>alert(1)</script>"


def test_a_replayed_recording_can_be_watched_until_it_is_stopped(page, tmp_path):
    # The file is long enough to outlast a slow machine, and the test does not wait for its end.
    np.save(tmp_path / "clip.npy", np.tile(simulated(), (100, 1, 1)))
    with live_process(tmp_path / "clip.npy", "--fps", 20, "--stay") as process:
        page.goto(note_with(process, "Live page").split()[-1])
        expect(page.locator("#status")).to_have_text("Live")
        expect(page.locator("#verdict")).to_contain_text("noise score")
        expect(page.locator("#picture")).not_to_have_js_property("naturalWidth", 0)
        expect(page.locator("#position")).not_to_have_text(page.text_content("#position"))
        expect(page.locator("#work")).to_contain_text("ms")
        process.terminate()
        expect(page.locator("#status")).not_to_have_text("Live")
        expect(page.locator("#verdict")).to_have_text("No current verdict.")


def test_the_end_of_a_recording_stays_on_the_page(page, tmp_path):
    np.save(tmp_path / "clip.npy", simulated())
    with live_process(
        tmp_path / "clip.npy", "--speed", 99, "--max-lag", "inf", "--stay"
    ) as process:
        page.goto(note_with(process, "Live page").split()[-1])
        expect(page.locator("#status")).to_have_text("Ended")
        expect(page.locator("#span")).to_have_text("Frames 0 to 39")
    page.wait_for_event("requestfailed")
    expect(page.locator("#status")).to_have_text("Ended")


def test_a_stall_or_a_lost_server_takes_the_verdict_away(page):
    clock = [0.0]
    with serve_live(live_state(clock, HOSTILE), HOSTILE) as address:
        page.goto(address)
        expect(page.locator("h1")).to_have_text(HOSTILE)
        expect(page.locator("#verdict")).to_contain_text(HOSTILE)
        expect(page.locator("#delay")).to_have_text("90 ms")
        clock[0] = 15.0
        expect(page.locator("#notice")).to_contain_text("No frame for 15 s")
        expect(page.locator("#picture")).to_be_hidden()
        expect(page.locator("#verdict")).to_have_text("No current verdict.")
        clock[0] = 0.0
        expect(page.locator("#picture")).to_be_visible()
    expect(page.locator("#status")).to_have_text("Connection lost")
    expect(page.locator("#picture")).to_be_hidden()
    expect(page.locator("#verdict")).to_have_text("No current verdict.")


def test_the_verdict_can_be_read_from_across_a_room(page):
    with serve_live(live_state([0.0], "dysplasia"), "clip") as address:
        page.goto(address)
        for word, least in (("dysplasia", 80), ("uncertain", 48)):
            text = page.locator("#verdict .headline").get_by_text(word, exact=True)
            assert text.evaluate("text => parseFloat(getComputedStyle(text).fontSize)") >= least
        assert is_whole_in_window(page, ".monitor")

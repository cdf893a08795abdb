"""Fixtures that drive the system's browsers. Import `browser` and `page` to use them.

A test runs in Chromium, and in Firefox too if it is marked `both_browsers`.
"""

import shutil

import pytest

PATIENCE = 120_000
LAPTOP, TABLET = {"width": 1280, "height": 720}, {"width": 768, "height": 1024}
_PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox", "firefox-esr"),
}

both_browsers = pytest.mark.parametrize("browser", list(_PROGRAMS), indirect=True, scope="module")


@pytest.fixture(scope="module")
def browser(request):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    name = getattr(request, "param", "chromium")
    program = next(filter(None, map(shutil.which, _PROGRAMS[name])), None)
    # This channel is an ordinary Firefox, not Playwright's patched one.
    channel = "moz-firefox" if name == "firefox" else None
    with sync_playwright() as playwright:
        launched = getattr(playwright, name).launch(executable_path=program, channel=channel)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A page with empty storage. A script error or a dialog on it fails the test."""
    with browser.new_context(viewport=LAPTOP) as context:
        context.set_default_timeout(PATIENCE)
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.accept()))
        yield page
    assert not problems


def is_whole_in_window(page, selector):
    box, window = page.locator(selector).bounding_box(), page.viewport_size
    right, bottom = box["x"] + box["width"], box["y"] + box["height"]
    return min(box["x"], box["y"]) >= 0 and right <= window["width"] and bottom <= window["height"]


def is_cut_off(page):
    """Whether the page, or a table on it, has to be scrolled sideways."""
    boxes = page.locator("html, .scroll")
    return boxes.evaluate_all("boxes => boxes.some(box => box.scrollWidth > box.clientWidth)")


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)

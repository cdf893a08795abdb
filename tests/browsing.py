"""Fixtures that drive the system's Chromium. Import `browser` and `page` to use them."""

import shutil

import pytest

PATIENCE = 120_000


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page with empty storage. A script error or a dialog on it fails the test."""
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.set_default_timeout(PATIENCE)
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.accept()))
        yield page
    assert not problems


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)

"""Chromium, for the tests in this folder. Each of them fails on a console error or a request to another host."""

import shutil
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)
PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]  # The quickest first.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    """One for each file: while Playwright is open, its event loop is in the way of async tests."""
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if program is None:
        pytest.skip("needs the program chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def open_page(browser):
    """Opens an address as a new person, with no cookies. Add to `page.expected` any error that the test provokes."""
    pages = []

    def open_at(url, **options):
        page = browser.new_context(**{"viewport": {"width": 1360, "height": 860}} | options).new_page()
        page.problems, page.expected = [], []
        page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        page.on(
            "request",
            lambda sent: urlsplit(sent.url).netloc in (urlsplit(url).netloc, "") or page.problems.append(sent.url),
        )
        pages.append(page)
        page.goto(url)
        return page

    yield open_at
    problems = [each for page in pages for each in page.problems if not any(text in each for text in page.expected)]
    for page in pages:
        page.context.close()
    assert problems == []


@pytest.fixture(scope="session")
def admin_cookies(shared_planter):
    with httpx.Client(trust_env=False) as client:
        client.get(shared_planter.sign_in_link())
        return [{"name": name, "value": value, "url": shared_planter.url} for name, value in client.cookies.items()]


@pytest.fixture
def admin_page(planter, admin_cookies, open_page):
    """Signed in to the shared server as its administrator."""
    page = open_page(f"{planter.url}/sign-in/")
    page.context.add_cookies(admin_cookies)
    return page

import shutil

import pytest

from hrn_jax.reports.prediction_page import write_prediction_page


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if executable is None:
        pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=executable, args=flags)


@pytest.fixture
def open_page(browser):
    """Opens a file, and fails the test if the page logs an error, opens a dialog or requests anything else."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    problems, requested, opened = [], [], []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requested.append(request.url))

    def open_file(path, link=""):
        opened.append(path.as_uri())
        page.goto("about:blank")
        page.goto(path.as_uri() + link)
        return page

    yield open_file
    page.close()
    assert problems == []
    assert {url for url in requested if not url.startswith("data:")} == set(opened)


@pytest.fixture
def show_predictions(tmp_path, open_page):
    def write_and_open(items, link="", **options):
        write_prediction_page(tmp_path / "page.html", items, **options)
        return open_page(tmp_path / "page.html", link)

    return write_and_open

"""The pages in the Chromium that is on PATH. Needs the extra `browser`."""

import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from casino_agents.web.series import Series
from casino_agents.web.server import open_server

PATIENCE = 300_000  # milliseconds, since an agent's first move may have to compile
SCREENS = {"desktop": (1280, 720), "phone": (360, 700), "phone-on-its-side": (700, 360)}
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    page, complaints = browser.new_page(reduced_motion="reduce"), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda message: complaints.append(message.text))
    page.add_init_script("{ const later = setTimeout; setTimeout = (task) => later(task, 10); }")
    yield page
    page.close()
    assert [one for one in complaints if "Failed to load resource" not in one] == []


@pytest.fixture(params=SCREENS)
def any_screen(request, page):
    page.set_viewport_size(dict(zip(("width", "height"), SCREENS[request.param], strict=True)))


@pytest.fixture
def serve(tmp_path):
    """A function that serves a game, and returns its page's address and its series."""
    servers = []

    def serve(game, seat=0, opponent="greedy", coach="greedy", judge=None):
        series = Series(game, seat, opponent, coach, judge=judge)
        series.start_record(tmp_path / f"{len(servers)}.txt")
        server, address = open_server(series, 0)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return address, series

    yield serve
    for server in servers:
        server.shutdown()

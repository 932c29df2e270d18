"""The system's Chromium, driven by Playwright."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import need
from tests.support.waiting import PATIENCE

# Leads to loopback, but is no secure context: a page under it is as on a home network.
LAN_NAME = "hub.test"
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    f"--host-resolver-rules=MAP {LAN_NAME} 127.0.0.1",
]
DESKTOP = {"viewport": {"width": 1200, "height": 900}}
PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}


@contextlib.contextmanager
def chromium():
    path = shutil.which("google-chrome") or shutil.which("chromium-browser") or need("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_FLAGS) as browser,
    ):
        yield browser


@contextlib.contextmanager
def strict_page(browser, look):
    """It says yes to a confirmation, and fails if the page throws or breaks its security policy."""
    faults = []
    with browser.new_context(**look) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert faults == []


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def lose_the_next_reply(page, pattern):
    """To a POST, which the hub gets all the same."""
    lost = []

    def handle(route):
        if route.request.method != "POST" or lost:
            return route.continue_()
        lost.append(route.fetch())
        return route.abort()

    page.route(pattern, handle)

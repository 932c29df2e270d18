"""The system's Chromium, driven by Playwright."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import need
from tests.support.waiting import PATIENCE

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextlib.contextmanager
def chromium():
    path = shutil.which("google-chrome") or shutil.which("chromium-browser") or need("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_FLAGS) as browser,
    ):
        yield browser

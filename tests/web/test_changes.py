"""The page's Changes tab."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, button, strict_page
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude
from tests.support.worktrees import write

pytestmark = pytest.mark.slow


def test_files_past_the_end_of_a_cut_patch_and_those_that_undo_leaves_are_named(browser, machine):
    shop = Shop(machine, SmallClaude(machine))
    write(shop.top, {"mine.log": "mine\n"})
    shop.start("api", worktree=False)
    shop.turn("api", "mv a a2; printf '%05000000d' 0 > big; echo z > z; rm .gitignore")
    with strict_page(browser, DESKTOP) as page:
        page.goto(shop.run("open").stdout.strip())
        page.locator(".agent", has=page.get_by_text("api", exact=True)).click()
        page.get_by_role("tab", name="Changes").click()
        note = page.locator("#changes-note")
        expect(note).to_have_text("5 files changed.")
        expect(page.locator(".not-shown bdi")).to_have_text(["mine.log", "z"])
        button(page, "Undo").click()
        expect(note).to_contain_text("so they stay: mine.log")
        expect(note).to_contain_text("api shares your folder")

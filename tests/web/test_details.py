"""The Details tab of the page."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, strict_page
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude

pytestmark = pytest.mark.slow


def test_details_has_each_turns_tokens_and_follows_new_turns(machine, browser):
    shop = Shop(machine, SmallClaude(machine))
    shop.start("api")
    shop.turn("api", "true")
    with strict_page(browser, PHONE) as page:
        page.goto(shop.run("open").stdout.strip())
        page.locator(".agent", has=page.get_by_text("api", exact=True)).tap()
        page.get_by_role("tab", name="Details").tap()
        expect(page.locator("#panel-facts")).to_contain_text("Turn 1Tokens: 1,000 input, 10 output")
        shop.turn("api", "true")
        expect(page.locator("#panel-facts")).to_contain_text("Turn 2Tokens: 1,000 input")

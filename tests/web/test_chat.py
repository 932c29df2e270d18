"""The Chat tab of the page."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, strict_page
from tests.support.delegation import Delegation
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude, append, turn_rows

pytestmark = pytest.mark.slow


def test_a_stopped_agents_notification_opens_its_chat_which_has_every_turn(machine, browser):
    shop = Shop(machine, SmallClaude(machine))
    shop.start("api")
    shop.turn("api", "true")
    shop.run("stop", "api")
    [transcript] = shop.claude.transcripts()
    for number in range(209):
        for row in turn_rows(f"t{number}", f"prompt {number}", "ok", 2_000_000_000 + number):
            append(transcript, row)
    with strict_page(browser, PHONE) as page:
        page.goto(shop.run("open").stdout.strip())
        expect(page.locator(".agent")).to_contain_text("api")
        page.locator("#unread li").get_by_text("api", exact=True).tap()
        for count in (5, 15, 45, 135):
            expect(page.locator("#turns .turn")).to_have_count(count)
            page.locator("#earlier").tap()
        expect(page.locator("#turns .turn")).to_have_count(210)
        expect(page.locator("#turns .turn").first).to_contain_text("RUN: true")
        expect(page.locator("#earlier")).to_be_hidden()


def test_a_task_takes_a_prompt_and_shows_each_attempt_as_a_turn(machine, browser):
    tasks = Delegation(machine).fake().start()
    tasks.submit("t", "say first")
    tasks.result("t")
    with strict_page(browser, PHONE) as page:
        page.goto(machine.run("open").stdout.strip())
        page.locator(".agent").tap()
        page.locator("#composer textarea").fill("say second")
        page.locator("#composer").get_by_role("button", name="Send").tap()
        expect(page.locator(".turn .prose")).to_have_text(["first", "second"])

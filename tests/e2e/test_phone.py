"""A person with only a phone, and a real agent."""

import pytest
from playwright.sync_api import expect

from tests.support.agents import real_agent
from tests.support.browser import PHONE, button, chromium, lose_the_next_reply, strict_page
from tests.support.delegation import repository
from tests.support.waiting import PATIENCE, wait_until

LOADING_MS = 3 * PATIENCE * 1000


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.mark.timeout(360)
def test_start_answer_prompt_interrupt_stop_resume_and_merge_from_a_phone(browser, machine):
    agent = real_agent(machine, "claude-code")
    repository(machine.project, "README.md")
    machine.start_hub()
    with strict_page(browser, PHONE) as page:
        panel, replies = page.locator("#panel"), page.locator("#turns .prose")

        def prompt(text):
            page.get_by_label("Prompt", exact=True).fill(text)
            button(page.locator("#composer"), "Send").tap()

        def next_digest():
            with page.expect_response("**/screen") as reply:
                pass
            return reply.value.json()["digest"]

        page.goto(machine.run("open").stdout.strip())
        button(page, "New agent").tap()
        page.get_by_label("Program").select_option(agent.name)
        page.get_by_label("Folder").fill(str(machine.project))
        page.get_by_label("Name").fill("api")
        page.get_by_label("worktree").check()
        page.get_by_label("First prompt").fill(agent.asking("touch made"))
        button(page, "Start").tap()

        request = panel.locator(".request:not(.closed)")
        expect(request).to_contain_text("touch made", timeout=LOADING_MS)
        page.reload()
        button(request, "Allow").tap()
        expect(replies.last).to_have_text("done")
        expect(panel.locator(".steps")).to_contain_text("touch made")

        # The agent's own dialog, answered with a key.
        prompt(agent.asking("touch keyed"))
        expect(request).to_contain_text("touch keyed")
        page.get_by_role("tab", name="Screen").tap()
        expect(page.locator("#screen")).to_contain_text(agent.dialog)
        # A key is refused if the screen has changed since the page last read it.
        wait_until(lambda: next_digest() == next_digest(), "the dialog to be fully drawn")
        button(page, "Enter").tap()
        page.get_by_role("tab", name="Chat").tap()
        expect(replies).to_have_text(["done", "done"])

        prompt("HOLD")
        expect(page.locator("#panel-state")).to_contain_text("Working")
        expect(page.locator(".queued")).to_have_count(0)
        prompt("SAY: withdrawn")
        button(page, "Withdraw").tap()
        expect(page.locator(".queued")).to_have_count(0)
        lose_the_next_reply(page, "**/prompts")
        prompt("SAY: once")
        expect(page.get_by_label("Prompt", exact=True)).to_have_value("")
        expect(page.locator(".queued")).to_have_count(1)
        button(page, "Interrupt").tap()
        expect(replies.last).to_have_text("once")

        button(page, "Stop").tap()
        button(page, "Resume").tap()
        prompt("SAY: again")
        expect(replies.last).to_have_text("again", timeout=LOADING_MS)
        expect(replies.first).to_have_text("done")
        said = [text for text in agent.model.prompts() if "SAY" in text]
        assert [text.rpartition("SAY: ")[2].strip() for text in said] == ["once", "again"]

        page.get_by_role("tab", name="Changes").tap()
        expect(page.locator(".file bdi")).to_have_text(["keyed", "made"])
        button(page, "Merge").tap()
        expect(page.locator("#changes-note")).to_contain_text("Merged 2 files")
    assert (machine.project / "made").exists()

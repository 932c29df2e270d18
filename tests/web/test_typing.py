"""What a person types on the page is kept, and reaches only the agent that it was for."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from petbridge.core.requests import Answer, Kind
from tests.support.browser import PHONE, button, strict_page
from tests.support.staged_hub import StagedHub

pytestmark = pytest.mark.slow


@pytest.fixture
def phone(browser):
    with strict_page(browser, PHONE) as page:
        yield page


def test_a_half_typed_answer_outlives_a_reload_and_one_from_elsewhere_is_named(phone, machine):
    with closing(StagedHub(machine.state)) as staged:
        agent = staged.observe("api", "waiting")
        edit = staged.ask(agent, "Edit", "file_path: a\nold_string: one\nnew_string: two")
        staged.ask(agent, "", f"| A | B |\n| - | - |\n| 1 | 2 |\n\n    {'long ' * 60}", Kind.PLAN)
        phone.goto(staged.sign_in_link())
        button(phone, "New agent").tap()
        phone.get_by_label("First prompt").fill("Begin with")
        button(phone, "Close").tap()
        phone.get_by_placeholder("What should change?").fill("Fewer st")
        phone.reload()
        expect(phone.get_by_placeholder("What should change?")).to_have_value("Fewer st")
        expect(phone.get_by_label("First prompt")).to_have_value("Begin with")
        expect(phone.locator(".plan td")).to_have_text(["1", "2"])
        assert phone.locator(".plan pre").evaluate("(e) => e.scrollWidth <= e.clientWidth")
        expect(phone.locator("#requests .added")).to_contain_text("two")
        staged.do(staged.context.requests.answer, edit.id, Answer("deny", surface="top"))
        expect(phone.locator("#requests .closed")).to_contain_text("api was denied from top")


def test_keys_on_a_slow_line_all_arrive_in_order_and_unsent_text_stays_with_its_agent(
    phone, machine, hub
):
    for name in ("api", "web"):
        script = "echo '            nested'; exec cat"
        machine.run("pty", "run", "-d", "--name", name, "--profile=plain", "--", "sh", "-c", script)
    link = machine.run("open").stdout.strip()
    phone.goto(link)
    expect(phone.locator("#link")).to_have_text("Live")
    slow = {"offline": False, "latency": 200, "downloadThroughput": -1, "uploadThroughput": -1}
    line = phone.context.new_cdp_session(phone)
    line.send("Network.enable")
    line.send("Network.emulateNetworkConditions", slow)

    def show(name):
        phone.goto(f"{link.partition('#')[0]}#agent=session:{name}&tab=screen")
        expect(phone.locator("#panel h2")).to_have_text(name)
        expect(phone.locator("#screen")).to_contain_text("nested")

    show("api")
    assert phone.locator("#screen").text_content().startswith(" " * 12)
    box = phone.get_by_placeholder("Text, without Enter")
    expect(button(phone, "Type")).to_have_attribute("aria-disabled", "false")
    for word in ("one", "two", "three"):
        box.fill(word)
        box.press("Enter")
    box.fill("unsent")
    expect(phone.locator("#screen")).to_contain_text("onetwothree")
    show("web")
    expect(box).to_have_value("")
    show("api")
    expect(box).to_have_value("unsent")

"""What a person types on the page is kept, and reaches only the agent that it was for."""

from contextlib import closing
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from petbridge.core.requests import Answer, Kind
from tests.support.browser import PHONE, button, strict_page
from tests.support.hosts import Network, host_table
from tests.support.machine import Machine
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude
from tests.support.staged_hub import StagedHub
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def phone(browser):
    with strict_page(browser, PHONE) as page:
        yield page


@pytest.fixture
def shop(machine):
    shop = Shop(machine, SmallClaude(machine))
    shop.start("api", worktree=False)
    return shop


class Line:
    """The page's POSTs to `pattern`. While `fate` is set, each meets it in place of its reply."""

    def __init__(self, page, pattern):
        self.fate = None
        page.route(pattern, self._handle)

    def _handle(self, route):
        (self.fate if self.fate and route.request.method == "POST" else Line.passes)(route)

    @staticmethod
    def passes(route):
        route.continue_()

    @staticmethod
    def is_down(route):
        route.abort()

    @staticmethod
    def loses_the_reply(route):
        route.fetch()
        route.abort()


def open_agent(page, machine):
    page.goto(machine.run("open").stdout.strip())
    page.locator(".agent").tap()


def send(page, text, outcome):
    form = page.locator("#composer:visible, #mail-form:visible")
    if text:
        form.locator("textarea").fill(text)
    button(form, "Send").tap()
    expect(form).to_contain_text(outcome)


def test_a_prompt_keeps_its_conditions_and_is_tried_again_with_the_stream_up(phone, shop):
    line, box = Line(phone, "**/prompts"), phone.get_by_label("Prompt", exact=True)
    open_agent(phone, shop.machine)
    box.fill("Tonight")
    button(phone, "Options").tap()
    phone.get_by_label("Not before").fill(at := f"{datetime.now() + timedelta(2):%Y-%m-%dT02:00}")
    phone.reload()
    expect(phone.get_by_label("Not before")).to_have_value(at)
    line.fate = lambda route: route.fulfill(status=503, json={"message": "The disk is full."})
    send(phone, "", "The disk is full.")
    line.fate = None
    expect(box).to_have_value("")
    expect(phone.get_by_label("Not before")).to_be_hidden()
    assert [each["isHeld"] for each in shop.json("prompt", "api", "--list")] == [True]


def test_a_prompt_whose_reply_was_lost_counts_once_unless_it_was_withdrawn(phone, shop):
    line, box = Line(phone, "**/prompts"), phone.get_by_label("Prompt", exact=True)
    shop.prompt("api", "hold")
    shop.shows("api", state="working")
    open_agent(phone, shop.machine)

    def queued():
        return shop.json("prompt", "api", "--list")

    for fate, left in ((Line.loses_the_reply, ""), (Line.is_down, "Again")):
        line.fate = fate
        button(phone, "Options").tap()
        phone.get_by_label("Photo or file").set_input_files(shop.top / "b")
        send(phone, left or "See this", "No answer from the hub")
        phone.reload()
        expect(phone.locator("#queued")).to_contain_text("See this")
        expect(box).to_have_value(left)
    expect(phone.locator("#composer")).to_contain_text("choose its files again")

    def lose_the_reply_and_withdraw():
        line.fate = Line.loses_the_reply
        send(phone, "", "No answer from the hub")
        shop.run("prompt", "api", "--withdraw", queued()[1]["id"])

    # The page's own retry must not bring back what a person has withdrawn.
    lose_the_reply_and_withdraw()
    line.fate = None
    phone.evaluate("dispatchEvent(new Event('hub-is-back'))")
    expect(phone.locator("#composer")).to_contain_text("withdrawn")
    assert len(queued()) == 1

    lose_the_reply_and_withdraw()
    # A change to its options ends the retries, and keeps its id.
    button(phone, "Options").tap()
    expect(phone.locator("#composer")).to_have_attribute("aria-busy", "false")
    line.fate = None
    button(phone.locator("#composer"), "Send").tap()
    expect(box).to_have_value("")
    assert [each["text"] for each in queued()][1:] == ["Again"]


def test_what_is_unsent_never_goes_to_a_later_agent_of_the_same_name(phone, machine):
    with closing(Machine()) as box:
        far = Shop(box, SmallClaude(box))
        far.start("api", worktree=False)
        Network(machine).reach("box", box)
        machine.start_hub(host_table("box"))
        lines = Line(phone, "**/prompts"), Line(phone, "**/messages")
        open_agent(phone, machine)
        for line, tab in zip(lines, ("Chat", "Details"), strict=True):
            line.fate = Line.is_down
            phone.get_by_role("tab", name=tab).tap()
            send(phone, "For the first", "No answer from the hub")
        home = phone.url.partition("#")[0]
        phone.goto("about:blank")
        far.run("stop", "api")
        far.start("api", worktree=False)
        second = far.agent("api")["id"]
        wait_until(lambda: second in [each["id"] for each in machine.json("ls")])
        for line in lines:
            line.fate = None
        phone.goto(home)
        pending = """Object.values(localStorage).filter((each) => each.includes('"to":')).length"""
        wait_until(lambda: not phone.evaluate(pending))
        far.turn("api", "true")
        assert (far.claude.prompts(), list(box.mail.glob("*/inbox/*"))) == (["RUN: true"], [])


def test_the_icon_counts_what_is_unread_as_a_push_does(phone, machine):
    with closing(StagedHub(machine.state)) as staged:
        phone.add_init_script("navigator.setAppBadge = async (count) => (window.badge = count)")
        staged.leave(staged.observe("api", "done"))
        phone.goto(staged.sign_in_link())
        expect(phone.locator("h1")).to_have_text("1 unread")
        assert phone.evaluate("badge") == 1


def test_a_half_typed_answer_outlives_a_reload_and_one_from_elsewhere_is_named(phone, machine):
    with closing(StagedHub(machine.state)) as staged:
        agent = staged.observe("api", "waiting")
        edit = staged.ask(agent, "Edit", "file_path: a\nold_string: one\nnew_string: two")
        staged.ask(agent, "", f"| A | B |\n| - | - |\n| 1 | 2 |\n\n    {'long ' * 60}", Kind.PLAN)
        phone.goto(staged.sign_in_link())
        button(phone, "New agent").tap()
        phone.get_by_label("First prompt").fill("Begin with")
        phone.get_by_label("Folder").fill("/code/shop")
        phone.get_by_label("Work in a new git worktree").check()
        button(phone, "Close").tap()
        phone.get_by_placeholder("What should change?").fill("Fewer st")
        phone.reload()
        expect(phone.get_by_placeholder("What should change?")).to_have_value("Fewer st")
        expect(phone.get_by_label("First prompt")).to_have_value("Begin with")
        expect(phone.get_by_label("Folder")).to_have_value("/code/shop")
        expect(phone.get_by_label("Work in a new git worktree")).to_be_checked()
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

"""The pages in a real browser."""

import io
import re
from contextlib import closing

import pytest
from PIL import Image
from playwright.sync_api import expect

from petbridge.core.agents import Usage
from tests.support.browser import chromium
from tests.support.hooks import bash_call, reply_of, start_hook
from tests.support.pets import pet_folder
from tests.support.staged_hub import StagedHub
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="alert(1)">\u2028<b>bold</b>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A test fails if its page throws, or breaks the content security policy."""
    faults = []
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
    assert faults == []


@pytest.fixture
def staged(machine):
    with closing(StagedHub(machine.state, '[bridge]\nname = "laptop"')) as hub:
        yield hub


def card(page, request):
    return page.locator(f'.approval[data-id="{request.id}"]')


def armed(page, request, name="Allow"):
    button = card(page, request).get_by_role("button", name=name)
    expect(button).to_have_attribute("aria-disabled", "false")
    return button


def test_it_shows_who_needs_you_first_and_keeps_text_as_text(page, staged):
    page.goto(staged.url)
    expect(page.locator("#empty")).to_contain_text("petbridge init")
    expect(page).to_have_title("petbridge")
    calm_icon = page.locator("#icon").get_attribute("href")

    staged.observe("far", "unreachable", key="fleet:box/hook:1", host="box")
    staged.observe("resting", "idle", key="task:1")
    staged.observe(
        "busy", "working", minutes_ago=90, workspace="/code/shop", usage=Usage(42, 5, 91)
    )
    staged.observe(MARKUP, "done", message=MARKUP, workspace=MARKUP)
    staged.observe("broken", "error")
    request = staged.ask(staged.observe("asking", "waiting"), MARKUP, "rm -r secret")
    names = ["asking", "broken", MARKUP, "busy", "resting", "far"]
    expect(page.locator(".agent bdi")).to_have_text(names)
    expect(page).to_have_title("(3) petbridge")
    expect(page.locator("#icon")).not_to_have_attribute("href", calm_icon)
    for fact in ("shop · codex · laptop", "1h 3", "ctx42%7d91%"):
        expect(page.locator('.agent[data-state="working"]')).to_contain_text(fact)
    expect(page.locator("#unread li")).to_have_count(3)
    assert page.locator("img, .board bdi b, #unread b").count() == 0

    # Not signed in: no detail, no buttons, and nothing is held for this page.
    expect(card(page, request)).to_contain_text(f"petbridge approve {request.id}")
    assert card(page, request).get_by_role("button").count() == 0
    assert "secret" not in page.content()
    assert not staged.context.requests.approvers

    sinks = [{"name": "ntfy", "depth": 4, "lastError": "refused"}]
    devices = [{"port": "/dev/ttyACM0", "connected": False}]
    report = {"sinks": sinks, "devices": devices, "problems": [MARKUP]}
    staged.context.health.reporters.append(lambda: report)
    page.set_viewport_size({"width": 320, "height": 640})
    page.reload()
    health = ["ntfyfailing, 4 queued", "/dev/ttyACM0not connected", MARKUP]
    expect(page.locator("#health li")).to_contain_text(health)
    ticks = page.locator('.agent[data-state="working"] .timeline [data-state="working"]')
    assert ticks.count() in (19, 20)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    page.get_by_role("button", name="Mark read: broken").click()
    expect(page).to_have_title("(2) petbridge")
    page.get_by_role("button", name="Mark all read").click()
    expect(page).to_have_title("(1) petbridge")


def test_a_click_answers_only_the_request_that_was_under_the_pointer(page, staged):
    agent = staged.observe("api", "waiting")
    first, second = (staged.ask(agent, "Bash", text) for text in ("ls", "rm -r build\u202e"))
    page.clock.install()
    page.goto(staged.sign_in_link())
    expect(card(page, second)).to_contain_text("rm -r build\\u202e")
    assert "code=" not in page.url
    assert staged.context.requests.approvers == {"dashboard": 1}
    aim = armed(page, first).bounding_box()
    point = aim["x"] + aim["width"] / 2, aim["y"] + aim["height"] / 2
    page.mouse.move(*point)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 20)

    def advance_until(condition):
        wait_until(lambda: page.clock.run_for(40) or condition())

    # The first is answered elsewhere and a third arrives, just before the click.
    staged.withdraw(first)
    third = staged.ask(agent, "Bash", "git push --force")
    advance_until(card(page, third).count)
    page.clock.run_for(5000)
    expect(card(page, first)).to_contain_text("No longer waiting")
    assert card(page, first).get_by_role("button", name="Allow").bounding_box() == aim
    page.mouse.click(*point)

    # Once the pointer leaves the gap closes, and the button now in that place is not yet live.
    page.mouse.move(5, 5)
    expect(card(page, first)).to_have_count(0)
    assert card(page, second).get_by_role("button", name="Allow").bounding_box() == aim
    page.mouse.click(*point)

    page.clock.resume()
    armed(page, second, "Deny").press("Enter")
    expect(card(page, second)).to_contain_text("Denied")
    expect(card(page, second)).to_have_count(1)
    assert (second.answer.verdict, second.answer.surface) == ("deny", "dashboard")
    assert third.answer is None
    page.mouse.move(5, 5)
    expect(card(page, second)).to_have_count(0)
    armed(page, third).click()
    assert wait_until(lambda: third.answer).verdict == "allow"


def test_fifty_agents_by_keyboard(page, staged):
    for number in range(50):
        agent = staged.observe(f"agent-{number}", "working", minutes_ago=number)
    page.goto(staged.sign_in_link())
    expect(page.locator(".agent")).to_have_count(50)
    for key in ("j", "ArrowDown", "j", "k"):
        page.keyboard.press(key)
    focused = page.locator(".agent:focus bdi")
    expect(focused).to_have_text("agent-1")
    staged.observe("agent-1", "idle")
    expect(page.locator(".agent bdi").last).to_have_text("agent-1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Idle for")
    page.keyboard.press("Escape")
    expect(focused).to_have_text("agent-1")

    focused.scroll_into_view_if_needed()
    request = staged.ask(agent, "Bash", "ls")
    page.locator("#to-approvals").click()
    expect(card(page, request)).to_be_in_viewport()


def test_it_says_when_the_hub_is_lost_recovers_and_is_locked_out_when_revoked(page, machine):
    config = '[bridge]\ntoken = "a-long-shared-secret"'
    hub = machine.start_hub(config)
    page.goto(hub.url)
    expect(page.locator("#locked")).to_be_visible()
    link = machine.run("open").stdout.strip()
    page.goto(link)
    expect(page.locator("#link")).to_have_text("Live")
    page.goto(link)
    expect(page.locator("#toast")).to_contain_text("has been used")

    hub.kill()
    expect(page.get_by_role("alert")).to_contain_text("Lost the hub")
    expect(page).to_have_title("(offline) petbridge")
    hub = machine.start_hub(config, env={"PET_BRIDGE_PORT": str(hub.port)})
    hub.post("/events", {"source": "codex", "status": "needs-attention", "task": "api"})
    expect(page).to_have_title("(1) petbridge")
    expect(page.locator("#lost")).to_be_hidden()

    hub.post("/tokens/revoke", {"token": "dashboard"})
    expect(page.locator("#locked")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_the_operator_reaches_a_session_and_answers_a_real_hook(page, machine, hub):
    machine.run("pty", "run", "-d", "--name", "api", "--profile", "plain", "--", "cat")
    machine.run("pty", "send", "api", "<b>on screen</b>")
    page.goto(machine.run("open").stdout.strip())
    page.locator(".agent").click()
    expect(page.locator("#screen")).to_contain_text("<b>on screen</b>")

    page.get_by_role("switch").check()
    expect(page.locator("#panel-facts")).to_contain_text("api · busy")
    page.get_by_role("textbox", name="Message").fill("Rebase on main")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#outcome")).to_contain_text("its status is busy")
    (message,) = (machine.mail / "api/inbox").glob("*.md")
    assert re.search(r"from: tester\n.*Rebase on main", message.read_text(), re.DOTALL)

    machine.run("pty", "send", "api", "--seq", "key:return")
    page.get_by_role("switch").uncheck()
    expect(page.locator("#screen")).to_contain_text("New message from tester")

    page.get_by_role("button", name="Close").click()
    hook = start_hook(machine, "claude-code", bash_call("PermissionRequest", "make deploy"))
    expect(page.locator(".approval pre")).to_contain_text("make deploy")
    page.get_by_role("button", name="Allow").click()
    assert reply_of(hook)["hookSpecificOutput"]["decision"]["behavior"] == "allow"

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#read-only")).to_be_visible()
    assert hub.get("/tokens")["tokens"] == []


def test_the_pet_page_is_transparent_live_and_acknowledges(page, machine, hub):
    page.goto(f"{hub.url}/pet")
    sprite = page.locator("#sprite")
    expect(sprite).to_have_attribute("data-pet", "wick")
    alpha = Image.open(io.BytesIO(page.screenshot(omit_background=True))).getchannel("A")
    assert (alpha.getpixel((5, 5)), alpha.getextrema()) == (0, (0, 255))

    hub.post("/events", {"source": "codex", "status": "error", "message": MARKUP})
    expect(sprite).to_have_attribute("data-animation", "failed")
    expect(page.locator("#text")).to_contain_text("<b>bold</b>")
    frame = sprite.evaluate("canvas => canvas.toDataURL()")
    wait_until(lambda: sprite.evaluate("canvas => canvas.toDataURL()") != frame, "the next frame")
    sprite.click()
    expect(page.locator("#bubble")).to_be_hidden()
    assert hub.unread() == []

    machine.run("pet", "use", pet_folder(machine.project / "moth"))
    expect(sprite).to_have_attribute("data-pet", "moth")

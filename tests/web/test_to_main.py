"""Reviewing and landing on the page, at a phone's width."""

import json
import os
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.browser import PHONE, button, lose_the_next_reply, strict_page
from tests.support.delegation import git
from tests.support.hooks import bash_call, reply_of, start_hook
from tests.support.push_service import PushService
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude
from tests.support.three_agents import ThreeAgents
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

LOOK = PHONE | {"viewport": {"width": 390, "height": 780}, "ignore_https_errors": True}


@pytest.fixture
def shop(machine):
    return Shop(machine, SmallClaude(machine))


@pytest.fixture
def phone(browser):
    with strict_page(browser, LOOK) as page:
        yield page


def fits(page, name):
    """Nothing sticks out sideways. With PETBRIDGE_SHOTS set, it also saves pictures there."""
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for scheme in ("dark", "light") if (folder := os.environ.get("PETBRIDGE_SHOTS")) else ():
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=f"{folder}/{name}-{scheme}.png")


def open_changes(page, name):
    page.locator(".agent", has=page.get_by_text(name, exact=True)).tap()
    page.get_by_role("tab", name="Changes").tap()


def test_a_day_over_tls_on_a_slow_line_from_the_link_to_a_landed_change(phone, shop):
    shop.run("project", "--check", "echo all 3 passed")
    shop.claude.on_prompt("case $1 in *Rename*) sed -i s/total/price/ cart.py;; esac")
    slow = {"offline": False, "latency": 300, "downloadThroughput": -1, "uploadThroughput": -1}
    line = phone.context.new_cdp_session(phone)
    line.send("Network.enable")
    line.send("Network.emulateNetworkConditions", slow)
    phone.goto(shop.json("phone", "--lan", "--address=127.0.0.1")["link"])
    button(phone, "Turn notifications on").tap()
    expect(phone.locator("#push-note")).to_contain_text("does not trust the hub's certificate")

    button(phone, "New agent").tap()
    phone.get_by_label("Folder").fill(str(shop.top))
    phone.get_by_label("Work in a new git worktree").check()
    phone.locator("#start-form [name=called]").fill("api")
    expect(phone.locator("#start-form [name=vendor]")).to_have_value("claude-code")
    button(phone, "Start").tap()
    Image.new("RGB", (4, 4)).save(photo := shop.machine.root / "my photo.png")
    button(phone, "Options").tap()
    phone.get_by_label("Photo or file").set_input_files(photo)
    phone.get_by_label("Prompt", exact=True).fill("See this")
    fits(phone, "composer")
    lose_the_next_reply(phone, "**/prompts")
    with phone.expect_event("requestfailed", lambda request: request.method == "POST"):
        button(phone.locator("#composer"), "Send").tap()
    shop.run("wait", "api")
    shop.restart_hub()
    expect(phone.get_by_label("Prompt", exact=True)).to_have_value("")
    shop.turn("api", r"printf 'def total(x):\n    return x  # <b>sum</b>\n' > cart.py; git mv b c")
    [sent] = [each for each in shop.claude.prompts() if "See this" in each]
    [kept] = shop.machine.state.glob("attachments/*/*")
    assert (str(kept) in sent, kept.read_bytes()) == (True, photo.read_bytes())

    button(phone, "Close").tap()
    hook = start_hook(shop.machine, "claude-code", bash_call("PermissionRequest", "make deploy"))
    allow = button(phone.locator("#requests"), "Allow")
    expect(allow).to_have_attribute("aria-disabled", "false")
    allow.tap()
    assert "allow" in json.dumps(reply_of(hook))

    open_changes(phone, "api")
    expect(phone.locator(".file summary")).to_contain_text(["renamed from b", "cart.py"])
    phone.locator('.line[data-number="1"]').tap()
    phone.get_by_label("Comment on line 1").fill("x" * 4001)
    button(phone, "Add").tap()
    expect(phone.locator("form.comment")).to_contain_text("it has 4,001 characters")
    for number, text in (("1", "Rename it"), ("2", "Say why")):
        phone.locator(f'.line[data-number="{number}"]').tap()
        phone.get_by_label(f"Comment on line {number}").fill(text)
        phone.reload()
        expect(phone.get_by_label(f"Comment on line {number}")).to_have_value(text)
        button(phone, "Add").tap()
        expect(phone.locator("div.comment")).to_have_count(int(number))
    fits(phone, "comments")
    button(phone, "Send 2 comments").tap()
    expect(phone.locator(".patch .added")).to_have_text(["+def price(x):"])
    assert all(text in shop.claude.prompts()[-1] for text in ("def total(x):", "Say why"))

    cart = Path(shop.agent("api")["workspace"], "cart.py")
    button(phone, "Undo").tap()
    expect(phone.locator("#changes-note")).to_contain_text("Undid 1 file")
    assert "total" in cart.read_text()
    button(phone, "Redo").tap()
    expect(phone.locator("#changes-note")).to_contain_text("Redid 1 file")
    phone.get_by_label("Which changes").select_option("")
    button(phone, "Land").tap()
    expect(phone.locator("#landing-outcome")).to_contain_text("Landed api on main")
    expect(phone.locator("#landing-output")).to_contain_text("all 3 passed")
    fits(phone, "landed")
    assert "def price" in shop.git("show", "main:cart.py")


def test_three_real_agents_land_after_a_conflict_and_a_failed_check_and_then_again(phone, machine):
    agents = ThreeAgents(machine)
    agents.claude.model.on("Review this change", "SAY: NOTES:2: Say more.")
    [found] = machine.json("review", "docs", "--by=claude")["comments"]
    assert (found["quote"], found["text"], found["by"]) == ("docs", "Say more.", "claude-code")

    phone.goto(machine.run("open").stdout.strip())
    expect(phone.locator("#agents")).to_contain_text("onflicts with api")
    expect(phone.locator("#glance")).to_contain_text("api 1 done · +3 −2 · 1 to review")
    fits(phone, "list")
    for name, trouble in zip(agents.NAMES, ("", "conflicts with main", "failed"), strict=True):
        open_changes(phone, name)
        button(phone, "Land").tap()
        if trouble:
            expect(phone.locator("#landing-outcome")).to_contain_text(trouble)
            expect(phone.locator("#sides .line")).to_have_count(0 if name == "tests" else 6)
            fits(phone, f"trouble-{name}")
            button(phone, "Hand it to the agent").tap()
        expect(phone.locator("#landing-outcome")).to_contain_text(f"Landed {name}")
        button(phone, "Close").tap()
    agents.assert_landed()
    for name in agents.NAMES:
        phone.locator(".agent", has=phone.get_by_text(name, exact=True)).tap()
        phone.get_by_label("Prompt", exact=True).fill(f"RUN: touch {name}.txt")
        button(phone.locator("#composer"), "Send").tap()
        expect(phone.get_by_label("Prompt", exact=True)).to_have_value("")
        machine.run("wait", name)
        phone.get_by_role("tab", name="Changes").tap()
        expect(phone.locator(".file summary")).to_contain_text(f"{name}.txt")
        button(phone, "Land").tap()
        wait_until((machine.project / f"{name}.txt").exists)
        expect(phone.locator("#landing-outcome")).to_contain_text(f"Landed {name}")
        button(phone, "Close").tap()
    assert git(machine.project, "status", "--short") == ""


def test_a_push_opens_its_request_and_holds_no_command(phone, shop):
    with closing(PushService()) as service:
        phone.context.grant_permissions(["notifications"])
        # A real subscription would need the browser maker's own service.
        stand_in = f"async () => ({json.dumps(service.subscription)})"
        phone.add_init_script(f"PushManager.prototype.subscribe = {stand_in}")
        phone.goto(shop.run("open").stdout.strip())
        button(phone, "Turn notifications on").tap()
        expect(button(phone, "Turn notifications off")).to_be_visible()
        hook = start_hook(shop.machine, "claude-code", bash_call("PermissionRequest", "rm secret"))
        [push] = service.wait_for(1)
    assert "secret" not in json.dumps(push)
    [worker] = phone.context.service_workers
    # Listing notifications while one is being shown can lose it, so first wait for the handler.
    handle = """data => new Promise((waitUntil) =>
        dispatchEvent(Object.assign(new PushEvent("push", {data}), {waitUntil})))"""
    worker.evaluate(handle, json.dumps(push))
    shown = "registration.getNotifications()"
    assert worker.evaluate(f"{shown}.then((all) => all.length)") == 1
    click = "new NotificationEvent('notificationclick', {notification})"
    worker.evaluate(f"{shown}.then(([notification]) => dispatchEvent({click}))")
    [request] = shop.json("requests")
    phone.wait_for_url(f"**/#request={request['id']}")
    allow = button(phone.locator(f'#requests [data-id="{request["id"]}"]'), "Allow")
    expect(allow).to_have_attribute("aria-disabled", "false")
    allow.tap()
    assert "allow" in json.dumps(reply_of(hook))


def test_the_search_box_finds_a_turn_and_usage_is_a_chart(phone, shop):
    shop.start("api")
    for word in ("needle", "later"):
        shop.turn("api", f"echo {word}")
    phone.goto(shop.run("open").stdout.strip())
    phone.get_by_label("Search").fill("NEEDLE")
    button(phone, "Search all conversations").tap()
    expect(phone.locator(".hit")).to_contain_text("api · turn 1")
    fits(phone, "found")
    phone.locator(".hit").tap()
    expect(phone.locator(".turn", has_text="needle")).to_be_in_viewport()
    button(phone, "Close").tap()
    button(phone, "Usage and cost").tap()
    expect(phone.locator("#projects")).to_contain_text("project")
    fits(phone, "usage")

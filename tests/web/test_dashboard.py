"""The pages in a real browser."""

import io
import os
import re
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from petbridge.core.agents import Usage
from petbridge.core.requests import Kind, Question
from tests.support.browser import (
    DESKTOP,
    LAN_NAME,
    PHONE,
    button,
    centre,
    lose_the_next_reply,
    strict_page,
)
from tests.support.delegation import Delegation, repository
from tests.support.hooks import bash_call, reply_of, start_hook
from tests.support.hosts import Network, host_table
from tests.support.machine import Machine
from tests.support.pets import pet_folder
from tests.support.small_claude import SmallClaude
from tests.support.staged_hub import StagedHub
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="alert(1)">\u2028<b>bold</b>'


@pytest.fixture
def page(browser):
    with strict_page(browser, DESKTOP) as page:
        yield page


@pytest.fixture
def phone(browser):
    with strict_page(browser, PHONE) as page:
        yield page


@pytest.fixture
def staged(machine):
    with closing(StagedHub(machine.state, '[bridge]\nname = "laptop"')) as hub:
        yield hub


def card(page, request):
    return page.locator(f'#requests [data-id="{request.id}"]')


def armed(page, request, name="Allow"):
    control = button(card(page, request), name)
    expect(control).to_have_attribute("aria-disabled", "false")
    return control


def post(staged, *events):
    staged.do(staged.context.intake.post, [{"source": "ci"} | event for event in events])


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
    for fact in ("shop · codex", "1h 3", "ctx42%7d91%"):
        expect(page.locator('.agent[data-state="working"]')).to_contain_text(fact)
    expect(page.locator("#unread li")).to_have_count(3)
    assert page.locator("img, .board bdi b, #unread b").count() == 0

    # Not signed in: no detail, no buttons, and nothing is held for this page.
    expect(card(page, request)).to_contain_text("sign in with petbridge open")
    assert card(page, request).get_by_role("button").count() == 0
    assert "secret" not in page.content()
    assert not staged.context.requests.approvers

    sinks = [{"name": "ntfy", "depth": 4, "lastError": "refused"}, {"name": "log", "setAside": 2}]
    devices = [{"port": "/dev/ttyACM0", "connected": False}]
    report = {"sinks": sinks, "devices": devices, "problems": [MARKUP]}
    staged.context.health.reporters.append(lambda: report)
    page.set_viewport_size({"width": 320, "height": 640})
    page.reload()
    health = [MARKUP, "ntfyfailing, 4 queued", "log2 set aside", "/dev/ttyACM0not connected"]
    expect(page.locator("#health li")).to_contain_text(health)
    expect(button(page, "1 problem")).to_be_in_viewport()
    button(page, "1 problem").click()
    expect(page.locator("#health .problem")).to_be_in_viewport()
    ticks = page.locator('.agent[data-state="working"] .timeline [data-state="working"]')
    wait_until(lambda: ticks.count() in (19, 20), "an hour and a half of work")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    expect(page.get_by_role("button", name="Mark")).to_have_count(0)
    page.goto(staged.sign_in_link())
    page.get_by_role("button", name="Mark read: broken").click()
    expect(page).to_have_title("(2) petbridge")
    page.get_by_role("button", name="Mark all read").click()
    expect(page).to_have_title("(1) petbridge")


def test_the_headline_counts_only_agents_that_are_there_and_still_need_you(phone, staged):
    staged.leave(staged.observe("quit", "done"))
    post(staged, *({"task": "moved", "status": s} for s in ("error", "running")))
    staged.leave(staged.observe("away", "working", minutes_ago=130), minutes_ago=100)
    staged.observe("away", "idle", minutes_ago=40)
    for minutes, name in enumerate(("new", "old")):
        staged.observe(name, "waiting", minutes_ago=minutes, quiet=True)
    staged.observe("api", "error", message="api hit a usage limit", tool="Bash", quiet=True)
    phone.goto(staged.url)
    expect(phone.locator("h1")).to_have_text("2 agents need you")
    expect(phone.locator("#unread li")).to_have_count(2)
    as_in_ls = [agent.name for agent in staged.context.board.ranked_agents()]
    expect(phone.locator(".agent bdi")).to_have_text(as_in_ls)
    failed = phone.locator('.agent[data-state="error"] .doing span')
    expect(failed).to_have_text(["hit a usage limit", "Last: Bash"])
    worked = phone.locator('.agent[data-state="idle"] .timeline [data-state="working"]')
    wait_until(lambda: worked.count() in (6, 7), "half an hour of work, then a gap")

    phone.get_by_role("searchbox").fill("USAGE api")
    expect(phone.locator(".agent bdi")).to_have_text(["api"])
    expect(phone.locator("#unread-note")).to_have_text("None match.")


def test_no_tap_lands_on_a_request_that_was_not_there(phone, staged):
    agent = staged.observe("api", "waiting")
    first, second = (staged.ask(agent, "Bash", text) for text in ("ls", "rm -r build\u202e"))
    phone.clock.install()
    phone.goto(staged.sign_in_link())
    expect(card(phone, second)).to_contain_text("rm -r build\\u202e")
    assert "code=" not in phone.url
    wait_until(lambda: staged.context.requests.approvers == {"dashboard": 1}, "its stream")
    aim = centre(armed(phone, first))
    phone.clock.pause_at(phone.evaluate("Date.now()") / 1000 + 20)

    # The first is answered elsewhere and a third arrives. However late the tap, nothing has moved.
    staged.withdraw(first)
    third = staged.ask(agent, "Bash", "git push --force", cwd="/srv/other")
    wait_until(lambda: phone.clock.run_for(40) or card(phone, third).count())
    phone.clock.run_for(10_000)
    expect(card(phone, first)).to_contain_text("No longer waiting")
    phone.touchscreen.tap(*aim)

    # The gap closes only when asked to. A finger that was down by then does not count either.
    button(card(phone, first), "Dismiss").press("Enter")
    assert centre(button(card(phone, second), "Allow")) == aim
    phone.touchscreen.tap(*aim)
    phone.mouse.move(*aim)
    phone.mouse.down()
    phone.clock.run_for(2000)
    phone.mouse.up()

    phone.clock.resume()
    button(card(phone, second), "Add a reason").tap()
    card(phone, second).get_by_role("textbox").fill("Keep the build")
    armed(phone, second, "Deny").tap()
    expect(card(phone, second)).to_contain_text("Denied")
    answer = wait_until(lambda: second.answer)
    assert (answer.verdict, answer.reason, answer.surface) == (
        "deny",
        "Keep the build",
        "dashboard",
    )
    assert third.answer is None

    phone.reload()
    expect(card(phone, third)).to_contain_text("in /srv/other")
    armed(phone, third).tap()
    assert wait_until(lambda: third.answer).verdict == "allow"


def test_a_link_opens_a_request_and_questions_and_plans_are_answered(phone, staged):
    agent = staged.observe("api", "waiting")
    steps = "\n".join(f"{number}. Step {number}" for number in range(1, 60))
    plan = staged.ask(agent, "", f"# Plan\n{steps}\n{MARKUP}", Kind.PLAN)
    questions = (
        Question("Which colour?", ("Red", "Blue"), descriptions=("Warm", "Cool")),
        Question("Which sizes?", ("S", "M", "1"), multiple=True),
        Question("Which name?", ("Wick",)),
    )
    asked = staged.ask(agent, "", kind=Kind.QUESTION, questions=questions)
    phone.goto(f"{staged.sign_in_link()}&request={asked.id}")
    form = card(phone, asked)
    expect(form.get_by_text("Which colour?")).to_be_in_viewport()
    for label in ("Blue", "S", "1", "Wick"):
        expect(button(form, "Answer")).to_be_disabled()
        form.get_by_label(re.compile(rf"^{label}(Cool)?$")).tap()
    form.get_by_role("textbox").last.fill("Moth")
    armed(phone, asked, "Answer").tap()
    assert wait_until(lambda: asked.answer).choices == (("Blue",), ("S", "1"), ("Moth",))

    expect(card(phone, plan)).to_contain_text("Step 59")
    assert phone.locator("img").count() == 0
    card(phone, plan).get_by_role("textbox").fill("x" * 2001)
    expect(card(phone, plan).get_by_role("textbox")).to_have_value("x" * 2001)
    card(phone, plan).get_by_role("textbox").fill("Fewer steps")
    expect(button(card(phone, plan), "Approve")).to_be_disabled()
    armed(phone, plan, "Send back").tap()
    assert (wait_until(lambda: plan.answer).verdict, plan.answer.reason) == ("deny", "Fewer steps")

    phone.goto(f"{staged.url}/#request=gone")
    expect(phone.locator("#toast")).to_have_text("That request is no longer waiting.")


def test_every_unread_can_be_seen_and_a_double_tap_marks_one_which_can_be_undone(phone, staged):
    post(staged, *({"task": f"job-{number}", "status": "error"} for number in range(105)))
    unread = staged.context.board.unread
    phone.goto(staged.sign_in_link())
    expect(phone.locator("h1")).to_have_text("105 agents need you")
    for _ in range(2):
        phone.locator("#unread-more").press("Enter")
    expect(phone.locator("#unread li")).to_have_count(105)

    newest = button(phone, "Mark read: job-104")
    newest.click(trial=True)
    aim = centre(newest)
    phone.clock.pause_at(phone.evaluate("Date.now()") / 1000 + 20)
    phone.touchscreen.tap(*aim)
    wait_until(lambda: phone.clock.run_for(40) or not newest.count())
    phone.touchscreen.tap(*aim)
    button(phone, "Undo").press("Enter")
    wait_until(lambda: phone.clock.run_for(40) or newest.count())
    wait_until(lambda: len(unread) == 105, lambda: f"105, not {len(unread)}")

    phone.clock.resume()
    button(phone, "Mark all read").tap()
    expect(phone.locator("#unread-note")).to_have_text("All caught up.")
    wait_until(lambda: not unread, "the hub to have none unread")


def test_back_closes_a_panel_and_a_double_tap_on_close_does_no_more(phone, staged):
    staged.observe("api", "idle")
    phone.goto(staged.sign_in_link())
    panel = phone.get_by_role("dialog")
    phone.locator(".agent").tap()
    phone.get_by_role("tab", name="Details").tap()
    phone.reload()
    expect(panel.get_by_text("Program")).to_be_visible()
    phone.go_back()
    expect(panel).to_be_hidden()

    phone.locator(".agent").tap()
    phone.evaluate("() => { document.querySelector('.masthead').onclick = () => (window.hit = 1) }")
    phone.mouse.dblclick(*centre(button(panel, "Close")))
    expect(panel).to_be_hidden()
    assert not phone.evaluate("window.hit")
    expect(button(phone, "Sign out")).to_be_visible()


def test_ten_tabs_work_over_plain_http_and_it_can_be_installed(phone, machine):
    config = '[bridge]\nhost = "0.0.0.0"\ntoken = "a-long-shared-secret"'
    with closing(StagedHub(machine.state, config)) as staged:
        address = staged.url.replace("127.0.0.1", LAN_NAME)
        phone.goto(address)
        assert not phone.evaluate("isSecureContext")
        phone.get_by_label("Link").fill(staged.sign_in_link())
        button(phone, "Sign in").tap()
        expect(phone.locator("#link")).to_have_text("Live")
        tabs = [phone.context.new_page() for _ in range(9)]
        for tab in tabs:
            tab.goto(address)
        request = staged.ask(staged.observe("api", "waiting"), "Bash", "ls")
        for tab in (phone, *tabs):
            expect(tab).to_have_title("(1) petbridge")
        armed(tabs[-1], request).tap()
        assert wait_until(lambda: request.answer).verdict == "allow"

        found = phone.context.new_cdp_session(phone).send("Page.getAppManifest")
        assert (found["errors"], found["manifest"]["startUrl"]) == ([], f"{address}/")
        for icon in found["manifest"]["icons"]:
            served = phone.request.get(icon["url"].replace(address, staged.url))
            assert "{}x{}".format(*Image.open(io.BytesIO(served.body())).size) == icon["sizes"]


def test_what_an_agent_said_stays_text(phone, staged):
    staged.observe("api", "done")
    reply = f"**Done** [go](javascript:alert(1)) ![](//x/y)\n```\n{MARKUP}\n```\nrm \u202egpj.exe"
    actions = [{"tool": MARKUP, "detail": MARKUP}]
    turn = {"id": "1", "prompt": MARKUP, "actions": actions, "reply": reply, "outcome": "done"}
    phone.route("**/turns?*", lambda route: route.fulfill(json={"turns": [turn]}))
    phone.route("**/prompts", lambda route: route.fulfill(json={"prompts": []}))
    phone.goto(staged.sign_in_link())
    phone.locator(".agent").tap()
    expect(phone.locator(".turn pre")).to_have_text(MARKUP)
    expect(phone.locator(".turn")).to_contain_text("rm \\u202egpj.exe")
    assert phone.locator(".turn :is(a, img)").count() == 0
    wait_until(lambda: phone.title() == "petbridge", "the result to count as read")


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
    page.locator("#to-requests").click()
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


def test_the_operator_reaches_a_session_and_answers_a_real_hook(phone, machine, hub):
    page = phone
    script = r"printf '\033[31m<b>red</b>\033[0m\n'; exec cat"
    machine.run("pty", "run", "-d", "--name", "api", "--profile", "plain", "--", "sh", "-c", script)
    page.goto(machine.run("open").stdout.strip())
    page.locator(".agent").tap()
    page.get_by_role("tab", name="Screen").tap()
    expect(page.locator("#screen .fg")).to_have_text("<b>red</b>")

    # Someone types at the terminal between the last look and the tap.
    def type_first(route):
        machine.run("pty", "send", "api", "theirs")
        route.continue_()

    page.route("**/keys", type_first, times=1)
    button(page, "1").tap()
    expect(page.locator("#screen-note")).to_contain_text("nothing was typed")
    expect(page.locator("#screen")).to_contain_text("theirs")
    button(page, "2").tap()
    expect(page.locator("#screen")).to_contain_text("theirs2")
    button(page, "Enter").tap()
    expect(page.locator("#screen")).to_contain_text("theirs2theirs2")

    page.get_by_role("tab", name="Details").tap()
    form, box = page.locator("#mail-form"), page.get_by_role("textbox", name="Message")
    form.get_by_role("switch").check()
    expect(page.locator("#panel-facts")).to_contain_text("api · busy")
    box.fill("x" * 10_001)
    button(form, "Send").tap()
    expect(form).to_contain_text("Not sent: it has 10,001 characters")
    assert len(box.input_value()) == 10_001

    box.fill("Rebase on main")
    lose_the_next_reply(page, "**/messages")
    with page.expect_event("requestfailed", lambda request: request.method == "POST"):
        button(form, "Send").tap()
    page.reload()
    expect(form).to_contain_text(re.compile("Its mail is held: .*busy"))
    expect(form.get_by_role("textbox")).to_have_value("")
    (message,) = (machine.mail / "api/inbox").glob("*.md")
    assert re.search(r"from: tester\n.*Rebase on main", message.read_text(), re.DOTALL)
    form.get_by_role("switch").uncheck()
    expect(page.locator("#held")).to_be_empty()

    button(page, "Close").tap()
    hook = start_hook(machine, "claude-code", bash_call("PermissionRequest", "make deploy"))
    expect(page.locator("#requests pre")).to_contain_text("make deploy")
    button(page, "Allow").tap()
    assert reply_of(hook)["hookSpecificOutput"]["decision"]["behavior"] == "allow"

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#locked")).to_be_visible()
    page.reload()
    expect(page.locator("#read-only")).to_be_in_viewport()
    wait_until(lambda: hub.get("/tokens")["tokens"] == [], "the token to be revoked")


def test_a_task_is_read_and_its_diff_merged(phone, machine):
    repository(machine.project, "a")
    tasks = Delegation(machine).fake().start()
    tasks.submit("t", "sh echo fresh >new; report", worktree=True)
    tasks.result("t")
    phone.goto(machine.run("open").stdout.strip())
    phone.locator(".agent").tap()
    expect(phone.locator(".turn .prose")).to_have_text("Did it.")
    phone.get_by_role("tab", name="Changes").tap()
    expect(phone.locator(".patch .added")).to_have_text("+fresh")
    button(phone, "Merge").tap()
    expect(phone.locator("#changes-note")).to_contain_text("Merged 1 file")
    assert (machine.project / "new").read_text() == "fresh\n"


def test_a_worktree_is_set_up_in_view_and_merged_only_as_it_was_shown(phone, machine):
    repository(machine.project, "a")
    SmallClaude(machine)
    machine.start_hub()
    os.mkfifo(gate := machine.root / "gate")
    machine.run("project", "--setup", f"echo Resolved 41 packages; cat {gate}")
    phone.goto(machine.run("open").stdout.strip())
    button(phone, "New agent").tap()
    phone.get_by_label("Folder").fill(str(machine.project))
    phone.get_by_label("Work in a new git worktree").check()
    expect(phone.locator("#start-form [name=vendor]")).to_have_value("claude-code")
    button(phone, "Start").tap()
    expect(phone.locator("#start-note")).to_have_text("Resolved 41 packages")
    gate.write_text("")

    folder = Path(wait_until(lambda: machine.json("ls"))[0]["workspace"])
    (folder / "shown").write_text("shown\n")
    phone.get_by_role("tab", name="Details").tap()
    expect(phone.locator("#panel")).to_contain_text(f"petbridge/{folder.name}")
    phone.get_by_role("tab", name="Changes").tap()
    expect(phone.locator(".file bdi")).to_have_text(["shown"])
    (folder / "unseen").write_text("unseen\n")
    button(phone, "Merge").tap()
    expect(phone.locator("#changes-note")).to_contain_text("has changed since that diff")
    expect(phone.locator(".file bdi")).to_have_text(["shown", "unseen"])
    assert not (machine.project / "shown").exists()
    button(phone, "Merge").tap()
    expect(phone.locator("#changes-note")).to_contain_text("Merged 2 files")
    wait_until(lambda: [agent["state"] for agent in machine.json("ls")] == ["idle"], "it to stay")


def test_an_agent_on_a_linked_host_goes_through_the_same_routes(phone, machine):
    with closing(Machine()) as box:
        box.start_hub()
        box.run("pty", "run", "-d", "--name", "api", "--profile", "plain", "--", "cat")
        Network(machine).reach("box", box)
        machine.start_hub(host_table("box"))
        phone.goto(machine.run("open").stdout.strip())
        expect(phone.locator("#health")).to_contain_text("boxconnected")
        phone.locator(".agent").tap()
        phone.get_by_role("tab", name="Screen").tap()
        button(phone, "3").tap()
        expect(phone.locator("#screen")).to_have_text("3")

        phone.go_back()
        button(phone, "New agent").tap()
        phone.locator("#host-field select").select_option(label="box")
        phone.get_by_label("Folder").fill("/no/such/folder")
        with phone.expect_response("**/hosts/box/agents"):
            button(phone, "Start").tap()
        expect(phone.locator("#start-note")).to_contain_text("no such folder")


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
    wait_until(lambda: hub.unread() == [], hub.unread)

    machine.run("pet", "use", pet_folder(machine.project / "moth"))
    expect(sprite).to_have_attribute("data-pet", "moth")

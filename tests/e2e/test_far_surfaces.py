"""A real agent on a linked host, as each surface here shows and answers it."""

import contextlib

import pytest
from playwright.sync_api import expect

from tests.support.agents import real_agent
from tests.support.browser import PHONE, button, chromium, strict_page
from tests.support.delegation import repository
from tests.support.device import Simulator
from tests.support.hosts import host_table, wait_for_link
from tests.support.machine import Machine
from tests.support.ntfy import Phone
from tests.support.sshd import Sshd
from tests.support.tmux import Tmux
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(400)


def test_a_far_agent_is_shown_and_answered_on_every_surface(machine):
    with contextlib.ExitStack() as stack:
        box = stack.enter_context(contextlib.closing(Machine()))
        agent, device, push = real_agent(box, "claude-code"), Simulator(machine), Phone(machine)
        stack.callback(push.http.close)
        repository(box.project, "README.md")
        sink = f'[[sink]]\nkind = "ntfy"\nurl = "{push.url}"\nafter = "0s"\n'
        hub = machine.start_hub(device.config + sink + host_table("box", Sshd(box).destination))
        wait_for_link(hub, "box")
        place = ("--on", "box", "--cwd", box.project, "--worktree")
        machine.run("start", "claude", "-d", "--name", "api", *place)

        def asks(file):
            machine.run("prompt", "api", agent.asking(f"touch {file}"))

        def has_made(file):
            wait_until(lambda: f"b/{file}" in machine.run("diff", "api@box").stdout)
            wait_until(lambda: machine.run("wait", "api@box", check=False).returncode == 0)

        asks("by-device")
        assert "api@box" in str(push.wait_for(1))
        wait_until(lambda: "api" in str(hub.get("/pet/scene")), lambda: hub.get("/pet/scene"))
        assert "1 waiting: api" in machine.run("summary").stdout
        device.press("APPROVE")
        has_made("by-device")
        assert sum("Bash" in str(each) for each in push.got()) == 1

        terminal = Tmux(machine, cols=110)
        terminal.run("petbridge top")
        asks("by-top")
        terminal.wait_for("touch by-top")
        terminal.wait_for("y allow")
        terminal.press("y")
        has_made("by-top")
        terminal.press("q")
        terminal.wait_for("ready$")
        terminal.run("petbridge jump api")
        terminal.wait_for(agent.ready)
        terminal.press("C-\\")
        terminal.wait_until_gone(agent.ready)

        page = stack.enter_context(strict_page(stack.enter_context(chromium()), PHONE))
        asks("by-phone")
        page.goto(machine.run("open").stdout.strip())
        request = page.locator(".request:not(.closed)").first
        expect(request).to_contain_text("touch by-phone")
        button(request, "Allow").tap()
        has_made("by-phone")
        page.locator(".agent", has_text="api").first.tap()
        expect(page.locator("#turns .prose")).to_have_text(["done"] * 3)
        page.get_by_role("tab", name="Screen").tap()
        expect(page.locator("#screen")).to_contain_text(agent.ready)
        page.get_by_role("tab", name="Changes").tap()
        expect(page.locator(".file bdi")).to_have_text(["by-device", "by-phone", "by-top"])
        machine.run("stop", "api@box")
        machine.run("merge", "api@box")
        assert (box.project / "by-phone").exists()
        machine.run("start", "claude", "-d", "--name", "spare", *place)
        machine.run("stop", "spare@box")
        machine.run("discard", "spare@box")
        assert not any((box.state / "worktrees").iterdir())

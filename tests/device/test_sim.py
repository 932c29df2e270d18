import os

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.device import Simulator
from tests.support.hooks import bash_call, reply_of, start_hook
from tests.support.waiting import PATIENCE, wait_until


def connected(hub):
    return hub.get("/health")["devices"][0]["connected"]


@pytest.mark.slow
def test_with_no_micropython_the_page_shows_the_hub_and_its_controls_work(machine):
    sim = Simulator(machine, on_micropython=False)
    assert "under CPython" in sim.greeting
    assert "already running" in machine.run("device", "sim", check=False).stderr
    hub = machine.start_hub(sim.config)
    sim.wait_for("READY")
    (listed,) = [port for port in machine.json("device", "ls") if port["protocol"]]
    assert listed["connected"]
    assert "connected (petbridge)" in machine.run("device", "ls").stdout

    with httpx.Client(trust_env=False, timeout=PATIENCE) as client:
        assert client.post(sim.url.rsplit("/", 2)[0] + "/guess/board", json={}).status_code == 404
        # Many on one connection, as the page sends them.
        for wrong in ({"finger": [320, 0]}, {"broken": []}, []) * 20:
            assert client.post(f"{sim.url}board", json=wrong).status_code == 400

    with chromium() as browser:
        page, errors = browser.new_page(), []
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(sim.url)
        page.get_by_text("Side button").click()
        sim.wait_for("ASLEEP")
        screen = page.get_by_alt_text("The device's screen")
        screen.click()
        sim.wait_for("READY")

        hook = start_hook(machine, "codex", bash_call("PermissionRequest", turn_id="1"))
        x, y = sim.live_button("APPROVE")
        screen.click(position={"x": x * 2, "y": y * 2})
        assert reply_of(hook)["hookSpecificOutput"]["decision"] == {"behavior": "allow"}

        page.get_by_label("USB cable").click()
        sim.wait_for("NO USB POWER")
        wait_until(lambda: not connected(hub))
        page.get_by_text("Long press").click()
        expect(page.get_by_role("status")).to_contain_text("Shut down")
        page.get_by_label("USB cable").click()
        hub.post("/events", {"source": "ci", "task": "build", "status": "error"})
        sim.wait_for("ERROR")
        assert errors == []

    hub.stop()
    sim.wait_for("NO CONNECTION")
    sim.process.terminate()
    assert sim.process.wait(PATIENCE) == 0
    assert not os.path.lexists(listed["port"])

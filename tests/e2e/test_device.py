"""Real Codex, a real hub, and the shipped firmware under MicroPython."""

from tests.support.agents import real_agent
from tests.support.device import Simulator
from tests.support.waiting import wait_until


def test_codex_asks_the_firmware_draws_it_and_a_touch_decides(machine):
    codex = real_agent(machine, "codex")
    codex.connect()
    device = Simulator(machine)
    assert "under MicroPython" in device.greeting
    hub = machine.start_hub(device.config)
    device.wait_for("READY")
    session = codex.start("shop")

    session.submit(codex.asking("touch approved"))
    for text in ("codex asks", "Bash", "shop"):
        device.wait_for(text)
    assert not (machine.project / "approved").exists()
    device.press("APPROVE")
    wait_until((machine.project / "approved").exists, session.screen)
    device.wait_for("FINISHED")

    session.submit(codex.asking("touch rejected"))
    device.press("REJECT")
    device.wait_for("FINISHED")

    # Unplugged under a finger: the touch answers nothing, and the request is still there after.
    session.submit(codex.asking("touch unplugged"))
    device.do(finger=device.live_button("APPROVE"))
    device.do(usb=False)
    device.wait_for("NO USB POWER")
    device.do(finger=None)
    session.wait_for(codex.dialog)
    device.do(usb=True)
    device.live_button("APPROVE")

    assert not (machine.project / "rejected").exists()
    assert not (machine.project / "unplugged").exists()
    decisions = [(d["verdict"], d["surface"]) for d in hub.get("/decisions")["decisions"]]
    assert decisions == [("deny", "device"), ("allow", "device")]

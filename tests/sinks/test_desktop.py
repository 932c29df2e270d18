"""Desktop notifications: a real daemon, and stand-ins that record their arguments."""

import json
import subprocess
import sys

import pytest

from tests.sinks.wired import wired_sinks
from tests.support.programs import need
from tests.support.waiting import wait_until

DESKTOP = '[[sink]]\nkind = "desktop"'
AWKWARD = "--help \"quoted\" 'too' <b>&</b> $(id) \\n 好 \\"
BUS = """<busconfig><type>session</type><listen>unix:dir={}</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""


@pytest.mark.parametrize(
    ("platform", "program", "body"),
    [
        ("darwin", "osascript", AWKWARD),
        (
            "linux",
            "notify-send",
            "--help \"quoted\" 'too' &lt;b&gt;&amp;&lt;/b&gt; $(id) \\\\n 好 \\\\",
        ),
    ],
)
async def test_text_is_only_ever_an_argument_after_the_dashes(
    open_hub, tmp_path, monkeypatch, platform, program, body
):
    # Like libnotify 0.7.9, it does not know --print-id.
    (tmp_path / program).write_text(
        '#!/bin/sh\ncase "$*" in *--print-id*) echo Unknown option --print-id >&2; exit 1; esac\n'
        'printf "%s\\0" "$@" >"$0.arguments"\n'
    )
    (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    context = open_hub(DESKTOP)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        sender = wired_sinks(context).senders["desktop"]
    context.intake.post([{"status": "error", "source": "s", "task": '-"x\0', "message": AWKWARD}])
    await sender.send(sender.outbox.due(0, 1))
    *options, dashes, title, text, _ = (tmp_path / f"{program}.arguments").read_text().split("\0")
    assert (dashes, title, text) == ("--", 'Needs review: -"x\\x00 (s)', body)
    assert not any("quoted" in option or "review" in option for option in options)
    assert ("Script Editor" in sender.kind.if_unseen) == (platform == "darwin")


@pytest.mark.skipif(sys.platform != "linux", reason="dunst is for Linux")
def test_a_real_daemon_shows_it_and_takes_it_down_again(machine):
    for program in ("notify-send", "gdbus"):
        need(program)
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    screen = machine.spawn(need("Xvfb"), "-displayfd", 1, "-nolisten", "tcp", **quiet)
    machine.env["DISPLAY"] = f":{screen.stdout.readline().strip()}"
    (machine.root / "bus.conf").write_text(BUS.format(machine.root))
    config = f"--config-file={machine.root}/bus.conf"
    bus = machine.spawn(need("dbus-daemon"), config, "--print-address", **quiet)
    machine.env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
    hub = machine.start_hub(DESKTOP)
    hub.post("/events", {"status": "needs-attention", "source": "codex", "message": AWKWARD})
    assert "notify-send failed" in wait_until(lambda: hub.get("/health")["lastDeliveryError"])

    (machine.root / "dunstrc").write_text("[global]\nmarkup = full\n")
    machine.spawn(need("dunst"), "-config", machine.root / "dunstrc", stderr=subprocess.DEVNULL)

    def dunstctl(*arguments):
        command = [need("dunstctl"), *arguments]
        return subprocess.run(command, env=machine.env, capture_output=True, text=True).stdout

    wait_until(lambda: dunstctl("count", "displayed").strip() == "1")
    hub.post("/notifications/ack-all")
    wait_until(lambda: dunstctl("count", "displayed").strip() == "0")
    (shown,) = json.loads(dunstctl("history"))["data"][0]
    assert shown["summary"]["data"] == "Waiting for you: codex"
    assert "&lt;b&gt;&amp;" in shown["body"]["data"]
    screen.terminate()  # So that it removes its socket.
    screen.wait()

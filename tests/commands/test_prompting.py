"""`prompt`, `wait`, `read` and `log`, and who may see what they carry."""

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
import time
import tty

import pytest

from tests.support.broker import Broker
from tests.support.inner_hub import files_with
from tests.support.machine import PETBRIDGE
from tests.support.receiver import receivers  # noqa: F401
from tests.support.small_claude import append, turn_rows
from tests.support.waiting import PATIENCE, wait_until

MARKER = "zebra-marker"


def run_claude(machine, hub, name):
    """By keys alone, so that no prompt waits for a channel that never connects."""
    machine.run("pty", "run", "-d", "--name", name, "--channel=keys", "--", "claude")
    wait_until(lambda: any(a["name"] == name and a["sessionId"] for a in hub.agents()))


def status(machine, *arguments, **options):
    return machine.run(*arguments, check=False, **options).returncode


@pytest.mark.slow
def test_each_waiter_gets_its_own_reply_past_a_typed_turn_and_a_killed_hub(machine, claude, hub):
    run_claude(machine, hub, "api")
    run_claude(machine, hub, "web")
    machine.run("prompt", "api", "hold")
    # Until its receipt comes it is listed, and would be counted as the first waiter's.
    wait_until(lambda: claude.transcripts() and not hub.get("/agents/api/prompts")["prompts"])
    waiters = []
    for number in range(3):
        command = (PETBRIDGE, "prompt", "api", f"number {number}", "--wait")
        waiters.append(machine.spawn(*command, stdout=subprocess.PIPE))
        wait_until(lambda: len(hub.get("/agents/api/prompts")["prompts"]) == len(waiters))
    assert status(machine, "wait", "api", "web", "--timeout=200ms") == 124
    assert machine.run("wait", "api", "web", "--any").stdout == "web is done.\n"

    hub.kill()
    machine.run("pty", "send", "api", "typed\r")
    claude.release()
    wait_until(lambda: "re: typed" in claude.transcripts()[0].read_text())
    machine.start_hub()

    replies = [waiter.communicate(timeout=PATIENCE)[0] for waiter in waiters]
    assert replies == [b"re: number 0\n", b"re: number 1\n", b"re: number 2\n"]
    prompts = [turn["prompt"] for turn in machine.json("read", "api", "--turns=9")["turns"]]
    assert prompts == ["hold", "typed", "number 0", "number 1", "number 2"]


@pytest.mark.slow
def test_a_prompt_waits_out_a_draft_and_can_be_withdrawn(machine, claude, hub):
    run_claude(machine, hub, "api")
    machine.run("pty", "send", "api", "half typed")
    waiter = machine.spawn(PETBRIDGE, "prompt", "api", "hi", "--wait", stderr=subprocess.PIPE)
    assert b"Send or clear the draft" in waiter.stderr.readline()
    [waiting] = machine.json("prompt", "api", "--list")
    machine.run("prompt", "api", "--withdraw", waiting["id"].upper())
    assert waiter.wait(PATIENCE) == 1
    assert status(machine, "prompt", "api", "later", "--wait", "--timeout=100ms") == 124
    assert claude.transcripts() == []


@pytest.mark.slow
def test_what_cannot_be_sent_is_refused_with_its_cause(machine, claude, hub):
    run_claude(machine, hub, "api")

    def refusal(*arguments, **options):
        result = machine.run("prompt", *arguments, check=False, **options)
        assert result.returncode == 1
        return result.stderr

    assert "There are: api." in refusal("apo", "hi")
    assert "an agent is running this" in refusal("api", "hi", env={"CODEX_THREAD_ID": "1"})
    assert "runs a command" in refusal("api", "!rm -r .")
    assert "runs a command" in refusal("api", "-", input="\ufeff/clear\r\n")
    assert "over 256 KiB" in refusal("api", "-", input="é" * 10**6)
    assert "UTF-8" in refusal("api", os.fsdecode(b"caf\xe9"))
    assert "no prompt with the id" in refusal("api", "--withdraw", "12345678")
    assert status(machine, "wait", "api", "apo") == 1
    assert hub.get("/agents/api/prompts")["prompts"] == claude.transcripts() == []
    body = {"id": "the-same-id", "text": "once"}
    assert [hub.post("/agents/api/prompts", body)["prompt"]["id"] for _ in "12"] == [body["id"]] * 2
    machine.run("wait", "api")
    assert [turn["prompt"] for turn in machine.json("log")] == ["once"]


@pytest.mark.slow
def test_read_and_log_show_the_asked_for_turns_and_spell_out_controls(machine, claude, hub):
    run_claude(machine, hub, "api")
    machine.run("prompt", "api", "first", "--wait")
    [transcript], now = claude.transcripts(), time.time()
    transcript.unlink()
    old, recent = (
        turn_rows("a", "old", "no", now - 9000),
        turn_rows("b", "new", "\x1b[2J", now - 60),
    )
    for row in [*old, *recent, turn_rows("c", "going", "", now)[0]]:
        append(transcript, row)
    read = machine.run("read", "api")
    assert (read.stdout, "is still going" in read.stderr) == ("\x1b[2J\n", True)
    log = machine.run("log", "--since", "2h").stdout
    assert (re.findall("> (.*)", log), "\\x1b[2J" in log) == (["new", "going"], True)
    assert re.findall("> (.*)", machine.run("log", "api").stdout) == ["old", "new", "going"]


@pytest.mark.slow
def test_a_prompt_and_its_reply_reach_the_operator_alone(machine, claude, receivers):  # noqa: F811
    broker, sinks = Broker(machine), {"webhook": receivers(), "ntfy": receivers()}
    device, port = os.openpty()
    tty.setraw(port)
    hub = machine.start_hub(
        f"""
        [bridge]
        store_raw = true
        [fleet]
        broker = "mqtt://127.0.0.1:{broker.port}"
        [[device]]
        port = "{os.ttyname(port)}"
        protocol = "buddy"
        [[sink]]
        kind = "webhook"
        url = "{sinks["webhook"].url}"
        [[sink]]
        kind = "ntfy"
        url = "{sinks["ntfy"].url}/topic"
        """
    )
    published, shown = [], bytearray()

    def be_a_device():
        with contextlib.suppress(OSError):
            while data := os.read(device, 65536):
                shown.extend(data)
                if b'"status"' in data:
                    os.write(device, b'{"ack":"status","ok":true,"n":0}\n')

    threading.Thread(target=be_a_device, daemon=True).start()
    with broker.watch() as watcher:
        watcher.on_message = lambda client, data, message: published.append(message.payload)
        machine.run("start", "claude", "-d", "--name=api", "--prompt", f"{MARKER} one")
        assert MARKER in machine.run("prompt", "api", f"{MARKER} two", "--wait").stdout
        wait_until(lambda: b"completed" in b"".join(published))
    wait_until(lambda: all(sink.requests for sink in sinks.values()))
    wait_until(lambda: b'"total":1' in shown, lambda: shown)
    told = [(each.body, str(each.headers)) for sink in sinks.values() for each in sink.requests]
    assert MARKER not in f"{told} {published} {shown}"

    paths = hub.get("/openapi.json")["paths"]
    # A linked host's routes wait for news, and only its operator reaches them.
    waits = re.compile("stream|^/link/")
    readable = [p for p, methods in paths.items() if "get" in methods and not waits.search(p)]
    seen_by = {"operator": set(), "anyone": set()}
    for path in (re.sub(r"\{\w+\}", "api", path) for path in readable):
        query = {"wait": 0} if path.startswith("/setups/") else None
        for who, client in (("operator", hub.socket), ("anyone", hub.tcp)):
            with client.stream("GET", path, params=query) as response:
                is_stream = "event-stream" in response.headers.get("content-type", "")
                if not is_stream and MARKER.encode() in response.read():
                    seen_by[who].add(path)
    assert seen_by["anyone"] == set()
    assert seen_by["operator"] >= {"/log", "/agents/api/turns"}
    with hub.stream(client=hub.tcp, headers={"Last-Event-ID": "0"}) as frames:
        for name, data, _ in frames:
            assert MARKER not in json.dumps(data)
            if name == "ready":
                break
    assert files_with(machine.state, MARKER) == []
    machine.run("stop", "api")
    assert files_with(machine.state, MARKER) == []
    hub.stop()
    os.close(port)
    os.close(device)


def test_prompt_loads_nothing_heavy_on_its_way_to_the_hub(machine):
    script = """if True:
        import atexit, sys
        atexit.register(lambda: print({"trio", "rich", "msgspec"} & {*sys.modules}))
        from petbridge.cli import main
        main()
    """
    command = [sys.executable, "-c", script, "prompt", "api", "hi", "--wait"]
    result = subprocess.run(command, env=machine.env, capture_output=True, text=True)
    assert "No hub is running" in result.stderr
    assert result.stdout == "set()\n"

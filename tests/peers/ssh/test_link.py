"""Two real hubs, with a stand-in for `ssh` between them."""

import contextlib
import json
import subprocess
import time

import pytest

from petbridge.peers.ssh.connection import ARRIVAL_SECONDS
from tests.support.broker import Broker
from tests.support.caller import Caller
from tests.support.delegation import Delegation
from tests.support.hooks import bash_call, history, reply_of, start_hook
from tests.support.hosts import (
    Network,
    Pair,
    host_table,
    listed,
    standing,
    wait_for_link,
    wait_for_listing,
)
from tests.support.inner_hub import files_with
from tests.support.machine import PETBRIDGE, Machine
from tests.support.receiver import Receiver
from tests.support.requests import Person
from tests.support.terminal import Terminal
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def post(hub, task, status, **more):
    return hub.post("/events", {"source": "ci", "task": task, "status": status} | more)


def mail_of(machine, name):
    files = sorted((machine.mail / name / "inbox").glob("*.md"))
    return [file.read_text() for file in files]


@pytest.fixture
def shop(pair):
    """An agent on the box that takes prompts."""
    caller = Caller(pair.box)
    caller.hook("SessionStart")
    wait_until(lambda: [a["channel"] for a in pair.near.agents()] == ["mod"], pair.near.agents)
    yield caller
    caller.leave()


def test_what_happened_during_a_cut_arrives_once_with_its_own_time(pair):
    near, far = pair.near, pair.far
    post(far, "build", "completed")
    wait_for_listing(near, {"build@box": "done"})
    [alert] = near.unread()
    assert (alert["task"], alert["host"]) == ("build@box", "box")

    pair.cut()
    assert listed(near) == {"build@box": "unreachable"}
    wait_until(lambda: "Network is unreachable" in pair.laptop.run("host", "ls").stderr)
    pair.laptop.run("ack", "build@box")
    post(far, "deploy", "error")
    near.kill()
    pair.start_near()
    pair.mend()

    near = pair.near
    assert listed(near) == {"build@box": "done", "deploy@box": "error"}
    times = [[event["time"] for event in history(hub, "message")] for hub in (near, far)]
    assert times[0] == times[1]
    assert [a["since"] for a in near.agents()] == [a["since"] for a in far.agents()]
    wait_until(lambda: [each["task"] for each in far.unread()] == ["deploy"], far.unread)
    assert [each["task"] for each in history(near, "notification")] == ["build@box", "deploy@box"]
    far.post("/notifications/ack-all")
    wait_until(lambda: not near.unread())


def test_prompts_queue_through_a_cut_and_a_kill_and_arrive_once_in_order(pair, shop):
    laptop = pair.laptop
    laptop.run("prompt", "shop", "first secret")
    shop.wait_for(1)
    refused = laptop.run("prompt", "shop@box", "/clear", check=False)
    assert "On box" in refused.stderr
    assert "No host is called 'bx'" in laptop.run("prompt", "shop@bx", "x", check=False).stderr
    inside = laptop.run("prompt", "shop@box", "x", check=False, env={"PETBRIDGE_TASK": "1"})
    assert "an agent is running this" in inside.stderr

    pair.cut()
    ids = [
        laptop.run("prompt", "shop@box", text).stdout.strip() for text in ("two", "no", "/x", "3")
    ]
    laptop.run("prompt", "shop@box", "--withdraw", ids[1])
    waiting = laptop.json("prompt", "shop@box", "--list")
    assert [each["text"] for each in waiting] == ["two", "/x", "3"]
    assert waiting[0]["held"] == "box is unreachable"
    assert pair.near.get("/agents/shop@box/wait")["outcome"] == "pending"
    assert pair.near.socket.post("/agents/shop@box/interrupt").status_code == 503
    assert "--force" in laptop.run("host", "remove", "box", check=False).stderr
    pair.near.kill()
    pair.start_near()
    pair.mend()

    assert shop.wait_for(3) == ["first secret", "two", "3"]
    assert shop.interrupts == 0
    [kept] = wait_until(lambda: laptop.json("prompt", "shop@box", "--list")[-1:])
    assert kept["text"] == "/x"
    assert "On box" in kept["held"]
    assert any("A prompt cannot go to shop@box" in n["message"] for n in pair.near.unread())
    assert not files_with(laptop.state, "first secret")


def test_a_queued_prompt_does_not_go_to_another_agent_that_took_the_name(pair, shop):
    pair.cut()
    pair.laptop.run("prompt", "shop@box", "for the first")
    shop.hook("SessionEnd")
    shop.leave()
    wait_until(lambda: not pair.far.agents())
    other = Caller(pair.box, "s2")
    other.hook("SessionStart")
    wait_until(lambda: [a["channel"] for a in pair.far.agents()] == ["mod"])
    pair.mend()
    wait_until(lambda: any("cannot go" in each["message"] for each in pair.near.unread()))
    assert standing(pair.near, "box")["prompts"] == 1
    assert other.taken == []
    other.leave()


def test_a_task_that_is_no_longer_listed_does_not_hide_a_far_agent_of_its_name(machine):
    tasks = Delegation(machine).fake()
    with contextlib.ExitStack() as stack:
        pair = Pair(machine, stack, near_config=tasks.config)
        tasks.hub = pair.near
        tasks.submit("shop", "gate never")
        tasks.cancel("shop")
        far = Caller(pair.box)
        stack.callback(far.leave)
        far.hook("SessionStart")
        wait_until(lambda: [a["channel"] for a in pair.near.agents()] == ["mod"], pair.near.agents)
        machine.run("prompt", "shop", "for the far one")
        wait_until(lambda: far.taken)


def test_the_prompts_that_format_7_kept_for_a_host_still_go_in_order(pair, shop):
    pair.near.stop()
    (folder := pair.laptop.state / "hosts/box/prompts").mkdir(exist_ok=True)
    for id, conversation in (("prompt-b", "s1"), ("prompt-a", "s1"), ("prompt-c", "gone")):
        stored = {"id": id, "at": time.time(), "name": "shop", "text": f"old {id}"}
        stored |= {"conversation": conversation, "tried": False, "refusal": "", "status": 0}
        (folder / f"{id}.json").write_text(json.dumps(stored))
    pair.start_near()
    assert shop.wait_for(2) == ["old prompt-b", "old prompt-a"]
    wait_until(lambda: standing(pair.near, "box")["prompts"] == 1)
    [held] = pair.laptop.json("prompt", "shop@box", "--list")[-1:]
    assert (held["text"], held["held"]) == ("old prompt-c", "shop has ended")


def test_an_answer_lands_on_the_live_request_or_is_refused(pair):
    person = Person(pair.laptop)

    def approvers():
        return pair.far.get("/health")["approvers"]

    with pair.near.stream("/stream?approver=top"):
        wait_until(lambda: approvers() == {"link": 1}, approvers)
        hook = start_hook(pair.box, "claude-code", bash_call("PermissionRequest", "rm secret"))
        request = person.sees("permission", "rm secret")
        assert request["name"] == "shop@box"
        [alert] = wait_until(pair.near.unread)
        assert alert["request"] == request["id"]
        assert "secret" not in pair.near.tcp.get("/requests").text

        # The answer sits in a stalled link, which then lets it through.
        pair.network.stall("box")
        began = time.monotonic()
        assert person.tries(request, "allow") == 409
        assert time.monotonic() - began > ARRIVAL_SECONDS
        pair.network.mend("box")
        post(pair.far, "later", "working")
        wait_until(lambda: "later@box" in listed(pair.near))
        assert pair.far.get("/decisions")["decisions"] == []

        if hook.poll() is not None:  # The stall outlasted the link, which took its approver along.
            wait_until(approvers)
            hook = start_hook(pair.box, "claude-code", bash_call("PermissionRequest", "rm secret"))
        pair.laptop.run("deny", person.sees("permission")["id"], "--reason", "not that")
        assert "not that" in json.dumps(reply_of(hook))
    wait_until(lambda: approvers() == {}, approvers)
    assert not files_with(pair.laptop.state, "rm secret")


def test_a_silent_host_reads_unreachable_and_its_request_cannot_be_answered(pair):
    person = Person(pair.laptop)
    with pair.far.stream("/stream?approver=top"):
        start_hook(pair.box, "claude-code", bash_call("PermissionRequest"))
        request = person.sees("permission")
        pair.network.stall("box")
        post(pair.near, "here", "working")
        assert {a["name"] for a in pair.laptop.json("ls")} == {"here", "shop"}
        assert "silent for 12 s" in wait_until(lambda: pair.near.output().partition("No link")[2])
        assert listed(pair.near)["shop@box"] == "unreachable"
        assert "box is unreachable" in person.listed()[0]["where"]
        assert person.tries(request, "allow") == 409
        pair.mend()
        assert pair.far.get("/decisions")["decisions"] == []
        person.answers(person.sees("permission"), "allow")


def test_mail_goes_both_ways_and_waits_for_the_link(pair, shop):
    laptop, box = pair.laptop, pair.box
    laptop.run("msg", "send", "shop", "--from", "ana", "-m", "one")
    [notice] = shop.wait_for(1)
    assert "from ana on laptop" in notice
    assert mail_of(box, "shop") == ['---\nfrom: "ana@laptop"\n---\none\n']

    pair.cut()
    assert "unreachable" in laptop.run("msg", "send", "shop@box", "-m", "two").stderr
    for to in ("ana@laptop", "nobody@laptop"):
        box.run("msg", "send", to, "--from", "shop", "-m", "back")
    assert "There are: laptop" in box.run("msg", "send", "a@b", "-m", "x", check=False).stderr
    for sender, host in ((laptop, "box"), (box, "laptop")):
        assert f"wait for {host}." in sender.run("uninstall", "--purge", check=False).stderr
    pair.mend()

    wait_until(lambda: len(mail_of(box, "shop")) == 3, lambda: mail_of(box, "shop"))
    assert mail_of(laptop, "ana") == ['---\nfrom: "shop@box"\n---\nback\n']
    assert "Not delivered to nobody@laptop" in "".join(mail_of(box, "shop"))
    assert not (laptop.mail / "nobody").exists()
    assert laptop.run("msg", "ls", "shop@box", "--count").stdout == "3\n"
    laptop.run("status", "shop@box", "--set", "busy")
    assert box.run("status", "shop").stdout == "busy\n"

    calls = [("st_agents", {}), ("st_msg_send", {"to": "shop@box", "body": "by tool"})]
    lines = [
        {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": {"name": c, "arguments": a}}
        for n, (c, a) in enumerate(calls)
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = laptop.spawn(PETBRIDGE, "mcp", env={"ST_AGENT": "ana"}, **pipes)
    print(*map(json.dumps, lines), sep="\n", file=server.stdin, flush=True)
    assert all("shop@box" in server.stdout.readline() for _ in lines)
    wait_until(lambda: "by tool" in "".join(mail_of(box, "shop")))


def test_a_far_session_is_reached_by_its_name(pair):
    laptop = pair.laptop
    pair.box.run("pty", "run", "-d", "--name", "cat", "--", "cat")
    wait_until(lambda: [agent["session"] for agent in pair.near.agents()] == ["cat@box"])
    laptop.run("pty", "send", "cat@box", "--", "-it's $HOME; `x`")
    wait_until(lambda: "-it's $HOME; `x`" in laptop.run("pty", "peek", "cat").stdout)
    assert "$HOME" in pair.near.get("/sessions/cat@box/screen")["text"]
    path = f"/agents/{pair.near.agents()[0]['key']}"
    keys = {"digest": pair.near.get(f"{path}/screen")["digest"], "text": "typed"}
    assert "typed" in str(pair.near.post(f"{path}/keys", keys)["rows"])
    assert pair.near.socket.post(f"{path}/keys", json=keys).status_code == 409
    assert "witness" in laptop.run("explain", "cat@box").stdout.lower()
    with contextlib.closing(Terminal(laptop, PETBRIDGE, "pty", "attach", "cat@box")) as terminal:
        terminal.until(lambda: b"$HOME" in terminal.received, "the far screen")
        terminal.type(b"\x1c")
        terminal.until(lambda: terminal.process.poll() == 0, "a detach")
    assert laptop.run("stop", "cat").stdout == "Stopped cat@box.\n"


def test_hubs_that_link_to_each_other_and_a_second_laptop_make_no_doubles(pair, stack):
    near, far = pair.near, pair.far
    Network(pair.box).reach("laptop", pair.laptop)
    far.stop()
    assert "was stopped" in wait_until(
        lambda: (e := standing(near, "box")["error"]).count("was") and e
    )
    far = pair.box.start_hub(f'[bridge]\nname = "devbox"\n{host_table("laptop")}')
    second = stack.enter_context(contextlib.closing(Machine()))
    Network(second).reach("box", pair.box)
    other = second.start_hub(
        f'[bridge]\nname = "other"\n{host_table("box")}{host_table("b2", "box")}'
    )
    wait_for_link(near, "box"), wait_for_link(far, "laptop")
    wait_until(lambda: "the same hub as" in str(other.get("/hosts")))

    post(near, "a", "completed"), post(far, "b", "completed")
    wait_for_listing(near, {"a@Laptop": "done", "b@box": "done"})
    wait_for_listing(far, {"a@laptop": "done", "b@devbox": "done"})
    wait_until(lambda: [agent["name"] for agent in other.agents()] == ["b"])
    other.post("/notifications/ack-all")
    wait_until(lambda: [each["task"] for each in near.unread()] == ["a"])
    for hub in (near, far):
        assert len(history(hub, "message")) == len(history(hub, "notification")) == 2

    with near.stream("/stream?approver=top"):
        wait_until(lambda: far.get("/health")["approvers"])
    wait_until(lambda: not any(hub.get("/health")["approvers"] for hub in (near, far)))
    # The box does not pass on what a link has asked of it.
    assert near.socket.get("/agents/a@laptop@box/wait").json().get("name") != "a@laptop@box"


def test_a_sink_that_both_hubs_have_gets_one_alert(machine, stack):
    shared, own = (stack.enter_context(contextlib.closing(Receiver())) for _ in range(2))

    def sink(receiver):
        return f'[[sink]]\nkind = "webhook"\nsend = "notifications"\nurl = "{receiver.url}"\n'

    pair = Pair(machine, stack, sink(shared) + sink(own), sink(shared))
    post(pair.far, "build", "completed")
    wait_until(lambda: own.taken() and shared.taken())
    post(pair.near, "last", "completed")
    wait_until(lambda: len(own.taken()) == 2 and shared.taken()[-1]["task"] == "last")
    assert [body["task"] for body in own.taken()] == ["build@box", "last"]
    assert [body["task"] for body in shared.taken()] == ["build", "last"]


def test_an_agent_that_the_broker_also_shows_is_listed_and_notified_once(machine, stack):
    broker = Broker(machine)
    fleet = f'[fleet]\nbroker = "mqtt://localhost:{broker.port}"\n'
    pair = Pair(machine, stack, fleet, fleet)
    post(pair.far, "build", "completed")
    post(pair.near, "here", "working")
    # Only the broker tells the box of the laptop.
    wait_for_listing(pair.far, {"build@devbox": "done", "here@Laptop": "working"})
    wait_for_listing(pair.near, {"build@box": "done", "here@Laptop": "working"})
    wait_until(lambda: [each["task"] for each in pair.near.unread()] == ["build@box"])

    pair.cut()
    assert listed(pair.near) == {"build@box": "unreachable", "here@Laptop": "working"}

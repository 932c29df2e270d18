"""Real agents' channels when the hub is killed, a rival types, or the agent predates the hub."""

import contextlib
import signal
import subprocess
import threading
from unittest import mock

import psutil
import pytest
import trio

from ding.mail.inbox import Inbox
from ding.mail.message import Message
from petbridge.turns import deliverer
from petbridge.turns.channels import attempt
from tests.support.agents import real_agent
from tests.support.waiting import PATIENCE, wait_until

NAME = "a"
FIRST = {"claude-code": "mod", "codex": "app-server", "opencode": "plugin"}


def send(machine):
    return Inbox(machine.mail, NAME).send(Message("hello", "ana"))


def see_it_arrive(hub, filename):
    def arrived():
        agent = hub.agent(NAME)
        settled = agent and agent.state == "done" and not agent.mail.unconfirmed
        return settled and filename in str(hub.prompts())

    wait_until(arrived, lambda: f"{filename} in {hub.prompts()}: {hub.agent(NAME)}")
    return filename


def times_told(agent, filenames):
    requests = [str([each.text, each.context]) for each in agent.model.requests()]
    return [sum(filename in request for request in requests) for filename in filenames]


def send_and_kill_the_hub(machine, hub, channel, *, after_the_send):
    """The mail is claimed by then, and the hub has no receipt."""
    reached = threading.Event()

    async def stall(call, *arguments):
        if [turn.channel for turn in hub.context.turns.open("", "sent")] != [channel]:
            return await attempt(call, *arguments)
        if after_the_send:
            await call(*arguments)
        reached.set()
        return await trio.sleep_forever()

    with mock.patch.object(deliverer, "attempt", stall):
        filename = send(machine)
        assert reached.wait(PATIENCE), hub.agent(NAME)
        hub.close()
    hub.restart()
    return see_it_arrive(hub, filename)


@contextlib.contextmanager
def frozen(processes):
    def signal_each(number):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):  # A hook's, which has ended.
                process.send_signal(number)

    signal_each(signal.SIGSTOP)
    try:
        yield
    finally:
        signal_each(signal.SIGCONT)


@pytest.mark.parametrize("vendor", FIRST)
def test_mail_arrives_at_launch_and_once_past_hub_kills_and_a_rival_and_doctor_uses_the_channel(
    machine, reach, vendor
):
    agent, channel = real_agent(machine, vendor), FIRST[vendor]
    agent.connect()
    hub, early = reach(agent), send(machine)
    session = agent.start(NAME)
    see_it_arrive(hub, early)
    assert f"New message from ana: {early}. Read it with st_msg_read." in hub.notices()[0]
    first = hub.wait_for(NAME, channel=channel).session_id

    if vendor == "claude-code":  # Its mod follows it into a new conversation.
        session.submit("/clear")
        wait_until(lambda: hub.agent(NAME).session_id != first, session.screen)
        see_it_arrive(hub, send(machine))
        assert hub.notices()[-1].startswith("The petbridge plugin")

    sent = [send_and_kill_the_hub(machine, hub, channel, after_the_send=each) for each in (0, 1)]

    def report():
        return machine.run("doctor", check=False).stdout

    wait_until(lambda: f"{channel} answers, and is in use" in report(), report)
    [listed] = machine.json("pty", "ls")
    family = psutil.Process(listed["hostPid"]).children(recursive=True)
    with frozen(family):
        assert f"{channel}: " in report()
    hub.wait_for(NAME, channel=channel)

    if vendor == "claude-code":  # After Esc its mod is refused, and its inbox socket takes over.
        session.submit("HOLD")
        session.wait_for("tick")
        session.send("key:escape")
        hub.wait_for(NAME, state="idle")
        for each in (0, 1):
            sent.append(send_and_kill_the_hub(machine, hub, "inbox-socket", after_the_send=each))

    assert machine.spawn("petbridge", "ding", NAME, stdout=subprocess.PIPE).stdout.readline()
    sent += [see_it_arrive(hub, send(machine)) for _ in range(4)]
    assert times_told(agent, sent) == [1] * len(sent)

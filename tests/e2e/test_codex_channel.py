"""The real Codex, reached through its app-server and its queue."""

import contextlib
import json
import time

import trio

from ding.session.folder import companion_socket
from petbridge.connectors.channel import Delivery, Refused
from petbridge.connectors.vendors.codex.conversation import OpenConversation
from petbridge.connectors.vendors.codex.server import connect
from petbridge.connectors.vendors.codex.threads import Role, Thread
from tests.e2e.test_codex_launch import servers
from tests.support.agents import REACTION_SECONDS, RUNNING, real_agent, submit_in_tmux
from tests.support.codex_daemon import let_it_start_its_daemon
from tests.support.machine import PETBRIDGE
from tests.support.tmux import Tmux
from tests.support.waiting import wait_until


def submit_at_rest(terminal, text):
    terminal.wait_until_gone(RUNNING)
    submit_in_tmux(terminal, text)


def says(machine, name):
    return {each["witness"]: each["state"] for each in machine.json("explain", name)["witnesses"]}


def test_in_a_session(machine, reach):
    agent = real_agent(machine, "codex")
    agent.connect()
    hub = reach(agent)
    other = f'{{command="{PETBRIDGE}",args=["mcp"],env_vars=["ST_AGENT","PETBRIDGE_SESSION"]}}'
    session = agent.start("a", arguments=["-c", f"mcp_servers.other={other}", "-s", "read-only"])
    watching = contextlib.ExitStack()
    hub.wait_for("a", state="idle", channel="app-server")

    session.paste("my draft")
    hub.mail_arrives("a")
    session.wait_for("› my draft")
    session.send("key:ctrl+u")

    # A subagent's request outlasts the hub, and Codex's own dialog shows all the while.
    session.submit('TOOL: multi_agent_v1.spawn_agent {"message":"ESCALATE: touch made"}')
    session.wait_for(agent.dialog)
    before, _ = hub.request()
    hub.restart()
    request, content = hub.request()
    assert request.id == before.id
    assert "touch made" in content.detail
    hub.answer(request)
    wait_until((machine.project / "made").exists)
    # Codex leaves a subagent's dialog up when another client has answered it.
    session.send("y")
    hub.wait_for("a", state="done")

    hub.do(watching.enter_context, hub.context.requests.approver("top"))
    session.submit(agent.asking("touch refused"))
    session.wait_for(agent.dialog)
    hub.answer(hub.request()[0], "deny", reason="not that file")
    agent.model.wait_for("not that file")
    hub.wait_for("a", state="done")
    assert not (machine.project / "refused").exists()
    hub.do(watching.close)

    patch = "*** Begin Patch\n*** Add File: ../outside\n+new line\n*** End Patch"
    session.submit("TOOL: exec_command " + json.dumps({"cmd": f"apply_patch <<'E'\n{patch}\nE"}))
    request, content = hub.request()
    assert (request.tool, "new line" in content.detail) == ("apply_patch", True)
    hub.answer(request)
    hub.wait_for("a", state="done")
    assert (machine.home / "outside").exists()

    session.submit(agent.calling("st_msg_send", {"to": "b", "body": "hello"}, server="other"))
    request, _ = hub.request()
    assert request.tool == "mcp__other__st_msg_send"
    hub.answer(request)
    hub.wait_for("a", state="done")
    assert list((machine.mail / "b/inbox").iterdir())

    # A prompt waits for the turn's end, is text whatever it starts with, and has a turn of its own.
    first, second = hub.prompt("a", "HOLD"), hub.prompt("a", "!touch shell")
    session.wait_for("tick")
    assert hub.interrupt("a").turn == hub.delivered(first).vendor_id
    assert hub.delivered(second).vendor_id not in ("", hub.delivered(first).vendor_id)
    agent.model.wait_for("!touch shell")
    hub.wait_for("a", state="done")

    # Mail goes to the conversation on screen, also after Esc.
    session.wait_for("touch shell")
    session.wait_until_gone(RUNNING)
    session.submit("/new")
    session.wait_until_gone("touch shell")
    session.submit("HOLD")
    session.wait_for("tick")
    session.send("key:escape")
    hub.wait_for("a", state="idle")
    session.wait_for(hub.mail_arrives("a")[:12])

    # Its app-server dies in the middle of a turn.
    session.submit("HOLD")
    hub.wait_for("a", state="working")
    wait_until(lambda: agent.model.prompts().count("HOLD") == 3)
    for process in servers(machine):
        process.kill()
    # Codex's terminal takes that for an interrupt.
    wait_until(lambda: says(machine, "a").get("report") == "idle")
    hub.wait_for("a", state="error", channel="app-server")
    hub.mail_arrives("a")
    assert len(hub.notices()) == 3


def test_a_lost_receipt_is_recalled_and_mail_follows_the_main_conversation(machine, reach):
    agent = real_agent(machine, "codex")
    agent.connect()
    hub = reach(agent)
    session = agent.start("a")
    first = hub.wait_for("a", state="idle", channel="app-server").session_id

    async def deliver_and_recall():
        async with connect(companion_socket(machine.state, "a")) as server:
            channel = OpenConversation(server, None, Thread(first, Role.MAIN), lambda: False)
            assert isinstance(await channel.recall("sent"), Refused)
            await channel.deliver(Delivery("sent", "HOLD"))
            agent.model.wait_for("HOLD")
            assert (await channel.deliver(Delivery("too soon", "SAY: no"))).later
            assert (await channel.recall("sent")).turn
            assert isinstance(await channel.recall("too soon"), Refused)

    trio.run(deliver_and_recall)
    session.submit("/side")
    session.wait_for("Ask a follow-up")
    session.submit("SAY: aside")
    session.wait_for("• aside")
    assert (hub.agent("a").state, hub.agent("a").session_id, hub.unread()) == ("working", first, [])
    agent.model.release()
    hub.wait_for("a", state="done")
    assert "SAY: no" not in agent.model.prompts()

    machine.run("pty", "kill", "a")
    session = agent.start("a", arguments=["resume", first])
    hub.wait_for("a", state="idle", channel="app-server", session_id=first)
    session.submit("/new")
    wait_until(lambda: hub.agent("a").session_id != first)
    session.wait_until_gone("tick")
    session.wait_for(agent.ready)
    session.submit(f"/resume {first}")
    wait_until(lambda: hub.agent("a").session_id == first, session.screen)
    session.wait_for(hub.mail_arrives("a")[:12])


def test_under_the_shared_daemon(machine, reach):
    agent = real_agent(machine, "codex")
    agent.connect()
    hub = reach(agent)
    let_it_start_its_daemon(machine)
    first, second = Tmux(machine), Tmux(machine)
    for terminal, name in ((first, "project"), (second, "project-2")):
        terminal.run("codex")
        hub.wait_for(name, state="idle", channel="app-server")
        terminal.wait_for(agent.ready)

    second.type("my draft")
    second.wait_for("› my draft")
    second.wait_for(hub.mail_arrives("project-2")[:12])
    second.wait_for("› my draft")
    assert "[petbridge]" not in first.screen()

    submit_at_rest(first, agent.calling("st_msg_send", {"to": "b", "body": "hello"}))
    hub.wait_for("project", state="done")
    [message] = (machine.mail / "b/inbox").iterdir()
    assert "from: project\n" in message.read_text()

    submit_at_rest(first, "FAIL")
    hub.wait_for("project", state="error")

    (machine.project / "there").mkdir()
    call = {"cmd": "until [ -e go ]; do sleep 0.1; done", "workdir": str(machine.project / "there")}
    call |= {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    submit_at_rest(first, f"TOOL: exec_command {json.dumps(call | {'yield_time_ms': 30000})}")
    first.wait_for(agent.dialog)
    assert hub.request()[1].cwd == call["workdir"]
    time.sleep(REACTION_SECONDS)
    first.press("y")
    hub.wait_for("project", state="working")
    (machine.project / "there/go").touch()
    hub.wait_for("project", state="done")

    # A side chat's end is not the conversation's, and it is no agent of its own.
    submit_at_rest(first, "HOLD")
    first.wait_for("tick")
    submit_in_tmux(first, "/side")
    first.wait_for("Ask a follow-up")
    submit_in_tmux(first, "SAY: aside")
    first.wait_for("• aside")
    assert hub.states() == {"project": "working", "project-2": "done"}
    agent.model.release()
    hub.wait_for("project", state="done")

    second.tmux("kill-server")
    wait_until(lambda: list(hub.states()) == ["project"], hub.states)

    # Of two terminals in one folder, nothing says which has left its conversation.
    third = Tmux(machine)
    third.run("codex")
    [left] = wait_until(lambda: set(hub.states()) - {"project"})
    third.wait_for(agent.ready)
    submit_at_rest(third, "/new")
    [new] = wait_until(lambda: set(hub.states()) - {"project", left})
    unseen = machine.run("msg", "send", left, "-m", "hello").stdout.strip()
    wait_until(lambda: "may have left" in hub.agent(left).mail.held, lambda: hub.agent(left))
    third.wait_for(hub.mail_arrives(new)[:12])
    assert unseen not in str(hub.notices())


def test_with_no_daemon_mail_goes_by_its_queue(machine, reach):
    agent = real_agent(machine, "codex")
    agent.connect()
    hub, terminal = reach(agent), Tmux(machine)
    terminal.run("codex --no-daemon hello")
    hub.wait_for("project", state="done", channel="queue")
    terminal.type("my draft")
    hub.mail_arrives("project")
    terminal.wait_for("› my draft")

"""Other hosts through the system's `ssh` and a real `sshd`."""

import contextlib
import socket
import subprocess

import pytest

from tests.support.agents import real_agent
from tests.support.inner_hub import files_with
from tests.support.machine import PETBRIDGE, Machine
from tests.support.programs import free_port, need
from tests.support.requests import Person
from tests.support.sshd import Sshd
from tests.support.terminal import Terminal
from tests.support.waiting import PATIENCE, wait_until


@pytest.fixture
def box(machine):
    machine.env["PET_BRIDGE_PORT"] = "0"
    with contextlib.closing(Machine()) as box:
        yield box


def test_add_names_why_it_cannot_link_and_weakens_nothing(machine, box):
    sshd, config = Sshd(box), machine.home / ".config/petbridge/bridge.toml"

    def why_not(destination, *more):
        result = machine.run("host", "add", "box", destination, *more, check=False)
        assert result.returncode == 1
        return result.stderr

    assert "accepts none of your keys" in why_not(sshd.client("keyless", key="stranger"))
    assert "host key of box is unknown" in why_not(sshd.client("new", host_key=None))
    assert (sshd.folder / "new.known").read_text() == ""
    assert "host key of box has changed" in why_not(sshd.client("moved", host_key="stranger"))
    assert "there is no `pb` on box" in why_not(sshd.destination, "--command", "pb")
    assert not config.exists()

    port = free_port()
    forwarding = sshd.client("open", more=f"LocalForward {port} 127.0.0.1:{sshd.port}")
    machine.run("host", "add", "box", forwarding)
    assert [host["state"] for host in machine.json("host", "ls")] == ["connected"]
    assert "Linked to this one" in box.run("host", "ls").stderr
    socket.create_server(("127.0.0.1", port)).close()
    twice = machine.run("host", "add", "again", sshd.destination, check=False)
    assert "linked already, as box" in twice.stderr
    machine.run("host", "remove", "box")
    assert machine.json("host", "ls") == []
    wait_until(lambda: "Linked to this one" not in box.run("host", "ls").stderr)


def test_a_real_agent_works_on_another_host_as_if_it_were_here(machine, box):
    agent = real_agent(box, "codex")
    machine.env["LAPTOP_SECRET"] = "zebra-secret"
    machine.run("host", "add", "box", Sshd(box).destination)

    def run(*arguments):
        process = machine.spawn(PETBRIDGE, *arguments, stdout=-1, stderr=-1, text=True)
        output, errors = process.communicate(timeout=3 * PATIENCE)
        assert process.returncode == 0, output + errors
        return output

    flags = ("--on", "box", "-d", "--name", "api", "--cwd", box.project)
    assert "jump api@box" in run("start", agent.program, *flags)
    assert run("prompt", "api@box", "SAY: zebra-reply", "--wait") == "zebra-reply\n"
    assert run("read", "api") == "zebra-reply\n"
    # `log` leaves out a host that is slow to reply.
    wait_until(lambda: "api@box" in run("log"), "its turn in the log")
    wait_until(lambda: "zebra-reply" in str(machine.json("ls")), "its title")

    run("prompt", "api@box", agent.asking("touch made"))
    request = Person(machine).sees("permission", "touch made", name="api@box")
    run("answer", request["id"], "allow")
    wait_until((box.project / "made").exists)
    run("wait", "api@box")

    run("msg", "send", "api@box", "--from", "ana", "-m", "hello")
    wait_until(lambda: any("from ana on " in prompt for prompt in agent.model.prompts()))
    with contextlib.closing(Terminal(machine, PETBRIDGE, "pty", "attach", "api@box")) as terminal:
        terminal.until(lambda: b"petbridge]" in terminal.received, "the far screen")
        terminal.type(b"\x1c")
        terminal.until(lambda: terminal.process.poll() == 0, "a detach")
    run("stop", "api@box")
    run("resume", "api@box", "-d")
    assert run("prompt", "api", "SAY: back", "--wait") == "back\n"
    assert not files_with(machine.state, "zebra-reply")
    assert not files_with(box.root, "zebra-secret")


@pytest.mark.parametrize("shell", ["sh", "fish", "tcsh"])
def test_arguments_arrive_verbatim_whatever_the_far_shell(machine, box, shell):
    sshd, heard = Sshd(box, need(shell)), box.root / "heard"
    machine.run("host", "add", "box", sshd.destination)
    box.run("pty", "run", "-d", "--name=t", "--", "sh", "-c", f"exec cat > {heard}")
    text = "back\\\\slash 'it' !bang $HOME \"é\"\nsecond line"
    machine.run("pty", "send", "t@box", text)
    machine.run("pty", "send", "t@box", "--seq", "key:return")
    wait_until(lambda: heard.read_text().strip() == text, heard.read_text)


def test_a_links_jump_never_becomes_the_master_of_the_users_own_connections(machine, box):
    sshd = Sshd(box)
    sharing = f"ControlMaster auto\nControlPath {sshd.folder}/%n.sock\nHost box\nProxyJump jump"
    machine.run("host", "add", "box", sshd.client("jumping", more=sharing))
    assert list(sshd.folder.glob("*.sock")) == []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    own = machine.spawn("ssh", "-F", sshd.folder / "jumping.config", "jump", "cat", **pipes)
    for step in (lambda: None, lambda: machine.run("host", "remove", "box")):
        step()
        own.stdin.write(b"still here\n")
        assert own.stdout.readline() == b"still here\n"

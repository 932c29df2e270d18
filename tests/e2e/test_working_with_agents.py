"""`start`, `prompt`, `wait`, `read`, `log`, `interrupt`, `stop`, `resume`, `diff` and `merge` on
real agents, from a home in which petbridge has never run."""

import contextlib
import subprocess

import psutil
import pytest

from ding.family import runs
from tests.support.agents import Session, real_agent
from tests.support.delegation import repository
from tests.support.inner_hub import files_with
from tests.support.machine import PETBRIDGE
from tests.support.waiting import PATIENCE, wait_until

VENDORS = ("claude-code", "codex", "opencode")
FLAGS = {
    "claude-code": ("--model", "claude-haiku-4-5"),
    "codex": ("--no-alt-screen",),
    "opencode": ("--model", "mock/b"),
}
MARKER = "zebra-marker"
LINE = 'naïve 日本語 🐈 $(echo no) `tick` \\n "quoted"\n'
LONG = f"!first line\n\n{LINE * 2000}SAY: {MARKER} long"


def kill(doomed):
    """All at once, as a power cut would."""
    for end in (psutil.Process.suspend, psutil.Process.kill):
        for process in doomed:
            with contextlib.suppress(psutil.Error):
                end(process)
    wait_until(lambda: not any(map(runs, doomed)))


def hub_of(machine):
    return psutil.Process(int((machine.state / "hub.lock").read_text()))


class Operator:
    def __init__(self, machine):
        self.machine, self.session = machine, Session(machine, "api")

    def run(self, *arguments, status=0, input=""):
        process = self.spawn(*arguments, stdin=subprocess.PIPE)
        return self.finish(process, status, input)

    def spawn(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return self.machine.spawn(PETBRIDGE, *arguments, **pipes, **options)

    def finish(self, process, status=0, input=None):
        try:
            output, errors = process.communicate(input, timeout=2 * PATIENCE)
        except subprocess.TimeoutExpired:
            pytest.fail(f"{process.args} hangs.\n{self.scene()}")
        assert process.returncode == status, f"{output}{errors}\n{self.scene()}"
        return output

    def scene(self):
        looks = (("pty", "peek", "api"), ("explain", "api"), ("prompt", "api", "--list"))
        shown = (self.machine.run(*look, check=False).stdout for look in looks)
        return "\n".join([*shown, (self.machine.state / "hub.log").read_text()])

    def queued(self):
        return [prompt["text"] for prompt in self.machine.json("prompt", "api", "--list")]

    def queue_and_wait(self, text):
        waiter = self.spawn("prompt", "api", text, "--wait")
        wait_until(lambda: text in self.queued(), self.scene)
        return waiter

    def row(self):
        return next(row for row in self.machine.json("ls") if row["name"] == "api")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("vendor", VENDORS)
def test_a_days_work(machine, vendor):
    agent, me = real_agent(machine, vendor), Operator(machine)
    model, program = agent.model, agent.program
    machine.env["PET_BRIDGE_PORT"] = "0"
    repository(machine.project)

    # The launch prompt, and then a reply that is the second prompt's own.
    first = f"add the route\nSAY: {MARKER} added"
    options = ("-d", "--name=api", "--worktree", "--prompt", first)
    started = me.spawn("start", program, *options, "--", *FLAGS[vendor])
    told = started.communicate(timeout=2 * PATIENCE)[1]
    assert started.returncode == 0, told
    assert me.run("prompt", "api", "SAY: tests pass", "--wait") == "tests pass\n"
    assert me.run("read", "api") == "tests pass\n"
    two = me.run("read", "api", "--turns", "2")
    assert "> add the route" in two
    assert two.index(f"\n{MARKER} added") < two.index("\ntests pass")
    assert not is_connected(machine)

    assert me.run("prompt", "api", "-", "--wait", input=LONG) == f"{MARKER} long\n"
    assert LONG in model.prompts()[-1]
    wait_until(lambda: not files_with(machine.state, MARKER))

    # Three prompts queue behind a turn, across a kill of the hub.
    me.run("prompt", "api", "HOLD")
    model.wait_for("HOLD")
    waiters = [me.queue_and_wait(f"SAY: reply {number}") for number in range(3)]
    if vendor == "codex":  # These are the same for every vendor.
        me.run("wait", "api", "--timeout", "1s", status=124)
        me.run("prompt", "api", "--withdraw", me.run("prompt", "api", "SAY: never").strip())
    kill([hub_of(machine)])
    machine.start_hub()
    model.release()
    assert [me.finish(waiter) for waiter in waiters] == [f"reply {n}\n" for n in range(3)]
    me.run("wait", "api")
    assert model.prompts()[-1].strip().endswith("SAY: reply 2")

    # A turn that the person types is not taken for a prompt's, and a dialog is left to them.
    me.session.submit(agent.asking("touch made"))
    me.session.wait_for(agent.dialog)
    wait_until(lambda: me.row()["state"] == "waiting", me.scene)
    me.run("wait", "api", status=3)
    assert me.run("prompt", "api", "SAY: please, yes", "--wait", status=3) == ""
    assert agent.dialog in me.session.screen()
    if vendor == "codex":  # These are the same for every vendor.
        assert me.run("summary") == "1 waiting: api\n"
        assert machine.json("jump")["session"] == "api"
        wait_until(lambda: "needs-attention" in me.run("unread"), me.scene)
        me.run("uninstall", status=1)
    me.session.send("key:return")
    wait_until(lambda: me.row()["state"] != "waiting", me.scene)
    assert me.run("prompt", "api", "SAY: after typing", "--wait") == "after typing\n"

    model.hold()
    cut_off = me.spawn("prompt", "api", "hold on\nHOLD", "--wait")
    model.wait_for("hold on")
    wait_until(lambda: me.row()["state"] == "working", me.scene)
    behind = me.queue_and_wait("SAY: behind")
    me.run("interrupt", "api")
    me.finish(cut_off, status=1)
    assert me.finish(behind) == "behind\n"
    assert machine.json("read", "api", "--turns=2")["turns"][0]["outcome"] == "interrupted"
    assert me.run("prompt", "api", "FAIL", "--wait", status=1) == ""

    before = me.row()
    kill([hub_of(machine), *(p for p in machine.processes() if p.pid != model.pid)])
    assert "Resumed api" in me.run("resume", "--all", "-d")
    assert me.run("prompt", "api", "SAY: back again", "--wait") == "back again\n"
    after = me.row()
    assert [after[key] for key in ("sessionId", "workspace")] == [
        before[key] for key in ("sessionId", "workspace")
    ]
    [session] = machine.json("pty", "ls")
    assert (session["agent"], tuple(session["command"][3:5])) == ("api", FLAGS[vendor])
    assert sum("add the route" in prompt for prompt in model.prompts()) == 1

    me.run("discard", "api", "--force", status=1)
    me.run("stop", "api")
    me.run("wait", "api", status=1)
    assert machine.json("resume", "--all") == []
    replies = [turn["reply"] for turn in machine.json("log", "--since", "2h")]
    assert replies[:2] == [f"{MARKER} added", "tests pass"]
    assert replies[-1] == "back again"
    wait_until(lambda: not files_with(machine.state, MARKER))
    assert "b/made" in me.run("diff", "api")
    me.run("merge", "api")
    assert (machine.project / "made").exists()
    me.run("resume", "api", "-d")
    assert me.run("prompt", "api", "SAY: in a new one", "--wait") == "in a new one\n"
    me.run("stop", "api")
    assert "Stopped the hub." in me.run("uninstall", "--purge")
    assert not machine.state.exists()


def is_connected(machine):
    """Whether any of the agent's own settings names our hook."""
    settings = (".claude/settings.json", ".codex/config.toml", ".codex/hooks.json")
    files = [*(machine.home / name for name in settings), *machine.home.glob(".config/**/*.*js*")]
    return any(file.is_file() and "petbridge" in file.read_text() for file in files)

"""Review, undo, holds, landing, usage and search, for an agent on a linked host."""

import os
import signal
from contextlib import closing

import pytest

from ding.session import control
from tests.support.hosts import Network, host_table, standing, wait_for_link
from tests.support.inner_hub import files_with
from tests.support.machine import Machine
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(200)]


def test_a_far_agents_work_goes_from_a_prompt_to_main(machine):
    with closing(Machine()) as box:
        far = Shop(box, SmallClaude(box))
        far.run("project", "--check", "echo checked")
        folder = far.start("api")
        Network(machine).reach("box", box)
        wait_for_link(machine.start_hub(host_table("box")), "box")
        run = machine.run

        (spec := machine.root / "spec.bin").write_bytes(bytes(range(256)) * 32_000)
        run("prompt", "api@box", "RUN: echo needle > new", f"--file={spec}", "--check", "--wait")
        [kept] = box.state.glob("attachments/*/*")
        assert kept.read_bytes() == spec.read_bytes()
        assert "+needle" in run("diff", "api@box", "--turn=last").stdout
        run("undo", "api@box")
        assert not (folder / "new").exists()
        run("undo", "api@box", "--redo")
        run("review", "api@box", "--on", "new:1", "Say more")
        run("wait", "api@box")
        assert all(words in far.claude.prompts()[-1] for words in ("needle", "Say more"))

        run("prompt", "api@box", "tonight", "--at=8h")
        wait_until(lambda: "it waits until" in machine.json("ls")[0]["held"])
        wait_until(lambda: "1 held" in run("log").stdout)
        wait_until(lambda: "1 file +1 -0" in run("ls").stdout)
        landed = run("land", "api@box")
        assert ("checked" in landed.stderr, far.git("show", "main:new")) == (True, "needle")

        hit = machine.json("search", "echo needle")[0]
        assert (hit["name"], hit["command"]) == ("api@box", "petbridge read api@box --turns 2")
        [row] = machine.json("usage", "--by=agent")
        assert (row["agent"], row["input"]) == ("api@box", 2000)
        assert machine.json("fork", "api@box")["name"] == "api-fork@box"


def test_a_queued_prompt_follows_its_agents_id_through_a_kill_and_a_new_name(machine):
    with closing(Machine()) as box:
        far, network = Shop(box, SmallClaude(box)), Network(machine)
        far.start("api")
        far.turn("api", "true")
        network.reach("box", box)
        wait_for_link(near := machine.start_hub(host_table("box")), "box")
        network.cut("box")
        wait_until(lambda: near.agents()[0]["state"] == "unreachable")
        (spec := machine.root / "spec.txt").write_text("the spec")
        id = machine.run("prompt", "api@box", "for the first", f"--file={spec}").stdout.strip()

        far.run("stop", "api")
        far.start("api")
        near.kill()
        network.mend("box")
        near = machine.start_hub(host_table("box"))
        wait_until(lambda: any("cannot go" in each["message"] for each in near.unread()))
        far.run("resume", "api-old", "-d")
        wait_until(lambda: not files_with(machine.state, "the spec"))
        assert far.outcome("api-old", id)["outcome"] == "done"
        [kept] = box.state.glob("attachments/*/1-spec.txt")
        assert far.claude.prompts() == ["RUN: true", f"Attached: {kept}\nfor the first"]
        assert kept.read_text() == "the spec"


def test_prompts_for_a_far_agent_that_has_crashed_go_in_order_once_it_is_resumed(machine):
    with closing(Machine()) as box:
        far, network = Shop(box, SmallClaude(box)), Network(machine)
        far.start("api")
        far.prompt("api", "hold")
        wait_until(far.claude.prompts)
        network.reach("box", box)
        wait_for_link(near := machine.start_hub(host_table("box")), "box")
        network.cut("box")
        wait_for_link(near, "box", "unreachable")
        for text in ("one", "two"):
            machine.run("prompt", "api@box", text)

        os.kill(control.find_session(box.state, "api").pid, signal.SIGKILL)
        far.shows("api", state="error")
        network.mend("box")
        wait_until(lambda: sum("cannot go" in each["message"] for each in near.unread()) == 2)
        far.run("resume", "api", "-d")
        wait_until(lambda: standing(near, "box")["prompts"] == 0)
        far.run("prompt", "api", "--release")
        wait_until(lambda: far.claude.prompts()[-2:] == ["one", "two"], far.claude.prompts)


def test_a_prompt_that_was_withdrawn_on_the_far_host_says_so_when_it_is_sent_again(machine):
    with closing(Machine()) as box:
        far = Shop(box, SmallClaude(box))
        far.start("api", worktree=False)
        far.prompt("api", "hold")
        Network(machine).reach("box", box)
        wait_for_link(near := machine.start_hub(host_table("box")), "box")
        wait_until(near.agents)

        def send():
            body = {"id": "one-draft", "text": "next"}
            return near.post("/agents/api@box/prompts", body)["prompt"]["stage"]

        assert send() == "waiting"
        wait_until(lambda: "one-draft" in far.run("prompt", "api", "--list").stdout)
        far.run("prompt", "api", "--withdraw", "one-draft")
        assert [send(), send()] == ["withdrawn"] * 2

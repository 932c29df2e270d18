"""The checkpoints of turns, with a whole hub in this process."""

import shutil
from types import SimpleNamespace

import pytest
import trio

from petbridge.agents import checkpointing, undo
from petbridge.work.checkpoints import Store
from tests.support.delegation import repository
from tests.support.hooks import fire, payload
from tests.support.small_claude import SmallClaude
from tests.support.waiting import wait_until
from tests.support.worktrees import write

pytestmark = pytest.mark.slow


@pytest.fixture
def top(machine):
    write(machine.project, {"a": "a\n"})
    repository(machine.project)
    return machine.project


def take_turn(machine, hub, folder):
    """An agent outside any session, known only by its hooks, adds a file. Gives its name."""

    def turn_with(field):
        turns = hub.do(hub.context.turns.since, 0)
        return next((t for t in turns if getattr(t, field) or t.no_checkpoint), None)

    about = {"cwd": str(folder), "prompt_id": "1"}
    fire(machine, "claude-code", payload("UserPromptSubmit", prompt="go", **about))
    wait_until(lambda: turn_with("before"))
    write(folder, {"new": "n\n"})
    fire(machine, "claude-code", payload("Stop", **about))
    return wait_until(lambda: turn_with("afterwards")).name


def test_an_agent_outside_a_session_has_checkpoints(machine, start_inner_hub, top):
    name = take_turn(machine, start_inner_hub(), top)
    assert machine.json("diff", name, "--turn=1")["files"] == [{"path": "new", "change": "added"}]


def test_an_undo_that_is_done_succeeds_though_the_disk_is_full(
    machine, start_inner_hub, top, monkeypatch
):
    def carry_out_and_fill_the_disk(plan, carry_out=undo.carry_out):
        carry_out(plan)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))

    name = take_turn(machine, start_inner_hub(), top)
    monkeypatch.setattr(undo, "carry_out", carry_out_and_fill_the_disk)
    assert machine.json("undo", name)["turns"] == [1]
    assert not (top / "new").exists()


def test_a_pruned_turn_is_neither_shown_nor_undone(machine, start_inner_hub, top, monkeypatch):
    monkeypatch.setattr(checkpointing, "KEEP_SECONDS", 0)
    pruning = trio.Event()

    async def prune_when_asked(self):
        await pruning.wait()
        await self.prune()

    monkeypatch.setattr(checkpointing.Checkpointing, "_keep_pruning", prune_when_asked)
    name = take_turn(machine, hub := start_inner_hub(), top)
    hub.do(pruning.set)
    wait_until(lambda: not hub.do(hub.context.turns.with_checkpoints))
    for command in (["diff", "--turn=1"], ["undo"]):
        assert "have been pruned" in machine.run(*command, name, check=False).stderr
    assert (top / "new").exists()


def test_a_home_folder_as_the_repository_is_never_read(machine, start_inner_hub):
    write(machine.home, {"a": "a\n"})
    repository(machine.home)
    name = take_turn(machine, start_inner_hub(), machine.home)
    assert "your whole home folder" in machine.run("diff", name, check=False).stderr
    assert not list(machine.state.glob("checkpoints/*"))


def test_a_stalled_checkpoint_does_not_hold_up_a_prompt(machine, start_inner_hub, top, monkeypatch):
    stalled = []

    async def stall(*_):
        stalled.append(True)
        await trio.sleep_forever()

    monkeypatch.setattr(Store, "take", stall)
    claude, hub = SmallClaude(machine).with_mod(), start_inner_hub()
    machine.run("start", "claude", "-d", "--name=api")
    wait_until(lambda: stalled)
    hub.prompt("api", "hello")
    wait_until(lambda: claude.prompts() == ["hello"])

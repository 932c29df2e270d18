"""Real agents: undoing a turn, hand-offs, forks, and a night alone."""

import json
import re
import stat
import time
from pathlib import Path

import psutil
import pytest
from PIL import Image

from tests.e2e.setups import CODEX_SUBAGENT
from tests.support.agents import Session, real_agent
from tests.support.delegation import repository
from tests.support.hooks import history
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude
from tests.support.three_agents import UNASKED, listed, start
from tests.support.waiting import PATIENCE, wait_until
from tests.support.worktrees import files_in, write

pytestmark = pytest.mark.timeout(400)


def an_interrupt_ends_the_running_command_or_says_that_it_may_not(machine, vendor):
    file = machine.project / "pid"
    machine.run("prompt", "api", "RUN: sh -c 'echo $$ > pid; exec tail -f pid'")
    command = psutil.Process(int(wait_until(lambda: file.exists() and file.read_text())))
    wait_until(lambda: vendor == "opencode" or listed(machine, "api")["tool"])
    may_go_on = "may still be running" in machine.run("interrupt", "api").stderr
    assert not (may_go_on and vendor == "claude-code")
    if not may_go_on:
        wait_until(lambda: not command.is_running() or command.status() == psutil.STATUS_ZOMBIE)


def an_attached_image_reaches_the_model_as_an_image(machine, model):
    Image.new("RGB", (64, 64), "red").save(photo := machine.root / "my photo.png")
    machine.run("prompt", "api", text := "Is it in /srv?\n\n  Say so.", f"--file={photo}", "--wait")
    assert text in machine.json("read", "api", "--turns=1")["turns"][0]["prompt"]
    assert sum(request.images for request in model.requests()) == 1


@pytest.mark.parametrize("vendor", UNASKED)
def test_an_interrupt_an_edit_by_shell_that_is_undone_and_redone_and_an_image(machine, vendor):
    agent, top = real_agent(machine, vendor), machine.project
    if vendor == "opencode":
        agent.stop_asking()
    write(
        top,
        {
            ".gitattributes": "* text=auto\n",
            "crlf": "a\r\nb\r\n",
            "old": "moves",
            "link": Path("old"),
        },
    )
    repository(top)
    write(top, {"key": "private"})
    (top / "key").chmod(0o600)
    start(machine, agent, "api")
    an_interrupt_ends_the_running_command_or_says_that_it_may_not(machine, vendor)
    assert machine.run("prompt", "api", "RUN: touch earlier", "--wait").stdout == "done\n"

    before = files_in(top)
    command = "echo c >> crlf; mv old new; rm key link; ln -s new link; chmod +x earlier"
    machine.run("prompt", "api", f"RUN: {command}", "--wait")
    after, own = files_in(top), {"mine": (b"later", False)}
    write(top, {"mine": "later"})

    changed = {file["path"] for file in machine.json("diff", "api", "--turn=3")["files"]}
    assert changed == {"crlf", "old", "new", "key", "link", "earlier"}
    machine.run("undo", "api")
    assert files_in(top) == before | own
    assert stat.S_IMODE((top / "key").stat().st_mode) == 0o600
    machine.run("undo", "api", "--redo")
    assert files_in(top) == after | own

    if vendor == "opencode":
        machine.run("prompt", "api", "SAY: next")
        assert "The user undid your changes" in agent.model.wait_for("SAY: next")
    else:
        Session(machine, "api").enter("SAY: next", agent.model)
        assert sum("The user undid your changes" in each for each in agent.model.context()) == 1
        an_attached_image_reaches_the_model_as_an_image(machine, agent.model)


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_limit_hands_an_agent_and_its_queue_to_a_codex_that_can_start(machine, is_trusted):
    claude, codex = SmallClaude(machine), real_agent(machine, "codex")
    shop = Shop(machine, claude, '[limits]\nthen = "codex"')
    folder = machine.project if is_trusted else machine.root / "elsewhere"
    folder.mkdir(exist_ok=True)
    shop.start("api", worktree=False, cwd=str(folder))
    id = shop.agent("api")["id"]
    shop.prompt("api", "hold")
    behind = shop.prompt("api", "SAY: behind")
    shop.shows("api", state="working")
    (machine.home / "limit").write_text(str(int(time.time()) + 7200))
    claude.release()
    if is_trusted:
        outcome = shop.outcome("api", behind)
        assert outcome["reply"] == "behind", (outcome, shop.told())
        briefing, _ = (t for t in codex.model.prompts() if t.startswith(("You take", "SAY")))
        assert "> User: hold" in briefing
    else:
        wait_until(lambda: any("whether to trust" in each for each in shop.told()), shop.told)
        assert [each["id"] for each in shop.json("prompt", "api", "--list")] == [behind]
    shop.shows("api", id=id, source="codex" if is_trusted else "claude-code")
    assert claude.prompts() == ["hold"]


def test_a_night_with_a_chain_two_limits_a_hand_off_a_failure_and_a_kill(machine):
    claude, codex = (real_agent(machine, vendor) for vendor in ("claude-code", "codex"))
    machine.env["CLAUDE_CODE_OAUTH_TOKEN"] = machine.env.pop("ANTHROPIC_API_KEY")
    repository(machine.project, "a")
    hub = machine.start_hub()
    for name, agent in {"api": claude, "web": codex, "docs": codex}.items():
        start(machine, agent, name, "--worktree")
        machine.run("prompt", name, f"SAY: {name} 1", "--wait")
    machine.run("prompt", "web", "RUN: echo 1 >made", "--wait")

    def held(name):
        return "".join(each["held"] for each in hub.agents() if each["name"] == name)

    def hits_its_limit(name):
        for number in (2, 3, 4):
            hub.post(f"/agents/{name}/prompts", {"text": f"SAY: {name} {number}"})
        wait_until(lambda: "5-hour limit, which resets at" in held(name))

    def errors():
        made = history(hub, "notification")
        return [each["message"].split(",")[0] for each in made if each["status"] == "error"]

    def glance():
        counts = ("done", "failed", "held", "toReview", "added")
        rows = hub.get("/glance")["agents"]
        return {r["name"]: tuple(r[key] for key in counts) for r in rows}

    claude.model.limit(time.time() + 7200)
    hits_its_limit("api")
    # This one resets during the test, so as little as possible happens while it lasts.
    codex.model.limit(time.time() + 25)
    hits_its_limit("web")
    for text in ("SAY: docs 2", "FAIL", "SAY: docs 4"):
        hub.post("/agents/docs/prompts", {"text": text, "after": "web"})
    wait_until(lambda: errors() == ["api hit the 5-hour limit", "web hit the 5-hour limit"], errors)
    hub.kill()
    hub = machine.start_hub()
    wait_until(lambda: "earlier turn of docs" in held("docs"), timeout=2 * PATIENCE)

    windows = machine.run("usage").stdout
    assert re.search(r"claude-code \(api\) +5-hour +100% +\S", windows), windows
    assert re.search(r"codex \(\w+, \w+\) +5-hour +1[23]% +\S", windows), windows

    id = listed(machine, "api")["id"]
    assert "kept as api-claude" in machine.run("handoff", "api", "codex").stderr
    machine.run("wait", "api")
    assert (listed(machine, "api")["id"], listed(machine, "api")["source"]) == (id, "codex")
    assert (
        "read-only" in next(s for s in machine.json("pty", "ls") if s["name"] == "api")["command"]
    )
    assert "User: SAY: api 2" in codex.model.wait_for("You take over")
    said = [text[5:] for text in codex.model.prompts() if text.startswith("SAY")]
    assert said == ["web 1", "docs 1", "web 3", "web 4", "docs 2", "api 3", "api 4"]
    assert ({*claude.model.refused()}, {*codex.model.refused()}) == ({"SAY: api 2"}, {"SAY: web 2"})
    assert machine.run("read", "api-claude").stdout == "api 1\n"
    morning = machine.run("log").stdout
    assert "1 held: an earlier turn of docs" in morning
    assert re.search(r"api-claude +turn 1 +done.* 12k tokens", morning), morning
    assert re.search(r"web +turn 1 +done.* 110 tokens", morning), morning
    assert glance() == {"api": (4, 1, 0, 0, 0), "web": (5, 1, 0, 1, 1), "docs": (2, 1, 1, 0, 0)}


@pytest.mark.parametrize(
    ("vendor", "each"),
    [("claude-code", (12000, 20)), ("codex", (100, 10)), ("opencode", (100, 10))],
)
def test_a_fork_knows_the_conversation_and_usage_counts_each_response_once(machine, vendor, each):
    agent = real_agent(machine, vendor)
    if vendor == "opencode":
        agent.stop_asking()
    repository(machine.project, "a")
    start(machine, agent, "api")
    asked = ["RUN: echo Needle > made"]
    if vendor == "claude-code":
        task = {"description": "look", "prompt": "SAY: seen", "run_in_background": False}
        asked.append(f"TOOL: Agent {json.dumps(task)}")
    if vendor == "codex":
        asked.append(CODEX_SUBAGENT)
    for text in asked:
        machine.run("prompt", "api", text, "--wait")
    if vendor == "codex":  # Its subagent may outlast the turn.
        wait_until(lambda: "SAY: sub" in agent.model.prompts(), agent.model.prompts)
        machine.run("wait", "api")

    folder = Path(machine.json("fork", "api", "--name=copy")["cwd"])
    assert machine.run("prompt", "copy", "SAY: forked", "--wait").stdout == "forked\n"
    assert (folder / "made").exists()
    if vendor != "opencode":  # Its copy is only told of the conversation.
        prompts = {
            name: [turn["prompt"] for turn in machine.json("read", name, "--turns=9")["turns"]]
            for name in ("api", "copy")
        }
        assert prompts == {"api": asked, "copy": [*asked, "SAY: forked"]}

    answered = len(agent.model.requests())
    assert machine.run("prompt", "api", "FAIL", "--wait", check=False).returncode

    def totals():
        rows = machine.json("usage", "--by=agent")
        return [sum(row[kind] for row in rows) for kind in ("input", "output")]

    wait_until(lambda: totals() == [answered * count for count in each], totals)
    assert any(hit["turn"] == 1 for hit in machine.json("search", "echo needle"))

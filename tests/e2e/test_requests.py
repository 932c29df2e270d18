"""Every kind of request on the real agents, answered with nobody having watched."""

import json
import random
import re
import time
from pathlib import Path

import pytest

from ding.session import control, wire
from petbridge.connectors.connector import Freedom
from petbridge.connectors.vendors.codex.modes import freedom
from petbridge.hooks.holding import BANNER
from tests.e2e.test_main_job import Desk
from tests.support.agents import RUNNING, real_agent, submit_in_tmux
from tests.support.hooks import approvals, wait_for_state
from tests.support.mock_script import QUESTION
from tests.support.requests import Person
from tests.support.tmux import Tmux
from tests.support.waiting import PATIENCE, wait_until

# One start of an agent proves many things.
pytestmark = pytest.mark.timeout(600)

NAME = "foo"
RACES = 4
# What Claude Code allows a mod's handler, and a little more.
HANDLER_SECONDS = 12
TOPPINGS = {
    "question": "Which toppings?",
    "header": "Toppings",
    "options": [{"label": label, "description": label} for label in ("Ham", "Egg", "Leek")],
}
PLAN = "\n".join(f"{number}. Step {number} of the plan" for number in range(1, 81))


def tool(name, **arguments):
    return f"TOOL: {name} {json.dumps(arguments)}"


class Scene:
    def __init__(self, machine, vendor):
        self.machine, self.agent = machine, real_agent(machine, vendor)
        self.model, self.person = self.agent.model, Person(machine)
        self.desk = Desk(machine, self.agent, NAME)
        self.hub = self.session = None

    def start(self, *flags, **options):
        self.session = self.agent.start(NAME, *flags, **options)

    def start_hub(self):
        if self.hub:
            self.hub.kill()
        self.hub = self.machine.start_hub()

    def wait_for_channel(self, name):
        def channels():
            return [agent["channel"] for agent in self.hub.agents()]

        wait_until(lambda: channels() == [name], channels, timeout=3 * PATIENCE)

    def prompt(self, text):
        self.machine.run("prompt", NAME, text)

    def answer(self, request, *words):
        self.machine.run("answer", request["id"], *words)

    def is_done(self):
        wait_for_state(self.hub, NAME, "done")
        self.person.sees_none()

    def turn_under_way(self):
        """It has a number this early only if the hub has learnt the vendor's id for it."""

        def numbered():
            turns = self.hub.get(f"/agents/{NAME}/turns")["turns"]
            return [each for each in turns if each["number"] and each["outcome"] == "unfinished"]

        self.session.wait_for("tick")
        [turn] = wait_until(numbered, lambda: self.hub.get(f"/agents/{NAME}/turns"))
        return turn

    def ran(self, file):
        """How often the command of `ask` has run."""
        path = self.machine.project / file
        return len(path.read_text()) if path.exists() else 0

    def ask(self, file):
        self.prompt(self.agent.asking(f"echo >> {file}"))
        self.session.wait_for(self.agent.dialog, 2 * PATIENCE)
        return self.person.sees("permission", f">> {file}")

    def permissions_outlast_the_hub(self, seconds_away=0):
        request = self.ask("allowed")
        self.hub.kill()
        time.sleep(seconds_away)  # The time that passes is what is tested.
        self.start_hub()
        assert self.person.sees("permission", ">> allowed")["id"] == request["id"]
        assert [approval["id"] for approval in approvals(self.hub)] == [request["id"]]
        self.answer(request, "allow")
        self.is_done()
        self.answer(self.ask("denied"), "deny", "--reason", "not on a Friday")
        self.model.wait_for("not on a Friday")
        self.is_done()
        assert (self.ran("allowed"), self.ran("denied")) == (1, 0)

    def answers_race_the_keyboard(self):
        """The same command each time. Either allows it, and a stale id never reaches the next."""
        chance, stale = random.Random(15), None
        for round in range(RACES):
            request = self.ask("raced")
            assert stale is None or self.person.tries(stale, "deny") == 404
            assert self.ran("raced") == round
            with control.Connection(self.machine.state, NAME) as host:
                if chance.random() < 0.7:
                    host.ask(wire.Send((("key", "return"),)), wire.Done)
                    time.sleep(chance.choice([0, 0.005, 0.03]))
            assert self.person.tries(request, "allow") in (200, 404, 409)
            self.is_done()
            stale = request
        assert self.ran("raced") == RACES


def claude_asks_questions_and_plans(scene):
    person, model = scene.person, scene.model
    scene.prompt(tool("AskUserQuestion", questions=[QUESTION, TOPPINGS | {"multiSelect": True}]))
    request = person.sees("question")
    assert request["questions"][0]["descriptions"] == ["A warm colour", "A cool colour"]
    scene.answer(request, "a dark teal", "3,ham")
    assert "a dark teal" in model.wait_for("Leek, Ham")
    scene.is_done()

    scene.prompt(tool("EnterPlanMode"))
    model.wait_for("Entered plan mode")
    scene.is_done()
    scene.prompt(tool("ExitPlanMode", plan="This only learns where the plan's file goes."))
    file = Path(re.search(r"no file at (\S+\.md)", model.wait_for("no file at"))[1])
    file.parent.mkdir(exist_ok=True)
    file.write_text(PLAN)
    scene.is_done()
    scene.prompt(tool("ExitPlanMode"))
    request = person.sees("plan")
    assert request["detail"] == PLAN
    scene.answer(request, "deny", "--reason", "add tests first")
    model.wait_for("add tests first")
    scene.is_done()
    scene.prompt(tool("ExitPlanMode"))
    scene.answer(person.sees("plan"), "allow")
    model.wait_for("approved")
    scene.is_done()


def subagent_asks_for_two_calls_at_once(scene):
    files = [scene.machine.home / name for name in ("allowed.txt", "denied.txt")]
    for file in files:
        file.write_text(f"the text of {file.name}")
    # In its request, Claude Code puts `limit` last and expands the path.
    reads = json.dumps([{"limit": 5, "file_path": f"~/{file.name}"} for file in files])
    scene.prompt(tool("Agent", description="read", prompt=f"TOOLS: Read {reads}"))

    def answerable():
        listed = [request for request in scene.person.listed() if request["answerable"]]
        return len(listed) == 2 and sorted(listed, key=lambda each: "denied" in each["detail"])

    allowed, denied = wait_until(answerable, scene.person.listed)
    scene.answer(denied, "deny")
    scene.answer(allowed, "allow")
    scene.model.wait_for("the text of allowed.txt")
    scene.is_done()
    assert "the text of denied.txt" not in str(scene.model.tool_results())


def test_claude_code_through_its_mod(machine):
    scene = Scene(machine, "claude-code")
    account = machine.home / ".claude.json"
    account.write_text(json.dumps(json.loads(account.read_text()) | {"projects": {}}))
    scene.agent.connect()
    scene.start(wait=False)
    scene.session.wait_for("Trust this folder?", 2 * PATIENCE)
    scene.start_hub()
    scene.answer(scene.person.sees("menu", "Trust this folder?"), "yes, i trust this folder")
    scene.wait_for_channel("mod")

    scene.permissions_outlast_the_hub(HANDLER_SECONDS)
    scene.answers_race_the_keyboard()

    def subagent_asks(file, then=""):
        scene.prompt(tool("Agent", description="work", prompt=f"RUN: echo >> {file}{then}"))
        request = scene.person.sees("permission", f">> {file}")
        scene.session.wait_for(scene.agent.dialog)
        return request

    scene.answer(subagent_asks("sub", "; until [ -e go ]; do sleep 0.1; done"), "allow")
    wait_for_state(scene.hub, NAME, "working")
    scene.session.send("key:return")  # Its dialog is still up, and must not run the tool again.
    scene.session.wait_until_gone(scene.agent.dialog)
    (machine.project / "go").touch()
    scene.is_done()
    scene.answer(subagent_asks("subdenied"), "deny", "--reason", "not for a helper")
    scene.model.wait_for("not for a helper")
    scene.is_done()
    request = subagent_asks("subraced")
    with control.Connection(machine.state, NAME) as host:
        host.ask(wire.Send((("key", "return"),)), wire.Done)
    scene.person.tries(request, "allow")
    scene.is_done()
    assert [scene.ran(file) for file in ("sub", "subdenied", "subraced")] == [1, 0, 1]
    subagent_asks_for_two_calls_at_once(scene)

    claude_asks_questions_and_plans(scene)
    scene.session.wait_for("manual mode on")


def test_claude_code_is_prompted_and_interrupted_by_keys_and_answered_by_its_hook_or_by_keys(
    machine,
):
    scene = Scene(machine, "claude-code")
    scene.agent.connect()
    scene.start_hub()
    scene.start("--channel", "keys")
    scene.wait_for_channel("keys")
    scene.prompt("two lines\nHOLD")
    scene.turn_under_way()
    machine.run("interrupt", NAME)
    wait_for_state(scene.hub, NAME, "idle")
    assert scene.model.prompts() == ["two lines\nHOLD"]

    scene.prompt = scene.session.submit
    scene.prompt(tool("AskUserQuestion", questions=[QUESTION]))
    request = scene.person.sees("question")
    scene.session.wait_for("Type something")
    scene.answer(request, "2")
    scene.model.wait_for('"Blue"')
    scene.is_done()

    before = scene.ask("allowed")
    scene.start_hub()
    request = scene.person.sees("permission", scene.agent.dialog)
    assert scene.person.tries(before, "deny") == 404
    scene.answer(request, "allow")
    scene.is_done()
    assert scene.ran("allowed") == 1


def test_outside_a_session_a_request_that_opened_with_no_hub_is_listed_once(machine):
    scene = Scene(machine, "claude-code")
    scene.agent.connect()
    terminal = Tmux(machine)
    terminal.run("claude")
    terminal.wait_for(scene.agent.ready)
    submit_in_tmux(terminal, scene.agent.asking("echo >> late"))
    terminal.wait_for(scene.agent.dialog)
    scene.start_hub()
    request = scene.person.sees("permission", ">> late")
    assert request["cwd"] == str(machine.project)
    scene.answer(request, "allow")
    wait_until(lambda: scene.ran("late"))


def test_codex_through_its_app_server_and_its_menus(machine):
    scene = Scene(machine, "codex")
    person, model = scene.person, scene.model
    scene.agent.connect(trust=False)
    config = machine.home / ".codex/config.toml"
    config.write_text(config.read_text().replace(str(machine.project), "/elsewhere"))
    scene.start(wait=False)
    scene.session.wait_for("Trust this folder?", 2 * PATIENCE)
    scene.start_hub()
    scene.answer(person.sees("menu", "Trust this folder?"), "1")
    review = person.sees("menu", scene.agent.review)
    scene.start_hub()
    assert person.sees("menu", scene.agent.review)["id"] == review["id"]
    # Mail waits at the review, and trusts nothing.
    filename = scene.desk.send_and_see_it_held("dialog")
    assert scene.agent.review in scene.session.screen()
    assert "trusted_hash" not in config.read_text()
    scene.answer(review, "Trust all and continue")
    scene.desk.see_it_arrive(filename)
    assert len(scene.desk.mentions(filename)) == 1

    scene.permissions_outlast_the_hub()
    scene.answers_race_the_keyboard()

    scene.session.wait_until_gone(RUNNING)
    scene.session.submit("/plan")
    # The prompt goes to the server, so wait until the server, not just the screen, has the mode.
    rollouts = list(machine.home.glob(".codex/sessions/**/rollout-*.jsonl"))
    wait_until(lambda: Freedom.PLANS in (freedom(str(path)) for path in rollouts))
    questions = [QUESTION | {"id": "colour"}, TOPPINGS | {"id": "toppings"}]
    scene.prompt(tool("request_user_input", questions=questions))
    request = person.sees("question", "Which toppings?")
    assert request["questions"][0]["descriptions"] == ["A warm colour", "A cool colour"]
    scene.answer(request, "blue", "only kale")
    assert "Blue" in model.wait_for("only kale")
    scene.is_done()

    model.on("make a plan", f"SAY: <proposed_plan>\n{PLAN}\n</proposed_plan>")
    scene.prompt("make a plan")
    first = person.sees("plan")
    assert first["detail"].strip() == PLAN
    scene.prompt("make a plan again")
    scene.answer(first, "deny", "--reason", "add tests first")
    model.wait_for("make a plan again")
    assert "add tests first" in model.prompts()[-2]
    second = person.sees("plan")
    scene.start_hub()
    assert person.tries(first, "allow") == 404
    assert person.sees("plan")["id"] == second["id"]
    scene.answer(second, "allow")
    model.wait_for("Implement the plan")
    scene.is_done()

    machine.run("pty", "kill", NAME)
    scene.start(arguments=["resume"], wait=False)
    scene.answer(person.sees("menu", "Resume a previous session", timeout=2 * PATIENCE), "1")
    scene.session.wait_for("Implement the plan")


def test_opencode_through_its_plugin(machine):
    scene = Scene(machine, "opencode")
    scene.agent.connect()
    scene.start_hub()
    scene.start()
    scene.wait_for_channel("plugin")
    scene.permissions_outlast_the_hub()
    scene.answers_race_the_keyboard()
    scene.prompt(tool("question", questions=[QUESTION, TOPPINGS | {"multiple": True}]))
    scene.person.sees("question")
    scene.start_hub()
    request = scene.person.sees("question", "Which toppings?")
    assert request["questions"][0]["descriptions"] == ["A warm colour", "A cool colour"]
    scene.answer(request, "a dark teal", "3,1")
    assert "a dark teal" in scene.model.wait_for("Leek, Ham")
    scene.is_done()
    scene.prompt("HOLD")
    assert scene.turn_under_way()["id"].startswith("msg_")


@pytest.mark.parametrize("vendor", ["codex", "gemini"])
def test_with_no_channel_keys_bring_early_mail_and_answers_and_an_approver_hides_no_dialog(
    machine, vendor
):
    scene = Scene(machine, vendor)
    scene.agent.connect()
    scene.start_hub()
    early, _ = scene.desk.send()
    scene.start("--channel", "keys")
    scene.model.wait_for(scene.desk.notice(early))
    scene.desk.wait_for("done", held="", unconfirmed=0)
    assert scene.desk.notice(early) in scene.model.prompts()[-1]

    with scene.hub.stream("/stream?approver=top") as frames:
        next(frame for frame in frames if frame[0] == "ready")
        request = scene.ask("allowed")
        assert BANNER not in scene.session.screen()
        machine.run("approve", request["id"])
        scene.is_done()
    # It asks again, so no rule was saved.
    machine.run("answer", scene.ask("allowed")["id"], "deny", "--reason", "not on a Friday")
    scene.model.wait_for("not on a Friday")
    assert scene.ran("allowed") == 1

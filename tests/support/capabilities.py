"""One real agent, taken through each capability that its connector declares, as a user would.

`Scenario` has a method for each `Capability`, of the same name. Each leaves the agent at rest.
"""

import json
import subprocess

from petbridge.connectors.capabilities import Capability
from tests.support.agents import Session, real_agent
from tests.support.hooks import alerts
from tests.support.machine import PETBRIDGE
from tests.support.waiting import PATIENCE, wait_until

NAME = "solo"
CUT_OFF = "to be cut off"
AWKWARD = 'Café 日本語, $(echo no) `tick` \\n "quoted"\nSAY: as given'
# What each mock model reports for a response. test_to_main.py counts the other vendors' tokens.
OUTPUT_TOKENS = {"gemini": 10, "kilo": 10, "pi": 10, "qwen": 10}
# A key that changes the mode, and what the screen then says. test_resuming.py has the others.
OTHER_MODES = {
    "copilot": ("shift+tab", "Plan · "),
    "gemini": ("shift+tab", "auto-accept edits"),
    "kilo": ("tab", "┃  Ask "),
    "opencode": ("tab", "┃  Plan · "),
    "qwen": ("shift+tab", "auto-accept edits"),
}


class Scenario:
    def __init__(self, machine, connector):
        self.machine, self.connector = machine, connector
        self.agent = real_agent(machine, connector.name)
        self.model, self.session = self.agent.model, Session(machine, NAME)
        machine.env |= self.agent.variables
        self.hub = machine.start_hub()
        if not self.can(Capability.START):
            self.agent.connect()
            if self.agent.ready:
                self.agent.start(NAME, arguments=self.agent.arguments)

    def can(self, capability):
        return capability not in self.connector.lacks

    def start(self):
        self.run("start", self.agent.name, "-d", f"--name={NAME}", "--", *self.agent.arguments)
        self.session.wait_for(self.agent.ready, 2 * PATIENCE)
        assert self.machine.json("agent", "status", self.agent.name)["features"] == []

    def state(self):
        with_result = self.finished()
        self.give("HOLD")
        # The mock goes by the last line. A turn that it does not hold may end before it is seen.
        assert self.model.wait_for("HOLD").strip().splitlines()[-1] == "HOLD"
        self.reaches("working")
        self.model.release()
        self.finishes_after(with_result)
        self.model.hold()

    def prompt(self):
        self.turn(AWKWARD)
        assert AWKWARD in self.model.prompts()[-1]

    def read(self):
        assert self.run("prompt", NAME, "first\nSAY: one", "--wait") == "one\n"
        assert self.run("prompt", NAME, "SAY: two", "--wait") == "two\n"
        assert self.run("read", NAME) == "two\n"
        read = self.machine.json("read", NAME, "--turns", "2")
        assert read["title"]
        turns = read["turns"]
        shown = [(turn["prompt"].strip(), turn["reply"], turn["outcome"]) for turn in turns]
        assert shown == [("first\nSAY: one", "one", "done"), ("SAY: two", "two", "done")]
        if each := OUTPUT_TOKENS.get(self.connector.name):

            def both():
                counted = sum(row["output"] for row in self.machine.json("usage"))
                # A response that is cut off never gets to its final count.
                whole = [r for r in self.model.requests() if CUT_OFF not in r.text]
                return counted, each * len(whole)

            wait_until(lambda: len(set(both())) == 1, both)

    def mail(self):
        before = self.finished()
        message = self.run("msg", "send", NAME, "--from", "ana", "-m", "hello").strip()
        self.model.wait_for(message)
        self.finishes_after(before)
        assert sum(message in prompt for prompt in self.model.prompts()) == 1

    def tools(self):
        def are_offered():
            return any("st_msg_send" in tool for tool in self.model.requests()[-1].tools)

        # A program may take prompts while its MCP servers are still starting.
        wait_until(lambda: are_offered() or self.turn("ready?"), self.scene)
        self.turn(self.agent.calling("st_msg_send", {"to": "ana", "body": "from a tool"}))
        [sent] = (self.machine.mail / "ana/inbox").iterdir()
        assert f"from: {NAME}\n" in sent.read_text()

    def waiting(self):
        before = self.finished()
        self.give(self.agent.asking("env > by-hand"))
        self.session.wait_for(self.agent.dialog)
        self.reaches("waiting")
        self.session.press_until("return", lambda: self.made("by-hand"))
        self.finishes_after(before)
        assert self.machine.json("requests") == []
        # The guard on `answer` and `prompt` goes by these.
        variables = (self.machine.project / "by-hand").read_text().splitlines()
        assert {line.partition("=")[0] for line in variables} & set(self.connector.marks)
        if self.can(Capability.READ):
            self.has_recorded("done")
            [turn] = self.machine.json("read", NAME, "--turns", "1")["turns"]
            assert "env > by-hand" in turn["actions"][0]["detail"]
            assert turn["reply"] == "done"

    def permissions(self):
        for verdict, word in (("deny", "No"), ("allow", "Allow once")):
            self.give(self.agent.asking(f"touch {verdict}"))
            request = self.request("permission")
            assert f"touch {verdict}" in request["detail"]
            options = [each for asked in request["questions"] for each in asked["options"]]
            label = next((option for option in options if option.startswith(word)), verdict)
            self.run("answer", request["id"], label)
            if verdict == "allow":
                wait_until(lambda: self.made("allow"), self.scene)
            self.reaches("done", "idle")
        assert not self.made("deny")

    def questions(self):
        self.give(self.agent.questioning())
        request = self.request("question")
        [question] = request["questions"]
        assert "Which colour?" in question["text"] + request["detail"]
        assert question["options"][:2] == ["Red", "Blue"]
        before = len(self.model.tool_results())
        self.run("answer", request["id"], "Blue")
        [result] = wait_until(lambda: self.model.tool_results()[before:], self.scene)
        assert "Blue" in result
        self.reaches("done")

    def interrupt(self):
        self.give(f"{CUT_OFF}\nHOLD")
        self.model.wait_for(CUT_OFF)
        self.reaches("working")
        self.session.wait_for("tick tick")
        self.run("interrupt", NAME)
        self.reaches("idle")
        if self.can(Capability.READ):
            outcomes = ("interrupted", "unfinished")
            wait_until(lambda: self.last_turn()["outcome"] in outcomes, self.last_turn)

    def error(self):
        self.give("FAIL")
        wait_until(lambda: "error" in alerts(self.hub), self.scene)
        if self.can(Capability.READ):
            wait_until(lambda: self.last_turn()["outcome"] == "error", self.last_turn)
            assert "scripted failure" in self.last_turn()["error"]

    def resume(self):
        conversation = self.row()["sessionId"]
        key, mode = OTHER_MODES.get(self.connector.name, ("", ""))
        if key:
            self.session.press_until(key, lambda: mode in self.session.screen())
        self.run("stop", NAME)
        self.run("resume", NAME, "-d")
        wait_until(lambda: self.session.screen().strip(), self.scene, timeout=2 * PATIENCE)
        self.session.wait_for(mode, 2 * PATIENCE)
        # In a mode that only plans, a program puts words of its own around the prompt.
        self.agent.model.on("SAY: back", "SAY: back")
        self.turn("SAY: back")
        assert conversation
        assert self.row()["sessionId"] == conversation
        if self.can(Capability.READ):
            self.has_recorded("back")
            turns = self.machine.json("read", NAME, "--turns", "99")["turns"]
            assert [
                turn["prompt"].strip() for turn in turns if turn["reply"] in ("two", "back")
            ] == ["SAY: two", "SAY: back"]

    def give(self, text):
        """By the best way that it has."""
        if self.can(Capability.PROMPT):
            self.hub.post(f"/agents/{NAME}/prompts", {"text": text})
        elif self.agent.ready:
            self.session.enter(text, self.model)
        else:
            sent = len(self.model.prompts())
            self.machine.spawn(*self.agent.headless(text))
            wait_until(lambda: len(self.model.prompts()) > sent, "its start", timeout=3 * PATIENCE)

    def turn(self, text):
        before = self.finished()
        self.give(text)
        self.finishes_after(before)

    def finished(self):
        return alerts(self.hub).count("completed")

    def finishes_after(self, count):
        wait_until(lambda: self.finished() > count, self.scene)
        if self.agent.ready:
            self.reaches("done")

    def reaches(self, *states):
        wait_until(lambda: self.row().get("state") in states, lambda: f"{states}\n{self.scene()}")

    def row(self):
        rows = self.hub.agents()
        assert [row["source"] for row in rows] in ([], [self.agent.name]), rows
        return rows[0] if rows else {}

    def request(self, kind):
        """Of that kind, or the menu that the screen shows of it."""

        def listed():
            requests = self.hub.get("/requests")["requests"]
            return [r for r in requests if r["kind"] in (kind, "menu") and r["answerable"]]

        [request] = wait_until(listed, lambda: f"a {kind} to answer\n{self.scene()}")
        return request

    def has_recorded(self, reply):
        """A program may write its transcript after it has said that the turn is over."""
        wait_until(lambda: self.last_turn()["reply"] == reply, self.last_turn)

    def last_turn(self):
        return self.hub.get(f"/agents/{NAME}/turns")["turns"][-1]

    def made(self, file):
        return (self.machine.project / file).exists()

    def run(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        process = self.machine.spawn(PETBRIDGE, *arguments, **pipes)
        try:
            output, errors = process.communicate(timeout=2 * PATIENCE)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{arguments} hangs.\n{self.scene()}") from None
        assert process.returncode == 0, f"{arguments}: {output}{errors}\n{self.scene()}"
        return output

    def scene(self):
        looks = (
            ("pty", "peek", NAME),
            ("explain", NAME),
            ("prompt", NAME, "--list"),
            ("requests",),
        )
        shown = (self.machine.run(*look, check=False).stdout for look in looks)
        return "\n".join([*shown, json.dumps(self.hub.agents())])

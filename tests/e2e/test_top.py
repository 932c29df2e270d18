"""A real agent, worked from `top` alone."""

from tests.support.agents import real_agent
from tests.support.tmux import Tmux
from tests.support.waiting import wait_until


def test_start_prompt_answer_interrupt_stop_and_resume_from_top(machine, hub):
    agent = real_agent(machine, "codex")
    config = machine.home / ".codex/config.toml"
    config.write_text(config.read_text().replace(str(machine.project), "/elsewhere"))
    terminal = Tmux(machine, cols=140)

    def enter(key, label, text=""):
        terminal.press(key)
        terminal.wait_for(label)
        if text:
            terminal.type(text)
        terminal.press("Enter")

    def state_is(state):
        wait_until(lambda: [a["state"] for a in hub.agents()] == state, terminal.screen)

    terminal.run("petbridge top")
    terminal.wait_for("Press s to start one")
    enter("s", "petbridge start claude", "\x15codex --name api")
    terminal.wait_for("api shows a menu")
    terminal.wait_for("tab or 1-9 answer")
    enter("1", "enter send")
    terminal.wait_until_gone("api shows a menu")
    state_is(["idle"])

    enter("p", "to api>", "name the task\nSAY: the first reply")
    terminal.wait_for("\nthe first reply")
    terminal.wait_for("api · name the task")

    enter("p", "to api>", agent.asking("touch made"))
    terminal.wait_for("y allow")
    assert "touch made" in terminal.screen()
    terminal.press("y")
    wait_until((machine.project / "made").exists, terminal.screen)
    terminal.wait_for("1 done")
    terminal.wait_for("last: Bash touch made")
    state_is(["done"])

    enter("p", "to api>", "HOLD")
    agent.model.wait_for("HOLD")
    terminal.press("i")
    terminal.wait_for("Interrupt api?")
    terminal.press("y")
    terminal.wait_for("(interrupted)")
    terminal.press("v")
    terminal.wait_for("screen ─")

    terminal.press("x")
    terminal.wait_for("Stop api?")
    terminal.press("y")
    terminal.wait_for("Stopped api")
    terminal.wait_for("No agents are running")
    enter("r", "> api")
    terminal.wait_for("Resumed api")
    terminal.wait_for("api · name the task")


def test_a_real_question_is_answered_from_top(machine, hub):
    agent, terminal = real_agent(machine, "claude-code"), Tmux(machine)
    machine.run("start", "claude", "-d", "--prompt", agent.questioning())
    terminal.run("petbridge top")
    terminal.wait_for("Which colour?")
    terminal.wait_for("tab or 1-9 answer")
    terminal.press("2")
    terminal.wait_for("enter send")
    terminal.press("Enter")
    agent.model.wait_for('"Blue"')

"""Real programs in sessions, seen and typed at through a real terminal."""

import shlex

import pytest

from ding.session import control, wire
from tests.support.agents import MAIN, Session, real_agent
from tests.support.programs import need
from tests.support.tmux import PROMPT, Tmux
from tests.support.waiting import wait_until

MODES = ("alternate_on", "keypad_cursor_flag", "keypad_flag", "mouse_any_flag")


def modes(terminal):
    return terminal.variable("}#{".join(MODES))


def lines(text):
    return [line.rstrip() for line in text.rstrip().split("\n")]


def wait_for_same_picture(machine, terminal):
    def pictures():
        return lines(terminal.screen()), lines(control.peek(machine.state, "a"))

    wait_until(lambda: (both := pictures())[0] == both[1], pictures)


def detach_and_return(machine, terminal, untouched):
    """Returns a second terminal, attached in the first one's place."""
    taken = modes(terminal)
    terminal.press("C-\\")
    terminal.wait_for("detached from a")
    assert (modes(terminal), terminal.variable("cursor_flag")) == (untouched, "1")
    second = Tmux(machine)
    second.run("petbridge pty attach a; echo status $?")
    wait_for_same_picture(machine, second)
    wait_until(lambda: modes(second) == taken, lambda: f"{taken}, not {modes(second)}")
    return second


def wait_for_view(machine, view, name="a"):
    def info():
        return control.find_session(machine.state, name)

    wait_until(lambda: info().view == view, lambda: (info(), control.peek(machine.state, name)))


def ctrl_z_does_not_freeze(machine, agent):
    session = Session(machine, "a")
    wait_for_view(machine, "empty")
    session.send("key:ctrl+z")

    def takes_text():
        """Codex throws away what is typed while it takes the terminal back."""
        if "SAY: awake" in session.screen():
            return True
        session.paste("SAY: awake ")
        return False

    wait_until(takes_text, session.screen)
    session.send("key:return")
    agent.model.wait_for("SAY: awake")
    wait_until(lambda: control.find_session(machine.state, "a").held is None)


def test_vim(machine):
    terminal = Tmux(machine)
    untouched = modes(terminal)
    terminal.run(f"petbridge pty run --name a -- {need('vim')} --clean -c 'set mouse=a' notes")
    terminal.wait_for('"notes"')
    terminal.type("ihéllo 世界")
    terminal.wait_for("世界")
    terminal.press("Escape")
    terminal.wait_until_gone("INSERT")
    assert modes(terminal) != untouched

    terminal = detach_and_return(machine, terminal, untouched)
    terminal.resize(70, 20)
    wait_until(lambda: len(lines(control.peek(machine.state, "a"))) <= 20)
    terminal.run(":echo &columns . 'x' . &lines")
    terminal.wait_for("70x20")
    terminal.run(":w | cquit 3")
    terminal.wait_for("status 3")
    assert (machine.project / "notes").read_text() == "héllo 世界\n"
    assert modes(terminal) == untouched


def test_less_over_a_shell_with_scrollback(machine):
    terminal = Tmux(machine)
    untouched = modes(terminal)
    script = f"seq -f 'row %g' 300 | tee rows; {need('less')} rows; echo over; read line"
    terminal.run(f"petbridge pty run --name a -- sh -c {shlex.quote(script)}")
    terminal.wait_for("row 1\n")
    terminal.wait_for("\nrows")

    terminal = detach_and_return(machine, terminal, untouched)
    terminal.press("Down")
    terminal.wait_for("row 30\n")
    Session(machine, "a").send("key:down")
    terminal.wait_for("row 31\n")
    terminal.type("q")
    terminal.wait_for("over")
    history = lines(terminal.screen(scrollback=True))
    assert history[0].startswith(PROMPT)
    assert history[1:] == [*map("row {}".format, range(1, 301)), "over"]


@pytest.mark.parametrize("vendor", MAIN)
def test_an_agent_keeps_its_draft_across_terminals_and_under_a_banner_and_outlives_ctrl_z(
    machine, vendor
):
    agent = real_agent(machine, vendor)
    terminal = Tmux(machine)
    untouched = modes(terminal)
    terminal.run(f"petbridge pty run --name a -- {agent.program}")
    terminal.wait_for(agent.ready)
    terminal.type("SAY: half")
    wait_for_view(machine, "draft")
    terminal.wait_for("SAY: half")

    terminal = detach_and_return(machine, terminal, untouched)
    with control.Connection(machine.state, "a") as hub:
        hub.send(wire.Banner("press any key"))
        terminal.wait_for("press any key")
    wait_for_same_picture(machine, terminal)
    Session(machine, "a").send(" and half", "key:return")
    agent.model.wait_for("SAY: half and half")
    wait_until(lambda: control.find_session(machine.state, "a").held is None)
    ctrl_z_does_not_freeze(machine, agent)

    Session(machine, "a").send("/exit", "key:return")
    terminal.wait_for("status 0")
    assert modes(terminal) == untouched


@pytest.mark.parametrize("vendor", ["copilot", "gemini", "opencode"])
def test_other_agents_get_mail_after_a_draft_a_turn_and_a_dialog_and_outlive_ctrl_z(
    machine, vendor
):
    agent = real_agent(machine, vendor)
    machine.start_hub()
    session = agent.start("a", "--channel", "keys")
    wait_for_view(machine, "empty")
    session.paste("HOLD")
    wait_for_view(machine, "draft")
    first = machine.run("msg", "send", "a", "-m", "one").stdout.strip()
    session.send("key:return")
    wait_for_view(machine, "working")
    assert agent.model.wait_for("HOLD").strip() == "HOLD"
    assert "[petbridge]" not in session.screen()
    agent.model.release()
    agent.model.wait_for(first)

    wait_until(lambda: control.find_session(machine.state, "a").held is None)
    session.paste(agent.asking("touch approved"))
    wait_for_view(machine, "draft")
    session.send("key:return")
    wait_for_view(machine, "dialog")
    second = machine.run("msg", "send", "a", "-m", "two").stdout.strip()
    assert control.find_session(machine.state, "a").held == "a dialog is open"
    session.send("key:escape")
    agent.model.wait_for(second)
    assert not (machine.project / "approved").exists()
    for name in (first, second):
        assert len({prompt for prompt in agent.model.prompts() if name in prompt}) == 1
    if vendor == "opencode":
        wait_until(lambda: control.find_session(machine.state, "a").held is None)
        ctrl_z_does_not_freeze(machine, agent)

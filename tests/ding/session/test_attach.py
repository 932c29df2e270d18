"""Real clients on ptys. An emulator stands for the person's terminal where its state matters."""

import os
import signal
import termios

import pytest

from ding.session import control, wire
from ding.terminal.screen import Screen
from tests.support.waiting import wait_until

MODES = (1, 25, 1002, 1004, 1006, 1049, 2004)
TAKE_OVER = "\x1b[>1u\x1b[?1049h\x1b[?1;1002;1006;2004;1004h\x1b[?25l\x1b[>1u\x1b[>3u\x1b[>7u"
KITTY = {b"\x1b[?u": b"\x1b[?0u"}


def shown(client, before=b"", cols=80, rows=24):
    screen = Screen(cols, rows)
    screen.feed(before + bytes(client.received))
    return screen


def state(screen):
    return {mode: screen.mode(mode) for mode in MODES}, screen.feed(b"\x1b[?u")


def size(program):
    descriptor = os.open(program.tty, os.O_RDONLY | os.O_NOCTTY)
    try:
        return tuple(os.get_terminal_size(descriptor))
    finally:
        os.close(descriptor)


def test_a_new_client_gets_the_screens_the_scrollback_and_the_modes_but_no_query(puppet, terminal):
    program = puppet()
    program.print("".join(f"line {number}\r\n" for number in range(200)) + TAKE_OVER)
    program.print("\x1b[6n\x1b[>q" + ("x" * 99 + "\r\n") * 50_000 + "\x1b[2J\x1b[5;7H\x1b[2mhere")
    client = terminal("attach", "a", cols=120, rows=36)
    program.print("!")
    client.wait_for(b"!", since=len(client.received) - 1)
    screen = shown(client, cols=120, rows=36)
    assert state(screen) == (dict.fromkeys(MODES, True) | {25: False}, b"\x1b[?7u")
    assert (screen.lines()[4], screen.cursor) == ("      here!", (11, 4))
    assert screen.is_dim(10, 4)
    screen.feed(b"\x1b[?1049l")
    assert (
        screen.text(scrollback=True).split() == " ".join(map("line {}".format, range(200))).split()
    )
    assert b"[6n" not in client.received
    assert b"[>q" not in client.received


@pytest.mark.parametrize("way", ["detach", "program killed", "host killed", "SIGTERM"])
def test_however_a_client_leaves_its_terminal_is_as_it_was(puppet, terminal, way):
    program = puppet()
    before = b"\x1b[?2004h\x1b[>9u"
    answers = {b"\x1b[?u": b"\x1b[?9u", b"\x1b[?2004$p": b"\x1b[?2004;1$y"}
    client = terminal("attach", "a", answers=answers)
    program.print("\x1b[<5u" + TAKE_OVER + "\x1b[31mred")
    client.wait_for(b"red")
    assert state(shown(client, before))[1] == b"\x1b[?7u"
    client.type(b"k")  # after its replies, however late they were
    program.wait_to_hear(b"k")
    info = program.info()
    leave, code = {
        "detach": (lambda: client.type(b"\x1c"), 0),
        "program killed": (lambda: os.kill(info.pid, signal.SIGKILL), 137),
        "host killed": (lambda: os.kill(info.host_pid, signal.SIGKILL), 1),
        "SIGTERM": (client.process.terminate, 143),
    }[way]
    leave()
    assert client.wait_for_exit() == code
    untouched, screen = Screen(80, 24), shown(client, before)
    untouched.feed(before)
    assert state(screen) == state(untouched)
    assert screen.feed(b"\x1b[<u\x1b[?u\x1b[?1049h\x1b[?u") == b"\x1b[?0u" * 2
    assert termios.tcgetattr(client.slave) == client.attributes


def test_the_detach_key_never_reaches_the_program_unless_pressed_twice(puppet, terminal):
    program = puppet()
    program.print("\x1b[>7u")
    for key in (b"\x1c", b"\x1b[92;5u", b"\x1b[27;5;92~"):
        client = terminal("attach", "a", answers=KITTY)
        client.type(key)
        assert client.wait_for_exit() == 0
        assert b"detached from a" in client.received
    client = terminal("attach", "a", answers=KITTY)
    client.type(b"\x1c\x1c\x1b[200~\x1c\x1b[201~\x1b")
    program.wait_to_hear(b"\x1c\x1b[200~\x1c\x1b[201~\x1b")
    assert client.process.poll() is None


def test_each_query_gets_one_answer_with_the_clients_colours(puppet, terminal):
    program = puppet()
    white = b"\x1b]11;rgb:ffff/fefe/fdfd\x1b\\"
    clients = [terminal("attach", "a", answers={b"\x1b]11;?": white}) for _ in range(2)]
    clients[0].type(b"k")  # after its replies, however late they were
    program.wait_to_hear(b"k")
    program.print("\x1b]11;?\x1b\\\x1b[?u\x1b]7501;?\a\x1b[3;4H\x1b[6n\x1b[cdone")
    program.wait_to_hear(b"k" + white + b"\x1b]7501;?\a\x1b[3;4R\x1b[?62;22c")
    for client in clients:
        client.wait_for(b"\x1b[3;4Hdone")


def test_a_change_of_theme_reaches_the_program_with_the_new_colours(puppet, terminal):
    program = puppet()
    client = terminal("attach", "a")
    client.type(b"k")
    program.wait_to_hear(b"k")
    client.answers = {b"\x1b]11;?": b"\x1b]11;rgb:eeee/eeee/eeee\a"} | client.answers
    client.type(b"\x1b[?997;2n")
    client.until(lambda: program.heard() == b"k\x1b[?997;2n", "the report")
    program.print("\x1b]11;?\a")
    program.wait_to_hear(b"k\x1b[?997;2n\x1b]11;rgb:eeee/eeee/eeee\a")


def test_the_size_follows_the_last_client_that_typed(puppet, terminal):
    program = puppet()
    first = terminal("attach", "a", cols=90, rows=20)
    second = terminal("attach", "a", cols=70, rows=30)
    assert size(program) == (70, 30)
    first.type(b"a")
    program.wait_to_hear(b"a")
    second.type(b"\x1b[I")
    program.wait_to_hear(b"a\x1b[I")
    assert size(program) == (90, 20)
    first.resize(100, 25)
    wait_until(lambda: size(program) == (100, 25))
    first.type(b"\x1c")
    first.wait_for_exit()
    wait_until(lambda: size(program) == (70, 30))


def test_a_stalled_client_stalls_nobody_and_catches_up(puppet, terminal):
    program = puppet()
    stalled = terminal("attach", "a")
    program.print(("y" * 79 + "\r\n") * 100_000 + "\x1b[?2004hthe end")
    stalled.wait_for(b"the end")
    stalled.until(lambda: shown(stalled).mode(2004), "the mode")
    assert len(stalled.received) < 4_000_000


def test_following_is_read_only_and_leaves_the_size_alone(puppet, terminal):
    program = puppet()
    follower = terminal("peek", "a", "-f", cols=50, rows=10)
    follower.type(b"x")
    program.print("news")
    follower.wait_for(b"news")
    follower.type(b"\x03")
    assert follower.wait_for_exit() == 0
    assert size(program) == (120, 36)
    program.send("!")
    program.wait_to_hear(b"!")


def test_a_banner_leaves_no_trace_and_its_key_never_reaches_the_program(machine, puppet, terminal):
    program = puppet()
    client = terminal("attach", "a")
    with control.Connection(machine.state, "a") as hub:
        hub.send(wire.Banner("press any key"))
        client.wait_for(b"press any key")
        for number in range(30):
            program.print(f"\r\n\x1b[2mrow {number}")
        client.until(lambda: shown(client).lines()[-2:] == ["row 28", " press any key"], "banner")
        typing = program.info().typing
        client.type(b"y\r")
        wait_until(lambda: program.info().typing > typing)
        assert not program.info().banner
        hub.send(wire.Banner("again"))
        client.wait_for(b"again")
    program.print("!")
    client.until(lambda: shown(client).lines()[-1] == "row 29!", "the row")
    screen = shown(client)
    assert screen.text(scrollback=True).strip() == "\n".join(map("row {}".format, range(30))) + "!"
    assert screen.is_dim(6, 23)
    assert program.heard() == b""


def test_an_agent_cannot_answer_for_a_person(machine, puppet, terminal):
    program, agent = puppet(), {"CODEX_THREAD_ID": "t"}
    machine.run("pty", "send", "a", "fine", env=agent)
    program.print("\x1b]7501;state=blocked:kind=permission\a")
    refused = machine.run("pty", "send", "a", "y", env=agent, check=False)
    assert (refused.returncode, "inside an agent" in refused.stderr) == (1, True)
    client = terminal("attach", "a", env={"CLAUDE_CODE_SESSION_ID": "s"}, painted=False)
    assert client.wait_for_exit() == 1
    assert b"inside an agent" in client.received
    machine.run("pty", "send", "a", "n")
    program.wait_to_hear(b"finen")

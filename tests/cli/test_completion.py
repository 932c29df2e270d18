"""Tab, pressed in the real shells."""

import pytest

from tests.support.programs import need
from tests.support.waiting import wait_until

SET_UP = {
    "bash": (["--norc"], 'eval "$(petbridge completion bash)"'),
    "zsh": (["-f"], 'autoload -U compinit; compinit -u; eval "$(petbridge completion zsh)"'),
    "fish": (["--no-config"], "petbridge completion fish | source"),
}


@pytest.mark.slow
@pytest.mark.parametrize("shell", SET_UP)
def test_commands_sessions_and_agents_complete(machine, shell):
    flags, load = SET_UP[shell]
    machine.run("pty", "run", "-d", "--name", "review-bot", "--", need(shell), *flags)

    def send(*pieces):
        machine.run("pty", "send", "review-bot", *(f"--seq={piece}" for piece in pieces))

    def screen():
        return machine.run("pty", "peek", "review-bot").stdout

    send(f"{load}; printf 'load%s\\n' ed", "key:return")
    wait_until(lambda: "loaded" in screen(), screen)
    for typed, whole in [
        ("petbridge expl", "petbridge explain"),
        ("petbridge pty attach rev", "petbridge pty attach review-bot"),
        ("petbridge msg send rev", "petbridge msg send review-bot"),
        ("petbridge agent add claude-c", "petbridge agent add claude-code"),
    ]:
        send("key:ctrl+u", typed, "key:tab")
        wait_until(lambda whole=whole: whole in screen(), screen)

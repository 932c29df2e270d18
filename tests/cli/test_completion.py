"""Tab, pressed in the real shells."""

import pytest

from tests.support.agents import Session
from tests.support.programs import need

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

    session = Session(machine, "review-bot")
    session.send(f"{load}; printf 'load%s\\n' ed", "key:return")
    session.wait_for("loaded")
    for typed, whole in [
        ("petbridge expl", "petbridge explain"),
        ("petbridge pty attach rev", "petbridge pty attach review-bot"),
        ("petbridge msg send rev", "petbridge msg send review-bot"),
        ("petbridge agent add claude-c", "petbridge agent add claude-code"),
    ]:
        session.send("key:ctrl+u", typed, "key:tab")
        session.wait_for(whole)

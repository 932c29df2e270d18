"""Checks that sessions respond, and looks for mail that is not getting through."""

from collections.abc import Iterator
from pathlib import Path

from ding.errors import UserError
from ding.session import control, wire
from ding.session.folder import session_names
from petbridge import client
from petbridge.core.keys import REMOTE
from petbridge.doctor.finding import Finding, error, ok, warning

PATIENCE = 5.0


def check_sessions(home: Path) -> Iterator[Finding]:
    for name in session_names(home):
        check = f"session {name}"
        try:
            with control.Connection(home, name, PATIENCE) as host:
                info = host.ask(wire.Describe(), wire.Info).info
        except control.NotRunning:
            ended = control.ended_session(home, name)
            if ended and ended.exit and ended.exit.code != 0 and not ended.exit.killed:
                fix = f"See `petbridge pty peek {name}`, then `petbridge pty restart {name}`."
                yield warning(check, f"it {ended.exit.describe()}", fix)
        except UserError as problem:
            yield error(check, str(problem), "Continue its host with `kill -CONT`, or end it.")
        else:
            yield ok(
                check, f"running, with {f'the {info.profile}' if info.profile else 'no'} profile"
            )


def check_mail() -> Iterator[Finding]:
    for agent in client.call("GET", "/agents")["agents"]:
        mail, name = agent["mail"], agent["name"]
        if not mail or agent["key"].startswith(REMOTE):
            continue
        check = f"mail {mail['inbox']}"
        if mail["unread"] and mail["held"]:
            if mail["status"] in ("busy", "dnd"):
                fix = f"Run `petbridge status {mail['inbox']} --set available`."
            else:
                fix = f"It goes once that is over. See `petbridge explain {name}`."
            yield warning(check, f"{mail['unread']} unread, held: {mail['held']}", fix)
        if mail["unconfirmed"]:
            summary = f"{mail['unconfirmed']} announced, with no sign that the agent got it"
            yield warning(check, summary, f"Look with `petbridge pty peek {name}`.")

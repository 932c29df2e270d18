"""Checks each connector described in the config, by running its program and reading the screen."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ding.errors import UserError
from ding.session import control, gate, start
from ding.session.info import SessionInfo, SessionSpec
from petbridge.connectors.described import Described
from petbridge.doctor.finding import Finding, error, ok, warning
from petbridge.settings.connectors import Description

START_SECONDS = 20
DRAW_SECONDS = 5
_TRIAL = "trial"
_LOOK_AGAIN = 0.1


def check_descriptions(descriptions: Sequence[Description]) -> Iterator[Finding]:
    """Run each program in an empty folder, in a session that no hub sees. No prompt is sent."""
    for description in descriptions:
        check = f"connector {description.name}"
        # Use /tmp, since the user's own temporary folder may make a socket's path too long.
        with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
            try:
                yield _try(check, Described(description), Path(folder))
            except UserError as problem:
                yield error(check, str(problem), "Correct its `command`.")


def _try(check: str, connector: Described, home: Path) -> Finding:
    cwd = home / "project"
    cwd.mkdir()
    command, profile = connector.new_command(), connector.profile()
    spec = SessionSpec(_TRIAL, command, str(cwd), _TRIAL, str(home), profile.name, (profile,))
    start.start(home, spec)
    try:
        info = _once_ready(home)
        if info.held or info.exit:
            return _fault(check, info, home)
        control.send(home, _TRIAL, [("text", gate.as_paste("a draft", pastes=True).decode())])
        deadline = time.monotonic() + DRAW_SECONDS
        while _look(home).view != "draft":
            if time.monotonic() > deadline:
                fix = "Make `input` end where your text begins, and `placeholder` match less."
                return error(check, f"typed text is not seen as a draft. {_rows(home)}", fix)
            time.sleep(_LOOK_AGAIN)
        return ok(check, "it starts, its input box is found, and a draft is seen there")
    finally:
        control.kill(home, _TRIAL)


def _once_ready(home: Path) -> SessionInfo:
    deadline = time.monotonic() + START_SECONDS
    while True:
        info = _look(home)
        has_stood = info.view != "unknown" and time.time() > info.view_at + DRAW_SECONDS
        if info.exit or not info.held or has_stood or time.monotonic() > deadline:
            return info
        time.sleep(_LOOK_AGAIN)


def _fault(check: str, info: SessionInfo, home: Path) -> Finding:
    rows = _rows(home)
    if info.exit:
        summary = f"it {info.exit.describe()} as it started. {rows}"
        return error(check, summary, "Correct its `command` or `new`.")
    if info.view == "dialog":
        fix = "If that is no dialog, make `dialog` match less. Else try it with `petbridge start`."
        return warning(check, f"it opens on a dialog, so its input box was not tried. {rows}", fix)
    summary, fix = {
        "unknown": (
            "`input` matches no row where the cursor is",
            "Make it match that row from its start up to the cursor.",
        ),
        "draft": (
            "its empty input box looks like a draft",
            "Make `input` reach the cursor, and `placeholder` match any hint after it.",
        ),
        "working": ("it seems to work before it has a prompt", "Make `working` match less."),
        "empty": (
            "it does not turn on bracketed paste, so text cannot be given to it whole",
            "Run it with `petbridge pty run --profile plain` instead.",
        ),
    }[info.view]
    return error(check, f"{summary}. {rows}", fix)


def _look(home: Path) -> SessionInfo:
    if (info := control.find_session(home, _TRIAL)) is None:
        raise UserError("its session went away")
    return info


def _rows(home: Path) -> str:
    rows = [row.rstrip()[:120] for row in control.peek(home, _TRIAL).splitlines() if row.strip()]
    return f"Its last rows: {', '.join(map(repr, rows[-4:]))}" if rows else "It printed nothing"

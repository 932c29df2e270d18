"""`kind = "desktop"`: native notifications. Their text is only ever an argument after `--`."""

import html
import sys
from collections.abc import Sequence
from contextlib import suppress

import trio

from ding.text import shorten, visible
from petbridge.core.notifications import Notification
from petbridge.flow.context import Context
from petbridge.settings.sinks import Desktop
from petbridge.sinks.alerts import Alert, Alerts, alert_for, cut
from petbridge.sinks.kind import Failed

MAX_TEXT_BYTES = 2000
_APPLESCRIPT = (
    *("-e", "on run argv"),
    *("-e", "display notification (item 2 of argv) with title (item 1 of argv)"),
    *("-e", "end run"),
)
# osascript exits 0 whether or not macOS lets it show anything, and may never ask.
_ALLOW_SCRIPT_EDITOR = (
    'If nothing showed, run `display notification "hello"` in Script Editor, '
    "and allow its notifications."
)
_SERVICE = "org.freedesktop.Notifications"
_CLOSE = (
    *("gdbus", "call", "--session", "--dest", _SERVICE),
    *("--object-path", "/org/freedesktop/Notifications"),
    *("--method", f"{_SERVICE}.CloseNotification", "--"),
)


class DesktopKind(Alerts):
    spacing = 3.0

    def __init__(self, sink: Desktop, context: Context) -> None:
        self._on_mac = sys.platform == "darwin"
        if self._on_mac:
            self.if_unseen = _ALLOW_SCRIPT_EDITOR

    async def show(self, notifications: Sequence[Notification]) -> str | None:
        alert = alert_for(notifications)
        alert = alert._replace(text=cut(alert.text, MAX_TEXT_BYTES))
        if self._on_mac:
            await _run("osascript", *_APPLESCRIPT, "--", alert.title, alert.text)
            return None
        try:
            printed = await _notify_send(alert, "--print-id")
        except Failed as failure:
            # libnotify before 0.7.10, as on Ubuntu 22.04, cannot print a notification's id.
            if "--print-id" not in str(failure):
                raise
            printed = await _notify_send(alert)
        return printed if printed.isdecimal() else None

    async def withdraw(self, handle: str) -> None:
        with suppress(Failed):  # Most often the person has dismissed it.
            await _run(*_CLOSE, handle)


async def _notify_send(alert: Alert, *options: str) -> str:
    urgency = "critical" if alert.priority > 1 else "normal"
    # notify-send expands the body's backslashes, and the daemon reads it as markup.
    body = html.escape(alert.text, quote=False).replace("\\", "\\\\")
    usual = ("--app-name=petbridge", f"--urgency={urgency}")
    return await _run("notify-send", *usual, *options, "--", alert.title, body)


async def _run(program: str, *arguments: str) -> str:
    try:
        done = await trio.run_process(
            [program, *arguments], capture_stdout=True, capture_stderr=True, check=False
        )
    except OSError as error:
        hint = ". Install libnotify (on Debian, libnotify-bin)" if program == "notify-send" else ""
        raise Failed(f"cannot run {program}: {error.strerror}{hint}") from None
    if done.returncode:
        said = visible(shorten(done.stderr.decode(errors="replace"), 200))
        raise Failed(f"{program} failed: {said or f'exit status {done.returncode}'}")
    return done.stdout.decode(errors="replace").strip()


KIND = DesktopKind

"""Restoring Claude Code's last permission mode and model, which its launch flags would override."""

import re
from collections.abc import Sequence

from ding.errors import UserError
from petbridge.connectors.connector import Freedom
from petbridge.connectors.history import MAX_SCAN
from petbridge.connectors.payload import at, text
from petbridge.connectors.records import read_backwards
from petbridge.connectors.row_fields import text_of
from petbridge.connectors.vendors.claude_code.arguments import COMMAND_LINE

_BYPASS = "--dangerously-skip-permissions"
_TOOL_LIMITS = ("--disallowedTools", "--disallowed-tools", "--tools")
# What the row under its input box says in each mode.
_FOOTERS = {
    "plan": r"⏸ plan mode on",
    "acceptEdits": r"⏵⏵ accept edits on",
    "auto": r"⏵⏵ auto mode on",
    "dontAsk": r"⏵⏵ don.t ask on",
    "bypassPermissions": r"⏵⏵ bypass permissions on",
    "default": r"manual mode on",
}
_FREEDOMS = {
    "plan": Freedom.PLANS,
    "acceptEdits": Freedom.EDITS,
    "auto": Freedom.SANDBOXED,
    "bypassPermissions": Freedom.ALL,
}


def on_screen(screen: str) -> str:
    """Reads the mode from below the input box only, where a reply cannot put the same words."""
    _, rule, footer = screen.rpartition("────")
    shown = (mode for mode, words in _FOOTERS.items() if rule and re.search(words, footer))
    return next(shown, "")


def last_arguments(arguments: Sequence[str], transcript: str, mode: str) -> tuple[str, ...]:
    """Prefers `mode`, from the screen: the transcript shows a change only at the next prompt."""
    rows = read_backwards(transcript, MAX_SCAN, b'"permissionMode"')
    mode = mode or next(filter(None, (text(row.get("permissionMode")) for row in rows)), "")
    given = dict(COMMAND_LINE.split(arguments))
    changed: dict[str, str | None] = {}
    # Without the flag, the settings' default mode would apply, and that may allow more.
    if mode in _FOOTERS:
        changed["--permission-mode"] = mode
    if mode in _FOOTERS and _BYPASS in given and mode != "bypassPermissions":
        changed |= {_BYPASS: None, "--allow-dangerously-skip-permissions": ""}
    # `/model` saves its choice in the user's settings, which the flag would overrule.
    if "--model" in given and _chose_a_model(transcript):
        changed["--model"] = None
    return COMMAND_LINE.changing(arguments, changed)


def freedom(arguments: Sequence[str]) -> Freedom:
    """Raises UserError if the flags withhold single tools, which no `Freedom` can express."""
    given = dict(COMMAND_LINE.split(arguments))
    if flag := next((flag for flag in _TOOL_LIMITS if flag in given), None):
        raise UserError(
            f"This agent was started with {flag}, and petbridge cannot keep another vendor to "
            "that. Start the other agent yourself with `petbridge start`, and its own flags."
        )
    mode = given.get("--permission-mode", ("",))[-1].rpartition("=")[2]
    return _FREEDOMS.get(mode, Freedom.ALL if _BYPASS in given and not mode else Freedom.ASKS)


def _chose_a_model(transcript: str) -> bool:
    rows = read_backwards(transcript, MAX_SCAN, b"Set model to")
    said = (text_of(at(row, "message", "content") or row.get("content")) for row in rows)
    return any(words.startswith("<local-command-stdout>Set model to") for words in said)

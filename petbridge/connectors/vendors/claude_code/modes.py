"""Restoring Claude Code's last permission mode and model, which its launch flags would override."""

import re
from collections.abc import Sequence

from ding.errors import UserError
from petbridge.connectors.connector import Freedom
from petbridge.connectors.history import MAX_SCAN
from petbridge.connectors.payload import Payload, at, text
from petbridge.connectors.records import read_backwards
from petbridge.connectors.row_fields import text_of
from petbridge.connectors.vendors.claude_code.arguments import COMMAND_LINE

_BYPASS = "--dangerously-skip-permissions"
_TOOL_LIMITS = ("--disallowedTools", "--disallowed-tools", "--tools", "--settings")
# What `/model` prints. The first word of these models' names is also an alias for them.
_CHOSEN = re.compile(r"<local-command-stdout>Set model to\W+((Opus|Sonnet|Haiku|Fable) \d)?")
_ASKED_FOR = re.compile(r"<command-name>/model<.*<command-args>([^\s<]*)<", re.DOTALL)
_FREEDOMS = {
    "plan": Freedom.PLANS,
    "acceptEdits": Freedom.EDITS,
    "auto": Freedom.SANDBOXED,
    "bypassPermissions": Freedom.ALL,
}


def last_arguments(arguments: Sequence[str], transcript: str, mode: str) -> tuple[str, ...]:
    """Prefers `mode`, from the screen: the transcript shows a change only at the next prompt."""
    rows = read_backwards(transcript, MAX_SCAN, b'"permissionMode"')
    mode = mode or next(filter(None, (text(row.get("permissionMode")) for row in rows)), "")
    changed = _model_flag(transcript)
    if _BYPASS in arguments and mode in COMMAND_LINE.modes and mode != "bypassPermissions":
        changed |= {_BYPASS: None, "--allow-dangerously-skip-permissions": ""}
    return COMMAND_LINE.changing(COMMAND_LINE.in_mode(arguments, mode), changed)


def freedom(arguments: Sequence[str]) -> Freedom:
    """Raises UserError if the flags may withhold single tools, which no `Freedom` can express."""
    given = dict(COMMAND_LINE.split(arguments))
    if flag := next((flag for flag in _TOOL_LIMITS if flag in given), None):
        raise UserError(
            f"This agent was started with {flag}, and petbridge cannot keep another vendor to "
            "that. Start the other agent yourself with `petbridge start`, and its own flags."
        )
    mode = given.get("--permission-mode", ("",))[-1].rpartition("=")[2]
    return _FREEDOMS.get(mode, Freedom.ALL if _BYPASS in given and not mode else Freedom.ASKS)


def _model_flag(transcript: str) -> dict[str, str | None]:
    """Returns the change to `--model`: {} keeps the flag, and a value of None removes it.

    `/model` is saved only in the settings that all agents share, and Claude Code does not always go
    back to a conversation's model by itself. So the last choice is passed as a flag.
    """
    if not any(map(_CHOSEN.match, map(_words, read_backwards(transcript, MAX_SCAN, b"Set model")))):
        return {}
    rows, used = read_backwards(transcript, MAX_SCAN, b"model"), ""
    for row in rows:
        used = used or ("" if row.get("isSidechain") else text(row.get("requestedModel")))
        if chosen := _CHOSEN.match(_words(row)):
            asked, family = _ASKED_FOR.match(_words(next(rows, {}))), (chosen[2] or "").lower()
            # The model can also change with no row that says so.
            if used and family not in used:
                break
            picked = family and family + "[1m]" * ("1M context" in chosen.string)
            return {"--model": (asked and asked[1]) or picked or used or None}
    return {"--model": used or None}


def _words(row: Payload) -> str:
    return text_of(at(row, "message", "content") or row.get("content"))

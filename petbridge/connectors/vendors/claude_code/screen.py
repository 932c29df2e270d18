"""How Claude Code looks in a terminal, and which key submits its input box."""

from pathlib import Path

from ding.terminal.profiles import Box, Profile
from petbridge.connectors.install.documents import Document
from petbridge.connectors.keymaps import key_name, submit_key
from petbridge.connectors.payload import at, items

_FOOTERS = {
    "plan": "⏸ plan mode",
    "default": "manual mode",
    "acceptEdits": "⏵⏵ accept edits",
    "auto": "⏵⏵ auto mode",
    "dontAsk": "⏵⏵ don.t ask",
    "bypassPermissions": "⏵⏵ bypass permissions",
}


def profile(folder: Path) -> Profile:
    return Profile(
        name="claude-code",
        programs=("claude", "claude-code"),
        box=Box(
            "❯\N{NO-BREAK SPACE}",  # history and menus have an ordinary space
            # A subagent's view: the box addresses the subagent, and the list below has main
            # unselected.
            other_mode=r"❯\sMessage @|[❯\s]*◯ main\b",
        ),
        working=r".*esc to interrupt",
        dialog=r"(?i).*(esc to (cancel|close|decline|exit)|enter to (confirm|resume))",
        submit=_submit_key(folder),
        reports_ready=True,
        done_message=r"\d+ shells? still running$",
        # Not in the list of subagents, where the model chooses the words.
        modes=({mode: f"[^◯●]*{words}" for mode, words in _FOOTERS.items()},),
    )


def _submit_key(folder: Path) -> str:
    actions = {"return": "chat:submit"}
    for block in items(at(Document(folder / "keybindings.json").peek(), "bindings")):
        if at(block, "context") == "Chat" and isinstance(bindings := at(block, "bindings"), dict):
            actions |= {key_name(key): action for key, action in bindings.items()}
    return submit_key("return", (key for key, action in actions.items() if action == "chat:submit"))

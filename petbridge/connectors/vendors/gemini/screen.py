"""How Gemini CLI looks in a terminal, and which key submits its input box."""

from pathlib import Path

from ding.terminal.profiles import Box, Profile
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.keymaps import key_name, one_or_many, submit_key
from petbridge.connectors.payload import at, items


def profile(folder: Path) -> Profile:
    return Profile(
        name="gemini",
        programs=("gemini", "gemini-cli"),
        box=Box(
            r"[ │] ?[>*] ",
            placeholder=r"  (Type your message|Press '(Esc|i)' for)",
            status_rows_above=4,
        ),
        working=r".*\(esc to cancel, \d",
        dialog=r".*(\(Press Esc to close\)|Esc to cancel)",
        submit=_submit_key(folder),
        submits_apart=True,  # else it submits the box as it was before the paste
        # A prompt that is sent before a resumed conversation has loaded is lost.
        loads_after=("-r", "--resume"),
        loaded=r"✦ |. Resuming session",
        modes=(
            {
                "plan": r" plan\b",
                "default": r" \S+ to accept edits",
                "auto_edit": " auto-accept edits",
                "yolo": r" YOLO\b",
            },
        ),
        mode_rows_above=2,
    )


def _submit_key(folder: Path) -> str:
    keys = ["return"]
    for rule in items(Document(folder / "keybindings.json", Syntax.JSON5).peek()):
        named = [key_name(key) for key in one_or_many(at(rule, "keys") or at(rule, "key"))]
        if at(rule, "command") == "input.submit":
            keys += named
        elif at(rule, "command") == "-input.submit":
            keys = [key for key in keys if key not in named]
    return submit_key("return", keys)

"""How OpenCode looks in a terminal, and which key submits its input box."""

from pathlib import Path

from ding.terminal.profiles import Box, Profile
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.keymaps import one_or_many, submit_key
from petbridge.connectors.payload import at
from petbridge.connectors.vendors.opencode.arguments import BUILT_IN_AGENTS


def profile(folder: Path) -> Profile:
    return Profile(
        name="opencode",
        programs=("opencode", "opencode-ai"),
        box=Box(
            r" *┃  ",
            barred=True,
            shows_cursor=True,
            placeholder=r"Ask anything(…|\.\.\.)",
            # Detect shell mode by the label in the box, since a narrow footer breaks its words up.
            other_mode=r" *┃  Shell\s*$| *┃  Shell  ",
        ),
        working=r".*(esc (again to )?interrupt|[⬝■]{8})",  # only the spinner fits at 30 columns
        dialog=r".*(enter confirm|esc dismiss)",
        submit=_submit_key(folder),
        turn_start_seconds=20.0,  # its first prompt waits for a conversation to be set up
        modes=(
            {"auto": r" *┃  [^·]* auto ·", "asks": r" *┃  [^·]* ·"},
            {name: f" *┃  {name.title()} +(auto )?·" for name in BUILT_IN_AGENTS}
            | {"custom": r" *┃  [^·]* ·"},
        ),
    )


def _submit_key(folder: Path) -> str:
    files = (Document(folder / name, Syntax.JSON5).peek() for name in ("tui.jsonc", "tui.json"))
    bound = (at(settings, "keybinds", "input_submit") for settings in files)
    keys = one_or_many(next((each for each in bound if each is not None), "return"))
    return submit_key("return", (key for each in keys for key in str(each).split(",")))

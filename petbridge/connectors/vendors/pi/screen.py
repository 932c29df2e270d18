"""How Pi looks in a terminal, and which key submits its input box."""

from pathlib import Path

from ding.terminal.profiles import Box, Profile
from petbridge.connectors.install.documents import Document
from petbridge.connectors.keymaps import one_or_many, submit_key
from petbridge.connectors.payload import at


def profile(folder: Path) -> Profile:
    keys = at(Document(folder / "keybindings.json").peek(), "tui.input.submit")
    return Profile(
        name="pi",
        programs=("pi", "pi-coding-agent"),
        box=Box("", status_rows_above=2),
        working=r"[─ ]*[⠁-⣿] ",
        dialog=r".*\bescape(/ctrl\+c)? (to )?cancel",
        submit=submit_key("return", one_or_many("return" if keys is None else keys)),
    )

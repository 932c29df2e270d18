"""How Codex looks in a terminal, and which key submits its input box."""

from pathlib import Path

from ding.terminal.profiles import Box, Profile
from petbridge.connectors.install.documents import Document, Syntax
from petbridge.connectors.keymaps import key_name, one_or_many, submit_key
from petbridge.connectors.payload import at


def profile(folder: Path) -> Profile:
    return Profile(
        name="codex",
        programs=("codex",),
        box=Box(
            "[›»] ",  # the second is for the highest reasoning effort
            shows_cursor=True,
            other_mode=r"[›»] Ask a follow-up question|.*Side from main thread",
            main_label=r".*Main \[default\]",
        ),
        working=r".*esc to interrupt",
        dialog=r"(?i).*(enter (to )?(confirm|continue|resume)|esc (to )?(cancel|(go )?back))",
        submit=_queue_key(folder),
        # While Codex loads, its box keeps a paste but drops the Tab that would submit it.
        reports_ready=True,
    )


def _queue_key(folder: Path) -> str:
    """The key that queues a prompt. Never Enter, which would approve a dialog that just opened."""
    keymap = at(Document(folder / "config.toml", Syntax.TOML).peek(), "tui", "keymap")
    bound = (at(keymap, context, "queue") for context in ("composer", "global"))
    keys = one_or_many(next((each for each in bound if each is not None), "tab"))
    return submit_key("tab", (key for key in keys if key_name(key) != "return"))

"""How Codex looks in a terminal, and which key sends its input box."""

from ding.profiles import Box, Profile

PROFILE = Profile(
    name="codex",
    programs=("codex",),
    box=Box("› ", shows_cursor=True),
    working=r".*esc to interrupt",
    dialog=r"(?i).*(enter (to )?(confirm|continue|resume)|esc (to )?(cancel|(go )?back))",
    submit="tab",  # Enter would approve a dialog that came up in the same instant
    reports_ready=True,  # the box that it draws while it loads keeps a paste, and drops the Tab
)

"""How Copilot CLI looks in a terminal, and what its input box does to a paste."""

from ding.terminal.profiles import Box, Profile

PROFILE = Profile(
    name="copilot",
    programs=("copilot",),
    box=Box(r"❯ "),
    working=r".*([◉●○◎] (Working|Cancel)|esc (esc|again to) (interrupt|edit prompt))",
    dialog=r".*\besc (to )?cancel",
    submits_apart=True,
    # Two presses of Esc, encoded so that they cannot be read as one, however late Copilot reads.
    interrupt="\x1b[27u" * 2,
    draft_in_turn=r".*esc .* · ctrl\+\w+ enqueue",
    modes=(
        {mode.lower(): f"(.* ·)? {mode} · " for mode in ("Interactive", "Plan", "Autopilot")},
        {"manual": ".* · Manual Approval", "all": ".* · Allow All"},
        # With --allow-all-tools the footer says Manual Approval. Only a message shows a change.
        {"revoked": " ● Permission policy: Manual Approval", "granted": ".* · Allow All"},
    ),
    mode_rows_above=6,
)
# Bytes. Copilot saves a larger paste to a file, and gives the model only the file's name.
_LARGEST_PASTE = 20_000


def paste_objection(text: str) -> str:
    if text.lstrip().startswith(("&", "$")):
        return "Copilot CLI takes a leading & or $ for a command"
    if len(text.encode()) > _LARGEST_PASTE:
        return f"Copilot CLI turns a paste of over {_LARGEST_PASTE:,} bytes into a file"
    return ""

"""How Claude Code looks in a terminal, and which key sends its input box."""

from ding.profiles import Box, Profile

PROFILE = Profile(
    name="claude-code",
    programs=("claude", "claude-code"),
    box=Box("❯\N{NO-BREAK SPACE}"),  # history and menus have an ordinary space
    working=r".*esc to interrupt",
    dialog=r"(?i).*(esc to (cancel|close|decline|exit)|enter to (confirm|resume))",
    reports_ready=True,
)

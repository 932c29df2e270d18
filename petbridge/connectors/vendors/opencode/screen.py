"""How OpenCode looks in a terminal, and which key sends its input box."""

from ding.profiles import Box, Profile

PROFILE = Profile(
    name="opencode",
    programs=("opencode", "opencode-ai"),
    box=Box(
        r" *┃  ",
        barred=True,
        shows_cursor=True,
        placeholder=r"Ask anything(…|\.\.\.) ",
        other_mode=r".*esc exit shell mode",
    ),
    working=r".*esc (again to )?interrupt",
    dialog=r".*(enter confirm|esc dismiss)",
    turn_start_seconds=20.0,  # its first prompt waits for a conversation to be set up
)

"""How Gemini CLI looks in a terminal, and which key sends its input box."""

from ding.profiles import Box, Profile

PROFILE = Profile(
    name="gemini",
    programs=("gemini", "gemini-cli"),
    box=Box(
        r"[ │] ?[>*] ",
        placeholder=r" +Type your message or @path/to/file[ │]*$",
        status_rows_above=4,
    ),
    working=r".*\(esc to cancel, \d",
    dialog=r".*\(Press Esc to close\)",
    submits_apart=True,  # else it submits the box as it was before the paste
)

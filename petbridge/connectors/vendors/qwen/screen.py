"""How Qwen Code looks in a terminal."""

from ding.terminal.profiles import Box, Profile

PROFILE = Profile(
    name="qwen",
    programs=("qwen", "qwen-code"),
    box=Box(r"[>*] ", placeholder=r"[ \u200b]*Type your message", status_rows_above=4),
    working=r".*· esc to cancel\)",
    dialog=r".*(Waiting for user confirmation|Esc(:| to) (cancel|close))",
    submits_apart=True,
    modes=(
        {
            "plan": r"\W*plan mode",
            "default": r"\W*Ask permissions",
            "auto-edit": r"\W*auto-accept edits",
            "auto": r"\W*Auto mode",
            "yolo": r"\W*YOLO mode",
        },
    ),
)

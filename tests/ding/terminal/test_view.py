"""Screens as the real programs draw them. `^` marks the cursor, and braces hold dim text."""

import pytest

from ding.terminal.profiles import choose_profile, profile_named
from ding.terminal.screen import Screen
from ding.terminal.view import read_screen
from petbridge.connectors.registry import profiles

PROFILES = profiles()
RULE = "─" * 30
CODEX_FOOTER = "\n\n  model · ~/project\n  ? for shortcuts"
HIDE = "\x1b[?25l"


def claude(box, footer="? for shortcuts"):
    return f"{HIDE}❯ 1. a past prompt\n{RULE}\n❯\xa0{box}\n{RULE}\n  {footer}"


def opencode(box, footer="ctrl+p commands"):
    return f"  ┃\n{box}\n  ┃\n  ┃  Build · a\n  ╹{'▀' * 20}\n   {footer}"


@pytest.mark.parametrize(
    ("profile", "view", "drawing"),
    [
        ("codex", "empty", "› 1. old\n  2. list\n\n› ^{Ask Codex}" + CODEX_FOOTER),
        ("codex", "empty", "esc to interrupt, esc to cancel\n› ^{Ask Codex}" + CODEX_FOOTER),
        ("codex", "draft", "› ^half" + CODEX_FOOTER),
        ("codex", "draft", "›  ^" + CODEX_FOOTER),
        ("codex", "draft", "› ^\n\n  further down" + CODEX_FOOTER),
        ("codex", "draft", "› 1. first\n  2. esc to cancel^\n\n  model"),
        ("codex", "working", "› ^{Ask Codex}\n\n  esc to interrupt"),
        ("codex", "dialog", HIDE + "› 1. Yes\n  2. No^"),
        ("codex", "dialog", HIDE + "› old\n  Pick\n  enter select · esc back^"),
        ("codex", "dialog", " Type to search^\n enter resume   esc start new\n ctrl+o view"),
        ("codex", "unknown", HIDE + "› old\n  a transcript^"),
        ("codex", "unknown", "› \n$ ^"),
        ("claude-code", "empty", claude("^")),
        ("claude-code", "empty", claude('^{Try "日本語 tests"}')),
        ("claude-code", "draft", claude("^{日本語}x")),
        ("claude-code", "draft", claude("^\n  second")),
        ("claude-code", "draft", claude("first\n  ^")),
        ("claude-code", "working", claude("^", "esc to interrupt")),
        ("claude-code", "dialog", "Resume\n ❯ one\n   two\n Esc to cancel^"),
        ("claude-code", "dialog", "  Resume session\n  ⌕ ^\n  ❯ one\n  to rename · esc to close"),
        ("claude-code", "unknown", f"❯ old\n{RULE}\n!\xa0^\n{RULE}"),
        ("gemini", "empty", " > ^  Type your message or @path/to/file\n\n folder\n ~"),
        ("gemini", "draft", " > ^Type your message\n\n folder\n ~"),
        ("gemini", "working", f" ⠋ Thinking (esc to cancel, 2s)\n{RULE}\n > ^"),
        ("gemini", "dialog", "│ ● 1. Allow once\n│   2. No\n^"),
        ("opencode", "empty", opencode("  ┃  ^" + " " * 25 + "sidebar")),
        ("opencode", "draft", opencode("  ┃  first\n  ┃  ^")),
        ("opencode", "working", opencode("  ┃  ^", "esc interrupt")),
        ("opencode", "unknown", opencode("  ┃  ^", "esc exit").replace("Build · a", "Shell")),
        ("codex", "unknown", "› ^{Ask a follow-up question}\n\n  project · Agent"),
        ("claude-code", "unknown", claude("^{Message @general-purpose…}")),
        ("claude-code", "unknown", claude("^", "◯ main\n  ● general-purpose  look")),
        ("claude-code", "empty", claude("^", "● main\n  ◯ general-purpose  look")),
        ("claude-code", "dialog", "Resume\n ❯ one\n tab to amend · esc to\n cancel^"),
        ("gemini", "empty", " > ^  Type your message or\n   @path/to/file\n\n folder\n ~"),
        ("gemini", "empty", f" > ^  Press 'i' for INSERT\n   mode.\n{RULE}\n [NORMAL]"),
        ("gemini", "working", f" ⠋ Thinking... (esc to\n cancel, 2s)\n{RULE}\n > ^"),
        ("opencode", "unknown", "  ┃  old   ^Search\n\n" + opencode("  ┃")),
        ("pi", "empty", f"an old reply\n{RULE}\n^\n{RULE}\n~/project"),
        ("pi", "draft", f"{RULE}\nfirst\n^\n{RULE}\n~/project"),
        ("pi", "draft", f"{RULE}\n^\nfurther down\n{RULE}\n~/project"),
        ("pi", "dialog", f"{RULE}\n → Yes\n   No\n escape/ctrl+c cancel\n{RULE}\n~\nmodel^"),
        ("pi", "unknown", f"{RULE}\n\n{RULE}\n~/project\n^"),
        ("qwen", "empty", f"{RULE}\n> ^  Type your message or @path/to/file\n{RULE}\n  ➜ project"),
        ("qwen", "working", f"  ⠙ Thinking (5s · esc to cancel)\n{RULE}\n> ^\n{RULE}"),
        ("qwen", "unknown", f"{RULE}\n! ^\n{RULE}"),
        ("plain", "dialog", "> 1. Yes\n  2. No\n^"),
        ("plain", "unknown", "> 1. Yes\n  2. No\n" + "more\n" * 6 + "^"),
        (None, "unknown", "1. a list\n2. in a file\n› ^"),
    ],
)
def test_what_a_screen_shows(profile, view, drawing):
    for mark, sequence in {"\n": "\r\n", "^": "\x1b7", "{": "\x1b[2m", "}": "\x1b[m"}.items():
        drawing = drawing.replace(mark, sequence)
    screen = Screen(60, 12)
    screen.feed(drawing.encode() + b"\x1b8")
    assert read_screen(screen, profile_named(PROFILES, profile)).view == view


@pytest.mark.parametrize(
    ("named", "app", "command", "expected"),
    [
        ("plain", "codex", "claude", "plain"),
        (None, "codex", "claude", "codex"),
        (None, "", "/usr/bin/claude -c", "claude-code"),
        (None, "", "env A=b npx -y @openai/codex@latest", "codex"),
        (None, "plain", "vim codex", None),
    ],
)
def test_a_profile_is_chosen_by_flag_then_report_then_command(named, app, command, expected):
    assert choose_profile(PROFILES, named, app, command.split()) is profile_named(
        PROFILES, expected
    )

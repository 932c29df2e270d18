"""How each program shows its input box, and how it takes a notice."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Flag:
    text: str
    reason: str
    unless: frozenset[str]  # arguments with which the program does not take it
    valued: frozenset[str]  # options whose value may look like one of those

    def suits(self, arguments: Sequence[str]) -> bool:
        pairs = itertools.pairwise(["", *arguments])
        words = {word.partition("=")[0] for before, word in pairs if before not in self.valued}
        return not words & self.unless


@dataclass(frozen=True)
class Box:
    """An input box. Dim text in it is a placeholder, not a draft."""

    prompt: re.Pattern[str]  # matches its first row, up to where a draft begins
    barred: bool = False  # whether every row has that mark
    shows_cursor: bool = False
    placeholder: re.Pattern[str] | None = None  # one that is not dim
    other_mode: re.Pattern[str] | None = None  # matches a row below it while it takes no prompts
    status_rows_above: int = 0


@dataclass(frozen=True)
class Profile:
    name: str  # also the `app` of its OSC 7501 reports
    programs: tuple[str, ...] = ()
    box: Box | None = None  # with none, quiet is all there is to go by
    working: re.Pattern[str] | None = None  # matches a row next to the box
    dialog: re.Pattern[str] | None = None  # matches one of the last rows
    submit: bytes = b"\r"
    submits_apart: bool = False  # whether that key must wait for the paste to be drawn
    reports_ready: bool = False  # whether its first OSC 7501 report says that it takes prompts
    # For how long its box may be empty between a prompt and any sign of the turn.
    turn_start_seconds: float = 3.0
    own_flag: Flag | None = None


# Subcommands that open no interface, and ways of asking for the shared daemon.
_NOT_A_CODEX_OF_ITS_OWN = """
    agents exec e review login logout mcp plugin app-server remote-control completion update doctor
    sandbox debug queue archive delete migrate-rollouts migrate-nfs-db unarchive exec-server
    features help --remote --cloud
"""
CODEX = Profile(
    name="codex",
    programs=("codex",),
    box=Box(re.compile(r"› "), shows_cursor=True),
    working=re.compile(r".*esc to interrupt"),
    dialog=re.compile(
        r".*(enter (to )?(confirm|continue|resume)|esc (to )?(cancel|(go )?back))", re.I
    ),
    submit=b"\t",  # Enter would approve a dialog that came up in the same instant
    reports_ready=True,  # the box that it draws while it loads keeps a paste, and drops the Tab
    own_flag=Flag(
        "--no-daemon",
        "its hooks belong to this session",
        unless=frozenset(_NOT_A_CODEX_OF_ITS_OWN.split()),
        valued=frozenset(["-p", "--profile", "-C", "--cd", "--add-dir", "--enable", "--disable"]),
    ),
)
CLAUDE_CODE = Profile(
    name="claude-code",
    programs=("claude", "claude-code"),
    box=Box(re.compile("❯\N{NO-BREAK SPACE}")),  # history and menus have an ordinary space
    working=re.compile(r".*esc to interrupt"),
    dialog=re.compile(r".*(esc to (cancel|close|decline|exit)|enter to (confirm|resume))", re.I),
    reports_ready=True,
)
GEMINI = Profile(
    name="gemini",
    programs=("gemini", "gemini-cli"),
    box=Box(
        re.compile(r"[ │] ?[>*] "),
        placeholder=re.compile(r" +Type your message or @path/to/file[ │]*$"),
        status_rows_above=4,
    ),
    working=re.compile(r".*\(esc to cancel, \d"),
    dialog=re.compile(r".*\(Press Esc to close\)"),
    submits_apart=True,  # else it submits the box as it was before the paste
)
OPENCODE = Profile(
    name="opencode",
    programs=("opencode", "opencode-ai"),
    box=Box(
        re.compile(r" *┃  "),
        barred=True,
        shows_cursor=True,
        placeholder=re.compile(r"Ask anything(…|\.\.\.) "),
        other_mode=re.compile(r".*esc exit shell mode"),
    ),
    working=re.compile(r".*esc (again to )?interrupt"),
    dialog=re.compile(r".*(enter confirm|esc dismiss)"),
    turn_start_seconds=20.0,  # its first prompt waits for a conversation to be set up
)
PLAIN = Profile(name="plain")
PROFILES = {profile.name: profile for profile in (CODEX, CLAUDE_CODE, GEMINI, OPENCODE, PLAIN)}
_LAUNCHERS = ("env", "npx", "bunx", "node")


def program_part(command: Sequence[str]) -> Sequence[str]:
    """Up to the program's name. Sees through `env A=b codex` and `npx -y @openai/codex`."""
    for index, word in enumerate(command):
        if not (os.path.basename(word) in _LAUNCHERS or word.startswith("-") or "=" in word):
            return command[: index + 1]
    return command


def profile_of_command(command: Sequence[str]) -> Profile | None:
    word = "".join(program_part(command)[-1:])
    program = os.path.basename(word).partition("@")[0].removesuffix(".js")
    return next((profile for profile in PROFILES.values() if program in profile.programs), None)


def choose_profile(named: str | None, app: str, command: Sequence[str]) -> Profile | None:
    """By `--profile`, else by the program's own report, else by its command."""
    if named:
        return PROFILES[named]
    reported = PROFILES.get(app)
    return reported if reported and reported.box else profile_of_command(command)

"""How each program shows its input box, and how it takes a notice. Data only."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Flag:
    text: str
    reason: str
    unless: frozenset[str]  # arguments with which the program does not take it


@dataclass(frozen=True)
class Profile:
    name: str  # also the `app` of its OSC 7501 reports
    programs: tuple[str, ...] = ()
    # Matches the cursor's row up to where a draft begins. With none, go by quiet alone.
    prompt: re.Pattern[str] | None = None
    working: re.Pattern[str] | None = None  # matches a row below the input box
    dialog: re.Pattern[str] | None = None  # matches one of the last rows
    submit: bytes = b"\r"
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
    prompt=re.compile(r"› "),
    working=re.compile(r".*esc to interrupt"),
    dialog=re.compile(r".*(enter to (confirm|continue|submit)|esc to (cancel|go back))", re.I),
    submit=b"\t",  # Enter would approve a dialog that came up in the same instant
    own_flag=Flag(
        "--no-daemon",
        "its hooks belong to this session",
        unless=frozenset(_NOT_A_CODEX_OF_ITS_OWN.split()),
    ),
)
CLAUDE_CODE = Profile(
    name="claude-code",
    programs=("claude", "claude-code"),
    prompt=re.compile(r"❯[\xa0]"),  # history and menus have an ordinary space
    working=re.compile(r".*esc to interrupt"),
    dialog=re.compile(r".*esc to (cancel|decline|exit)", re.I),
)
PLAIN = Profile(name="plain")
PROFILES = {profile.name: profile for profile in (CODEX, CLAUDE_CODE, PLAIN)}
_LAUNCHERS = ("env", "npx", "bunx", "node")


def profile_of_command(command: Sequence[str]) -> Profile | None:
    """Sees through `env A=b codex` and `npx -y @openai/codex@latest`."""
    for word in command:
        program = os.path.basename(word).partition("@")[0].removesuffix(".js")
        if not (program in _LAUNCHERS or word.startswith("-") or "=" in word):
            return next((each for each in PROFILES.values() if program in each.programs), None)
    return None


def choose_profile(named: str | None, app: str, command: Sequence[str]) -> Profile | None:
    """By `--profile`, else by the program's own report, else by its command."""
    if named:
        return PROFILES[named]
    reported = PROFILES.get(app)
    return reported if reported and reported.prompt else profile_of_command(command)

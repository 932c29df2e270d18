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
    # Matches the cursor's row up to where a draft begins. With none, quiet is all there is to go by.
    prompt: re.Pattern[str] | None = None
    working: re.Pattern[str] | None = None  # sought in the rows around the input box
    dialog: re.Pattern[str] | None = None  # sought in the last rows
    submit: bytes = b"\r"
    own_flag: Flag | None = None


CODEX = Profile(
    name="codex",
    programs=("codex",),
    prompt=re.compile(r"›( |$)"),
    submit=b"\t",  # Enter would approve a dialog that came up in the same instant
    own_flag=Flag("--no-daemon", "its hooks belong to this session", frozenset()),
)
PROFILES = {profile.name: profile for profile in (CODEX,)}


def profile_of_command(command: Sequence[str]) -> Profile | None:
    program = os.path.basename(command[0]) if command else ""
    return next((profile for profile in PROFILES.values() if program in profile.programs), None)

"""A profile says how a program shows its input box, and how it takes a notice.

Profiles are plain data that whoever starts a session hands to its host. A pattern is a regular
expression that is matched from the start of a row; an empty one matches nothing.
"""

import os
import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple

from ding.errors import UserError
from ding.terminal.keys import key_bytes


class Box(Struct, frozen=True, omit_defaults=True):
    """An input box. Dim text in it is a placeholder, not a draft."""

    # Matches the box's first row, up to where a draft begins. Empty if the box is only bare rows
    # between two horizontal rules.
    prompt: str
    barred: bool = False  # whether every row of the box starts with `prompt`
    shows_cursor: bool = False
    placeholder: str = ""  # matches a placeholder that is not dim
    # Matches the box's first row, or a row below the box, in a mode where typed text would not go
    # to the main conversation.
    other_mode: str = ""
    # Matches the label below the main box, where only that tells it from a subagent's box. Once the
    # label has been seen, a box without it takes no notice until a turn begins there.
    main_label: str = ""
    status_rows_above: int = 0


class Profile(Struct, frozen=True, omit_defaults=True):
    name: str  # also the `app` of its OSC 7501 reports
    programs: tuple[str, ...] = ()
    box: Box | None = None  # without a box, the gate can only wait for output to stop
    working: str = ""  # matches a row next to the box
    hides_box_to_work: bool = False  # whether a missing box means that the program is working
    # Whether only the screen shows a turn. A quick turn may then never be drawn as running.
    has_screen_alone: bool = False
    dialog: str = ""  # matches one of the last rows
    submit: str = "return"  # a key's name, as `pty send` takes it; empty if none will do
    submits_apart: bool = False  # whether that key must wait for the paste to be drawn
    reports_ready: bool = False  # whether the first OSC 7501 report means it is ready for prompts
    # Matches the message of a `working` report that the program sends after its turn is over.
    done_message: str = ""
    # How long the box may be empty between a prompt and the first sign of its turn.
    turn_start_seconds: float = 3.0
    # The keys to type, once, to end a turn if a single Esc does not. They could erase a draft, so
    # they are not typed while a row matches `draft_in_turn`.
    interrupt: str = ""
    draft_in_turn: str = ""
    # With one of these arguments the program shows its box too early. It is then ready only once a
    # row has matched `loaded`.
    loads_after: tuple[str, ...] = ()
    loaded: str = ""
    # Groups of modes that exclude each other, each mode by its name. Its pattern matches a row
    # below the box, or one of the `mode_rows_above` rows with text above it.
    modes: tuple[dict[str, str], ...] = ()
    mode_rows_above: int = 0


# For any program that reads lines. Every session has it.
PLAIN = Profile(name="plain")
_LAUNCHERS = ("env", "npx", "bunx", "node")
# Nix and other packagers rename a program, and put a script with its name in front of it.
_WRAPPED = re.compile(r"^\.+|([-_](unwrapped|wrapped|raw|real|bin)_*)+$|\.(exe|js)$")


def program_name(path: str) -> str:
    """`claude` for `/nix/store/…/.claude-unwrapped`, and `codex` for `@openai/codex@latest`."""
    return _WRAPPED.sub("", os.path.basename(path).partition("@")[0])


def program_part(command: Sequence[str]) -> Sequence[str]:
    """The command up to the program's name. Sees through `env A=b codex` and `npx -y PACKAGE`."""
    for index, word in enumerate(command):
        if not (os.path.basename(word) in _LAUNCHERS or word.startswith("-") or "=" in word):
            return command[: index + 1]
    return command


def profile_named(profiles: Sequence[Profile], name: str) -> Profile | None:
    return next((profile for profile in (*profiles, PLAIN) if profile.name == name), None)


def profile_of_command(profiles: Sequence[Profile], command: Sequence[str]) -> Profile | None:
    program = program_name("".join(program_part(command)[-1:]))
    return next((profile for profile in profiles if program in profile.programs), None)


def choose_profile(
    profiles: Sequence[Profile], named: str | None, app: str, command: Sequence[str]
) -> Profile | None:
    """Picks a profile by `--profile`, else by the program's own report, else by its command."""
    if named:
        return profile_named(profiles, named)
    reported = profile_named(profiles, app)
    return reported if reported and reported.box else profile_of_command(profiles, command)


def check_profile(profile: Profile) -> None:
    """Raises UserError for a profile that would fail inside a session host."""
    box = profile.box or Box("")
    try:
        if profile.submit:
            key_bytes(profile.submit)
        own = (profile.working, profile.dialog, profile.done_message, profile.loaded)
        modes = (pattern for group in profile.modes for pattern in group.values())
        for pattern in (*own, *modes, profile.draft_in_turn, *astuple(box)):
            if isinstance(pattern, str):
                re.compile(pattern)
    except re.error as error:
        problem = f"{error.pattern!r} is not a regular expression: {error}."
        raise UserError(f"In profile {profile.name}, {problem}") from None

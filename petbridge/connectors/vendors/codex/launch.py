"""How a session runs Codex: as the client of an app-server of its own, where that changes nothing.

By default Codex joins a daemon that every terminal shares, whose hooks cannot tell sessions apart.
With `--remote` it refuses some flags and silently drops others. So `--remote` is used only when
every flag is known to work with it, and any other command gets `--no-daemon`.
"""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ding.session.info import Launch
from petbridge.connectors.checkouts import main_checkout, repository_of
from petbridge.connectors.install.codex_trust import hook_hash, snake_case
from petbridge.connectors.install.parts import Feature, Part
from petbridge.connectors.launching import LaunchRequest, Plan
from petbridge.connectors.vendors.codex import rollout
from petbridge.connectors.vendors.codex.arguments import COMMAND_LINE, config_flag

# Subcommands that open no conversation in this terminal, and flags that choose another server.
_LEFT_ALONE = {
    *f"{COMMAND_LINE.headless} {COMMAND_LINE.subcommands}".split(),
    *("--remote", "--cloud", "--help", "-h", "--version", "-V"),
}
_SHORT = {
    "-a": "--ask-for-approval",
    "-C": "--cd",
    "-c": "--config",
    "-m": "--model",
    "-s": "--sandbox",
}
# The terminal and the app-server both read the settings, so both are given these flags.
_SETTINGS = {"--config", "--enable", "--disable"}
_HOLD_ON_RESUME = {"--cd", "--model", "--no-alt-screen", "--last"}
_HOLD = {
    *_HOLD_ON_RESUME,
    *_SETTINGS,
    *("--ask-for-approval", "--sandbox", "--approve-for-me"),
    *("--dangerously-bypass-approvals-and-sandbox", "--yolo"),
}
# The path that Codex gives as the source of a hook that was set with `-c`.
_FLAGS_FILE = "/<session-flags>/config.toml"
# Without this, a server names its threads' origin after its first client, which may be the hub.
_SERVER_ENV = {"CODEX_INTERNAL_ORIGINATOR_OVERRIDE": "codex-tui"}


class Reading(NamedTuple):
    subcommand: str
    # Each flag by its long name, with its value if it takes one.
    flags: list[tuple[str, str]]
    # The subcommand, a conversation's id and the prompt: whichever of them there are.
    words: list[str]

    @property
    def names(self) -> set[str]:
        return {self.subcommand, *dict(self.flags)}

    def value(self, flag: str) -> str | None:
        return dict(self.flags).get(flag)


def read_arguments(arguments: Sequence[str]) -> Reading:
    given = list(COMMAND_LINE.split(arguments))
    line = Reading(COMMAND_LINE.subcommand(given), [], [])
    for option, (first, *values) in given:
        if not option:
            line.words.append(first)
        elif option != "--":
            value = values[0] if values else first.removeprefix(option).removeprefix("=")
            line.flags.append((_SHORT.get(option, option), value))
    return line


def joins_daemon(line: Reading) -> bool:
    """Whether a Codex with this command line is a terminal of the shared daemon."""
    if (remote := line.value("--remote")) is not None:
        return remote == "unix://"
    apart = {*_LEFT_ALONE, *_SETTINGS, "--no-daemon"} - {"agents"}
    return not apart & line.names


def plan(wish: LaunchRequest, parts: Sequence[Part], codex_home: Path) -> Plan | None:
    line = read_arguments(wish.arguments)
    if _LEFT_ALONE & line.names:
        return None
    usage = wish.usage()
    ours = _as_flags(part for part in parts if part.feature in wish.connect)
    apart = ["--no-daemon"] * ("--no-daemon" in usage and "--no-daemon" not in wish.arguments)
    command = (*wish.program, *apart, *ours, *wish.arguments)
    alone = Launch(command, brings_tools=Feature.MCP in wish.connect)
    if wish.channel and "unix://PATH" in usage:
        if not (obstacle := _obstacle(line, wish.cwd, codex_home)):
            trust = _inherited_trust(line.value("--cd") or wish.cwd, codex_home)
            return Plan(_with_server(wish, line, [*ours, *trust], alone))
        reason = f"its hooks belong to this session: {obstacle} rules out an app-server of its own"
    else:
        reason = "its hooks belong to this session"
    note = f"Added --no-daemon, so that {reason} (--as-is leaves it out)." if apart else ""
    return Plan(alone, note)


def _with_server(wish: LaunchRequest, line: Reading, ours: list[str], fallback: Launch) -> Launch:
    address = f"unix://{wish.socket}"
    # Without a folder, Codex would not ask whether the user trusts it.
    folder = ["-C", wish.cwd] * (line.value("--cd") is None)
    theirs = [f"{flag}={value}" for flag, value in line.flags if flag in _SETTINGS]
    return Launch(
        (*wish.program, "--remote", address, *folder, *wish.arguments),
        companion=(*wish.program, "app-server", "--listen", address, *ours, *theirs),
        companion_env=_SERVER_ENV,
        fallback=fallback,
        brings_tools=fallback.brings_tools,
    )


def _inherited_trust(folder: str, codex_home: Path) -> list[str]:
    """Flags that trust a worktree of a trusted checkout, as Codex does except under `--remote`."""
    main, real = main_checkout(folder), Path(folder).resolve()
    own = {str(real), str(repository_of(real))}
    try:
        projects = tomllib.loads((codex_home / "config.toml").read_text("utf-8-sig"))["projects"]
        is_trusted = projects[str(main)]["trust_level"] == "trusted"
    except (OSError, ValueError, KeyError, TypeError):
        return []
    # The user's own trust setting for the worktree takes precedence.
    if not is_trusted or str(main) in own or own & projects.keys():
        return []
    trusted = {path: {"trust_level": "trusted"} for path in sorted(own)}
    return [config_flag("projects", trusted)]


def _obstacle(line: Reading, cwd: str, codex_home: Path) -> str:
    """The part of the command that `--remote` would refuse or change, if any."""
    subcommand, others = line.subcommand, line.words[1:]
    if subcommand == "fork":
        return subcommand
    holding = _HOLD_ON_RESUME if subcommand == "resume" else _HOLD
    if flag := next((flag for flag, _ in line.flags if flag not in holding), ""):
        return flag
    if (folder := line.value("--cd")) is not None:
        return "" if os.path.isabs(folder) else "a relative --cd"
    # Codex would ask whether to use the conversation's folder or this one, but our `-C` stops that.
    named = subcommand == "resume" and others and line.value("--last") is None
    if named and _folder_of(others[0], codex_home) != os.path.realpath(cwd):
        return "a conversation from another folder"
    return ""


def _folder_of(conversation: str, codex_home: Path) -> str | None:
    if not re.fullmatch(r"[0-9a-f-]{36}", conversation):
        return None
    path = rollout.find(codex_home, conversation)
    return os.path.realpath(folder) if path and (folder := rollout.folder_of(path)) else None


def _as_flags(parts: Iterator[Part]) -> list[str]:
    """What `agent add` would write, as `-c` flags, which also mark only these hooks as trusted."""
    settings: dict[str, Any] = {}
    trusted = {}
    for part in parts:
        match part.keys:
            case ["hooks", event]:
                settings[f"hooks.{event}"] = [{"hooks": [part.value]}]
                key = f"{_FLAGS_FILE}:{snake_case(event)}:0:0"
                trusted[key] = {"trusted_hash": hook_hash(snake_case(event), part.value)}
            case ["mcp_servers", name]:
                settings[f"mcp_servers.{name}"] = part.value
    if trusted:
        settings["hooks.state"] = trusted
    return [config_flag(key, value) for key, value in settings.items()]

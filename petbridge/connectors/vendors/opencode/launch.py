"""How a session runs OpenCode: with extra settings files, which it merges with the user's."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from ding.session.info import Launch
from petbridge.connectors import script
from petbridge.connectors.install.documents import Data, Syntax
from petbridge.connectors.install.parts import Feature, Part, own_file
from petbridge.connectors.launching import LaunchRequest, Plan, write_files


def plan(wish: LaunchRequest, vendor: str, folder: Path, parts: Sequence[Part]) -> Plan | None:
    """`parts` are what `agent add` would put in `folder`, which is petbridge's own."""
    main = f"{vendor}.json"
    # For each usual settings file, the variable that names an extra file of that kind.
    variables = {main: f"{vendor.upper()}_CONFIG", "tui.json": f"{vendor.upper()}_TUI_CONFIG"}
    settings: dict[str, Data] = {name: {} for name in variables}
    for part in parts:
        name = part.document.path.name
        if name in settings and (
            wish.channel if name == "tui.json" else part.feature in wish.connect
        ):
            part.add(settings[name])
    if Feature.HOOKS in wish.connect:
        settings[main]["plugin"] = [(folder / "plugins/petbridge.js").as_uri()]
    if not any(settings.values()):
        return None
    script.install(wish.setup.home)
    write_files(p for p in parts if p.document.syntax is Syntax.TEXT and p.feature is Feature.HOOKS)
    env, taken = {}, []
    for name, variable in variables.items():
        if settings[name] and _is_set_by_user(variable, wish, folder):
            taken.append(variable)
        elif settings[name]:
            # Name the file after its keys: sessions with other settings may be running or
            # restarted.
            env[variable] = str(folder / "-".join([*sorted(settings[name]), name]))
            write_files([own_file(Path(env[variable]), json.dumps(settings[name]))])
    brings_tools = Feature.MCP in wish.connect and variables[main] in env
    note = f"You set {' and '.join(taken)}, so run `petbridge agent add {vendor}` to connect it."
    launch = Launch((*wish.program, *wish.arguments), env, brings_tools=brings_tools)
    return Plan(launch, note if taken else "")


def _is_set_by_user(variable: str, wish: LaunchRequest, folder: Path) -> bool:
    value = os.environ.get(variable)
    is_theirs = bool(value) and Path(value or "").parent != folder
    return is_theirs or any(word.startswith(f"{variable}=") for word in wish.program)

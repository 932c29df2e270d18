"""Finding ZCode's runtime and its provider files. The variables are codex-zcode-bridge's."""

from collections.abc import Mapping
from pathlib import Path

from petbridge.connectors.payload import at, parse
from petbridge.connectors.workers.types import Failed, Launch
from petbridge.settings.workers import Worker

# Where the desktop app keeps its resources: macOS, the .deb, and distributions' own packages.
RESOURCES = (
    "/Applications/ZCode.app/Contents/Resources",
    "~/Applications/ZCode.app/Contents/Resources",
    "/opt/ZCode/resources",
    "/usr/share/zcode/resources",
    "/usr/lib/zcode/resources",
    "/usr/lib/zcode",
    "~/.local/share/zcode/resources",
)
_BUILTIN = "ZCODE_BUILTIN_PROVIDER_CONFIG_FILE"
_PERSONAL = "ZCODE_PERSONAL_PROVIDER_CONFIG_FILE"
_DATA = "ZCODE_DATA_BASE_DIR"


def launch_zcode(worker: Worker, env: Mapping[str, str]) -> Launch:
    command = list(worker.command) or _installed(env)
    if "app-server" not in command:
        command += ["app-server", "--stdio"]
    # The desktop app's bundle must be told where its provider files are; a `zcode` command need
    # not.
    bundle = next((Path(part) for part in command if part.endswith("zcode.cjs")), None)
    if bundle is None:
        return Launch(command, {})
    data = Path(env.get(_DATA) or _data_folder(env))
    builtin = env.get(_BUILTIN) or bundle.parent.parent / "config/provider/zcode-builtin.json"
    personal = env.get(_PERSONAL) or data / ".zcode/v2/provider_config.json"
    _check(Path(builtin), _BUILTIN, "config")
    _check(Path(personal), _PERSONAL, "config", "providerConfigRules", "providerRules")
    return Launch(command, {_BUILTIN: str(builtin), _PERSONAL: str(personal), _DATA: str(data)})


def _installed(env: Mapping[str, str]) -> list[str]:
    bundles = (Path(folder, "glm/zcode.cjs").expanduser() for folder in RESOURCES)
    bundle = env.get("ZCODE_BRIDGE_ZCODE_CJS") or next(filter(Path.is_file, bundles), None)
    if bundle and not Path(bundle).is_file():
        raise Failed("runtime_not_found", f"ZCODE_BRIDGE_ZCODE_CJS names no file: {bundle}.")
    return [env.get("ZCODE_BRIDGE_NODE") or "node", str(bundle)] if bundle else ["zcode"]


def _data_folder(env: Mapping[str, str]) -> Path:
    """The folder that holds `.zcode`, which the desktop app lets its user move."""
    if home := env.get("ZCODE_HOME"):
        return Path(home).parent
    settings = Path.home() / ".zcode/v2/setting.json"
    moved = at(parse(settings.read_bytes()), "dataBaseDir") if settings.is_file() else None
    return Path(moved) if isinstance(moved, str) and moved.startswith("/") else Path.home()


def _check(file: Path, variable: str, *keys: str) -> None:
    fix = f"Set up a provider in ZCode, or set {variable} in the worker's env."
    if not file.is_file():
        raise Failed("provider_config_missing", f"ZCode's {file} does not exist. {fix}")
    if not at(parse(file.read_bytes()), *keys):
        raise Failed("provider_config_invalid", f"ZCode's {file} has no {keys[-1]}. {fix}")

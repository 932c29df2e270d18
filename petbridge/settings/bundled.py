"""Finds `hooks/`, `firmware/` and `bridge.toml`: inside the package once built, else beside it."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def bundled(name: str) -> Path:
    built = _PACKAGE / "_bundled"
    return (built if built.is_dir() else _PACKAGE.parent) / name

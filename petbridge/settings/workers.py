"""The `[[worker]]` tables."""

from pathlib import Path
from typing import Literal

from petbridge.settings.fields import Count, Table


class Worker(Table, frozen=True, kw_only=True):
    name: str
    kind: Literal["acp", "codex", "zcode"]
    command: tuple[str, ...] = ()
    permissions: Literal["ask", "delegator", "allow"] = "ask"
    roots: tuple[Path, ...] = ()
    max_tasks: Count = 2

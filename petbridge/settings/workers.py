"""The `[[worker]]` tables."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import force_setattr

from petbridge.settings.fields import Secret, Span, Table

LONGEST_TASK = 4 * 3600


class Worker(Table, frozen=True, kw_only=True):
    name: str
    # "acp", or the name of a connector that supports tasks. Defaults to `name`.
    kind: str = ""
    command: tuple[str, ...] = ()
    env: dict[str, Secret] = field(default_factory=dict)
    permissions: Literal["ask", "delegator", "allow"] = "ask"
    roots: tuple[Path, ...] = ()
    max_tasks: Annotated[int, Meta(ge=1, le=64)] = 2
    max_subtasks: Annotated[int, Meta(ge=0, le=100)] = 0
    timeout: Span = Span(3600)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", self.name):
            raise ValueError('name must be 1 to 64 letters, digits, "-" or "_"')
        force_setattr(self, "kind", self.kind or self.name)
        if self.kind == "acp" and not self.command:
            raise ValueError('an acp worker needs a command, such as ["opencode", "acp"]')
        if not 1 <= self.timeout <= LONGEST_TASK:
            raise ValueError('timeout must be from "1s" to "4h"')

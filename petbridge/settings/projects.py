"""`[[project]]`: the commands of one repository."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from petbridge.settings.fields import Span, Table

Command = Annotated[str, Meta(max_length=4096)]


class Project(Table, frozen=True, kw_only=True):
    # The repository's main checkout.
    path: Path
    setup: Command = ""
    check: Command = ""
    teardown: Command = ""
    checkpoints: bool = True
    # The program for pull requests, if it cannot be inferred from the remote's address.
    forge: Literal["", "gh", "glab", "tea"] = ""
    # The time limit for each of setup, check and teardown, and for checking out a new worktree.
    timeout: Span = Span(600)

    def __post_init__(self) -> None:
        if "\0" in self.setup + self.check + self.teardown:
            raise ValueError("a command cannot hold a NUL character")

"""The `[limits]` table."""

from typing import Annotated

from msgspec import Meta

from petbridge.settings.fields import Table


class Limits(Table, frozen=True, kw_only=True):
    # What to do at a usage limit: `wait`, `stop`, or the name of a vendor that takes over.
    then: Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")] = "wait"

"""The `[[device]]` tables."""

from typing import Literal

from petbridge.settings.fields import Table


class Device(Table, frozen=True, kw_only=True):
    port: str
    protocol: Literal["petbridge", "buddy"] = "petbridge"

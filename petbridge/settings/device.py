"""The `[[device]]` tables."""

from typing import Literal

from petbridge.settings.fields import Table


class Device(Table, frozen=True, kw_only=True):
    port: str
    protocol: Literal["petbridge", "buddy"] = "petbridge"

    def __post_init__(self) -> None:
        if not self.port.startswith("/") or not self.port.isprintable():
            raise ValueError(
                'port must be a full path such as "/dev/ttyACM0"; `petbridge device ls` lists them'
            )

"""The `[phone]` table, which `petbridge phone` writes."""

from typing import Literal

from petbridge.settings.fields import Port, Table, check_url


class Phone(Table, frozen=True, kw_only=True):
    # How the phone reaches the hub. Empty if phone access is not set up.
    way: Literal["", "tailscale", "url", "lan"] = ""
    # The address that the phone opens.
    url: str = ""
    # The hub's port for the phone: at the url's address for `lan`, and otherwise on loopback.
    port: Port = 0

    def __post_init__(self) -> None:
        if self.way:
            check_url("url", self.url, ("https",))

"""The `[pet]` table."""

from petbridge.settings.fields import Port, Table


class Pet(Table, frozen=True, kw_only=True):
    name: str = ""
    unipet_port: Port | None = None
    unipet_ws_port: Port | None = None

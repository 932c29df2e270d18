"""What commands use to reach the hub, and to have the system keep it running. Quick to import."""

from petbridge.client.calls import (
    TIMEOUT,
    HubDown,
    HubRefused,
    call,
    hub_socket,
    request,
    stream,
)

__all__ = ["TIMEOUT", "HubDown", "HubRefused", "call", "hub_socket", "request", "stream"]

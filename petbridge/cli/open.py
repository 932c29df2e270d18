"""`petbridge open`."""

import os
import sys
from typing import Any

import click

from ding.errors import UserError
from ding.paths import state_home
from petbridge import client
from petbridge.settings.effective import effective_table

_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
# Interfaces that lead to containers and virtual machines, where no phone is.
_INWARD = ("docker", "br-", "veth", "virbr", "vmnet", "bridge", "podman", "cni")


@click.command()
@click.option("--qr", is_flag=True, help="Show the link as a QR code, for a phone.")
@click.option("--print", "only_print", is_flag=True, help="Print the link, and start no browser.")
def command(qr: bool, only_print: bool) -> None:
    """Open the dashboard, signed in as the operator.

    The link works once. `petbridge token ls` lists the browsers that are signed in, and
    `petbridge token revoke` signs one out.
    """
    made = client.call("POST", "/sign-in/links")
    bridge = effective_table(state_home(), "bridge")
    afar = qr and (effective_table(state_home(), "phone").get("url") or phone_address(bridge))
    link = f"{afar or _own_address(bridge)}/#code={made['code']}"
    if qr:
        print_code(link)
    click.echo(link)
    click.echo(f"This link signs one browser in, within {made['seconds'] // 60} minutes.", err=True)
    if qr and link.startswith("http:"):
        click.echo(
            "It is plain HTTP, which others on the network can read. Use `petbridge phone`.",
            err=True,
        )
    if not (qr or only_print) and _has_desktop():
        import webbrowser

        webbrowser.open(link)


def phone_address(bridge: dict[str, Any]) -> str:
    from petbridge.core.access import is_loopback

    if bridge["public_url"]:
        return str(bridge["public_url"]).rstrip("/")
    if is_loopback(bridge["host"]):
        raise UserError("A phone cannot reach a hub on loopback. `petbridge phone` opens a way in.")
    host = network_address(bridge["host"]) if bridge["host"] in _EVERYWHERE else bridge["host"]
    return _address(host, bridge["port"])


def _own_address(bridge: dict[str, Any]) -> str:
    return _address(_EVERYWHERE.get(bridge["host"], bridge["host"]), bridge["port"])


def _address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def network_address(listening_on: str) -> str:
    import ipaddress

    import psutil

    wanted = ipaddress.ip_address(listening_on).version
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    for name, addresses in psutil.net_if_addrs().items():
        for found in addresses if name in up and not name.startswith(_INWARD) else ():
            if found.family.name.startswith("AF_INET"):
                address = ipaddress.ip_address(found.address)
                if address.version == wanted and not (address.is_loopback or address.is_link_local):
                    return str(address)
    raise UserError("This machine has no network address. Connect it to the phone's network.")


def print_code(link: str) -> None:
    import io

    import segno

    drawing = io.StringIO()
    segno.make(link, micro=False).terminal(drawing, compact=True, border=2)
    # Blocks draw the QR code's light squares. Fixed colours keep it readable in any theme.
    for line in drawing.getvalue().splitlines():
        click.secho(line, fg="bright_white", bg="black")


def _has_desktop() -> bool:
    """Without a desktop, `webbrowser` would use up the one-time link in a text browser."""
    names = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform == "darwin" or any(os.environ.get(name) for name in names)

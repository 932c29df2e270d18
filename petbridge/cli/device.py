"""`petbridge device`."""

import os
from pathlib import Path
from typing import Any

import click

from ding.errors import UserError
from ding.paths import state_home
from petbridge import client
from petbridge.cli.output import Styled, json_option, print_json, print_table

ESPRESSIF = "303a:"


@click.group()
def command() -> None:
    """Find, flash or simulate a USB device."""


@command.command()
@json_option
def ls(as_json: bool) -> None:
    """List USB serial ports and the hub's devices. No port is opened."""
    ports = {os.path.realpath(port["port"]): port for port in _usb_ports()}
    for device in _hub_devices():
        real = os.path.realpath(device["port"])
        ports[real] = ports.get(real, _port("")) | device
    if as_json:
        print_json(list(ports.values()))
    elif ports:
        rows = ((p["port"], p["usb"] or "", p["product"] or "", _link(p)) for p in ports.values())
        print_table(("port", "usb id", "product", "link"), rows)
    else:
        click.echo("No USB serial ports. Plug a device in, or try `petbridge device sim`.")


@command.command()
@click.option("--bare", is_flag=True, help="A CoreS3 without the Stack-chan body.")
def sim(bare: bool) -> None:
    """Run the firmware with no board, and show it in a web page."""
    from petbridge.device.sim.run import simulate

    simulate(state_home() / "sim", bare=bare)


@command.command()
@click.argument("port", required=False, type=click.Path(exists=True, dir_okay=False))
def flash(port: str | None) -> None:
    """Copy the firmware to a CoreS3 that runs UIFlow2.

    PORT may be left out if just one ESP32 board is plugged in.
    """
    from petbridge.device import flash

    port = str(Path(port).absolute()) if port else _only_board()
    flash.flash(port)
    click.echo(f'\nDone. Add this to your bridge.toml:\n\n  [[device]]\n  port = "{port}"')


def _port(path: str, usb: str | None = None, product: str | None = None) -> dict[str, Any]:
    link = {"protocol": None, "connected": False, "problem": None}
    return {"port": path, "usb": usb, "product": product} | link


def _usb_ports() -> list[dict[str, Any]]:
    from serial.tools.list_ports import comports

    usb = sorted(port for port in comports() if port.vid is not None)
    return [_port(port.device, f"{port.vid:04x}:{port.pid:04x}", port.product) for port in usb]


def _hub_devices() -> list[dict[str, Any]]:
    try:
        return list(client.call("GET", "/health").get("devices", []))
    except client.HubDown:
        return []


def _link(port: dict[str, Any]) -> Styled:
    if port["connected"]:
        return Styled(f"connected ({port['protocol']})", "green")
    if port["protocol"]:
        return Styled(port["problem"] or "connecting", "yellow")
    return Styled("not used by a running hub", "dim")


def _only_board() -> str:
    boards = [str(port["port"]) for port in _usb_ports() if port["usb"].startswith(ESPRESSIF)]
    if len(boards) != 1:
        raise UserError(
            f"Found {len(boards)} ESP32 boards. Name the port to flash; `petbridge device ls` "
            "lists them."
        )
    return boards[0]

"""`petbridge phone`."""

import ipaddress
from urllib.parse import urlsplit

import click

from ding.errors import UserError
from ding.paths import state_home
from ding.text import visible
from petbridge import client
from petbridge.cli import start, tailscale
from petbridge.cli.named import Json, refuse_inside_an_agent, tell
from petbridge.cli.open import network_address, print_code
from petbridge.cli.output import json_option, print_json
from petbridge.settings.effective import effective_table

_CHOICES = """A phone needs a way in over TLS. There are three:
Start Tailscale here and on the phone, and run this again. That works from anywhere.
--lan has the hub serve TLS on this network. The phone then warns of its certificate once.
--url https://HOST takes a TLS proxy of your own, and says which port it must lead to."""


@click.command()
@click.option("--url", metavar="URL", help="Your own TLS proxy.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="With --url: the port that the proxy leads to. Default: a free one.",
)
@click.option(
    "--lan", is_flag=True, help="Serve TLS on this network, with the hub's own certificate."
)
@click.option("--address", metavar="IP", help="With --lan: this machine's address there.")
@click.option("--print", "only_print", is_flag=True, help="Print the link, and do not wait.")
@click.option("--off", is_flag=True, help="Close the way in, and sign the phones out.")
@json_option
def command(
    url: str | None,
    port: int | None,
    lan: bool,
    address: str | None,
    only_print: bool,
    off: bool,
    as_json: bool,
) -> None:
    """Open a way in for a phone, over TLS, and show the QR code that signs it in.

    With no option it keeps the current setup, or uses Tailscale if there is none.
    """
    if (url is not None) + lan + off > 1 or (address and not lan) or (port and url is None):
        raise click.UsageError(
            "Give one of --url, --lan and --off. --port goes with --url, and --address with --lan."
        )
    refuse_inside_an_agent("let a phone in")
    known = effective_table(state_home(), "phone") or {"way": "", "url": "", "port": 0}
    wanted = {} if off else _wanted(known, url, lan, address)
    # A proxy leads to the port, so it lasts for as long as the way does.
    if wanted:
        wanted["port"] = port or known["port"] * (known["way"] == wanted["way"])
    start.need_hub()
    opened = _open(known, wanted)
    if off:
        return (
            print_json(opened)
            if as_json
            else click.echo(f"The way in is closed. Phones signed out: {opened['signedOut']}.")
        )
    made = client.call("POST", "/sign-in/links")
    link = f"{opened['phone']['url']}/#code={made['code']}"
    if as_json:
        return print_json(opened | {"link": link})
    _advise(opened)
    if not only_print:
        print_code(link)
    click.echo(link)
    tell(f"This link signs one phone in, within {made['seconds'] // 60} minutes.")
    return None if only_print else _wait(made)


def _wanted(known: Json, url: str | None, lan: bool, address: str | None) -> Json:
    if url is not None:
        parts = urlsplit(url.strip())
        if (
            parts.scheme.lower() != "https"
            or not parts.netloc
            or parts.query
            or parts.fragment
            or "@" in parts.netloc
        ):
            raise UserError("--url must be an address such as https://pet.example.com.")
        return {"way": "url", "url": parts.geturl().rstrip("/")}
    if lan or known["way"] == "lan":
        host = address or (network_address("0.0.0.0") if lan else urlsplit(known["url"]).hostname)
        try:
            found = ipaddress.ip_address(str(host).strip())
        except ValueError:
            found = None
        if found is None or found.is_unspecified:
            raise UserError("--address must be one of this machine's, such as 192.168.1.20.")
        own = f"[{found}]" if found.version == 6 else found
        return {"way": "lan", "url": f"https://{own}"}
    if known["way"] == "url":
        return {"way": "url", "url": known["url"]}
    if not (name := tailscale.own_name()):
        raise UserError(_CHOICES)
    return {"way": "tailscale", "url": tailscale.free_url(name, known["port"])}


def _open(known: Json, wanted: Json) -> Json:
    opened: Json = client.call("POST", "/phone", wanted)
    now = opened["phone"]
    if now["way"] == "tailscale":
        try:
            tailscale.serve(now["url"], now["port"])
        except UserError:
            client.call("POST", "/phone", known)
            raise
    if known["way"] == "tailscale" and (now["way"], now["url"]) != ("tailscale", known["url"]):
        try:
            tailscale.stop_serving(known["url"], known["port"])
        except UserError as error:
            tell(f"Its mapping in Tailscale stays, and leads nowhere. {error}")
    return opened


def _advise(opened: Json) -> None:
    if opened["fingerprint"]:
        tell("The phone will warn of the certificate. Go on if its SHA-256 fingerprint is:")
        tell(opened["fingerprint"])
    if opened["phone"]["way"] == "url":
        port = opened["phone"]["port"]
        tell(f"Your proxy must lead to http://127.0.0.1:{port}, with WebSockets.")
        tell("Never lead it to the hub's usual port, where its callers could count as you.")


def _wait(made: Json) -> None:
    tell("Waiting for the phone…")
    name = client.call(
        "POST", "/sign-in/wait", {"code": made["code"]}, timeout=made["seconds"] + 10
    )["name"]
    if not name:
        raise UserError("No phone signed in. Access stays on: run this again for another link.")
    click.echo(visible(f"Signed in: {name}."))

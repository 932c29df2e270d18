"""Managing petbridge's one `tailscale serve` mapping. The user's other mappings are left alone."""

import json
import shutil
import subprocess
from typing import Any
from urllib.parse import urlsplit

from ding.errors import UserError
from ding.text import shorten

# The app on macOS puts nothing on the PATH.
_MACOS = "/Applications/Tailscale.app/Contents/MacOS/Tailscale"
_PORTS = (443, 8443, *range(10443, 10453))
_SECONDS = 30


def own_name() -> str:
    """This machine's tailnet name, or "" if Tailscale is not running. Raises if HTTPS is off."""
    try:
        status = _json("status")
    except UserError:
        return ""
    if status.get("BackendState") != "Running":
        return ""
    if not status.get("CertDomains"):
        raise UserError(
            "Your tailnet has HTTPS certificates turned off. Turn them on in Tailscale's admin "
            "console, under DNS, or use --lan or --url."
        )
    return str(status["Self"]["DNSName"]).rstrip(".")


def free_url(name: str, own_port: int) -> str:
    """Returns the URL of our existing mapping unless Funnel exposes it, or else of a free port."""
    served = _json("serve", "status")
    taken = {
        port
        for each in (served, *(served.get("Foreground") or {}).values())
        for port in each.get("TCP") or ()
    }
    public = served.get("AllowFunnel") or {}
    ours = (
        p
        for p in _PORTS
        if _leads_to(served, f"{name}:{p}", own_port) and not public.get(f"{name}:{p}")
    )
    if not (port := next(ours, 0) or next((p for p in _PORTS if str(p) not in taken), 0)):
        raise UserError("Tailscale serves something on every port that petbridge would take.")
    return f"https://{name}" + f":{port}" * (port != 443)


def serve(url: str, own_port: int) -> None:
    _run("serve", "--bg", f"--https={urlsplit(url).port or 443}", _target(own_port))


def stop_serving(url: str, own_port: int) -> None:
    name, port, served = urlsplit(url).hostname, urlsplit(url).port or 443, _json("serve", "status")
    if _leads_to(served, place := f"{name}:{port}", own_port):
        has_others = len(served["Web"][place]["Handlers"]) > 1
        _run("serve", f"--https={port}", *["--set-path=/"] * has_others, "off")


def _leads_to(served: dict[str, Any], place: str, own_port: int) -> bool:
    handlers = (served.get("Web") or {}).get(place, {}).get("Handlers") or {}
    return bool(handlers.get("/", {}).get("Proxy") == _target(own_port))


def _target(own_port: int) -> str:
    return f"http://127.0.0.1:{own_port}"


def _json(*arguments: str) -> dict[str, Any]:
    try:
        return dict(json.loads(_run(*arguments, "--json") or "{}") or {})
    except (ValueError, TypeError):
        raise UserError(
            f"`tailscale {' '.join(arguments)}` gave an answer that is no JSON."
        ) from None


def _run(*arguments: str) -> str:
    command = [shutil.which("tailscale") or _MACOS, *arguments]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"Cannot run tailscale: {error}.") from None
    if done.returncode:
        raise UserError(
            f"tailscale said: {shorten(done.stderr or done.stdout, 300)} If it lacks the right, "
            "run `sudo tailscale set --operator=$USER` once."
        )
    return done.stdout

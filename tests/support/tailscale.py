"""A stand-in for `tailscale status` and `tailscale serve`. It keeps its mappings in a file."""

import json
import sys
from pathlib import Path

NAME = "laptop.tail1234.ts.net"


def install(machine, mappings):
    """`mappings` are the user's own, as ports and their targets. Gives the file."""
    program = machine.root / "bin/tailscale"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f'#!/bin/sh\nexec {sys.executable} {__file__} "$@"\n')
    program.chmod(0o755)
    machine.env["PATH"] = f"{program.parent}:{machine.env['PATH']}"
    (file := machine.home / "tailscale.json").write_text(json.dumps(mappings))
    return file


def main(*arguments):
    mappings = json.loads((file := Path.home() / "tailscale.json").read_text())
    match arguments:
        case "status", "--json":
            own = {"Self": {"DNSName": f"{NAME}."}, "CertDomains": [NAME]}
            print(json.dumps({"BackendState": "Running"} | own))
        case "serve", "status", "--json":
            web = {f"{NAME}:{p}": {"Handlers": {"/": {"Proxy": to}}} for p, to in mappings.items()}
            print(json.dumps({"TCP": {port: {"HTTPS": True} for port in mappings}, "Web": web}))
        case "serve", "--bg", port, target:
            mappings[port.removeprefix("--https=")] = target
        case "serve", port, "off":
            del mappings[port.removeprefix("--https=")]
        case _:
            sys.exit(f"unknown: {arguments}")
    file.write_text(json.dumps(mappings))


if __name__ == "__main__":
    main(*sys.argv[1:])

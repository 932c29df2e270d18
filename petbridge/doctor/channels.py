"""Checks each running agent's channels by using them."""

from collections.abc import Iterator

from petbridge import client
from petbridge.doctor.finding import Finding, ok, warning

PATIENCE = 30.0


def check_channels() -> Iterator[Finding]:
    proofs = client.call("POST", "/channels/prove", timeout=PATIENCE)["proofs"]
    for agent in client.call("GET", "/channels")["agents"]:
        check = f"channel {agent['name']}"
        for proof in proofs.get(agent["key"], ()):
            name = proof["channel"]
            if proof["fault"]:
                instead = f"; {agent['channel']} is in use" if agent["channel"] != name else ""
                summary = f"{name}: {proof['fault']}{instead if agent['channel'] else ''}"
                fix = proof["fix"] or f"See `petbridge explain {agent['name']}`."
                yield warning(check, summary, fix)
            else:
                yield ok(check, f"{name} answers{', and is in use' * (name == agent['channel'])}")

"""Checks what the running hub reports about itself, its sinks, devices, broker and workers."""

from collections.abc import Iterator
from typing import Any

from petbridge import __version__, client
from petbridge.doctor.finding import Finding, error, ok, warning

Json = dict[str, Any]


def ask_health() -> tuple[Json | None, Finding]:
    try:
        health = client.call("GET", "/health")
    except client.HubDown as down:
        if down.reached:
            fix = "End it (its pid is in hub.lock, in the state folder) and start it again."
            return None, error("hub", "it is running, but does not answer", fix)
        fix = "Start it with `petbridge run`, or `petbridge service install`."
        return None, error("hub", "it is not running, so hooks are only queued", fix)
    except client.HubRefused as refusal:
        fix = "Mend what the other checks find, then restart it."
        return None, error("hub", f"it is running, but cannot report: {refusal}", fix)
    if health["version"] != __version__:
        summary = f"it runs version {health['version']}, and this is {__version__}"
        return health, warning("hub", summary, "Restart it. Sessions go on meanwhile.")
    return health, ok("hub", f"answers as {health['host']}, version {__version__}")


def check_parts(health: Json) -> Iterator[Finding]:
    parts = [*_sinks(health), *_devices(health), *_broker(health), *_workers(health)]
    yield from parts
    named = [part.summary for part in parts if part.level != "ok"]
    for problem in health["problems"]:
        if not any(summary in problem for summary in named):
            summary, _, fix = problem.partition(". ")
            yield error("hub", summary, fix or "The hub's log says more.")


def _sinks(health: Json) -> Iterator[Finding]:
    for sink in health["sinks"]:
        check = f"sink {sink['name']}"
        if sink["lastError"]:
            fix = f"Check its url and its receiver, then run `petbridge sink test {sink['name']}`."
            yield error(check, sink["lastError"], fix)
        else:
            yield ok(check, f"{sink['delivered']} delivered, {sink['depth']} waiting")


def _devices(health: Json) -> Iterator[Finding]:
    for device in health.get("devices", []):
        check = f"device {device['port']}"
        if device["connected"]:
            yield ok(check, "connected")
        else:
            fix = "Plug it in, and compare its port with `petbridge device ls`."
            yield error(check, device["problem"] or "it has not answered yet", fix)


def _broker(health: Json) -> Iterator[Finding]:
    if not (fleet := health.get("fleet")):
        return
    if not fleet["connected"]:
        fix = f"Check that {fleet['broker']} is running, and the keys under [fleet]."
        yield error("broker", fleet["error"], fix)
        return
    yield ok("broker", f"linked to {fleet['broker']}, with {len(fleet['hosts'])} other hubs")
    if lost := [host["host"] for host in fleet["hosts"] if not host["online"]]:
        summary = f"unreachable: {', '.join(lost)}"
        yield warning("broker", summary, "Run `petbridge doctor` there, if it should be up.")


def _workers(health: Json) -> Iterator[Finding]:
    for worker in health.get("workers", []):
        check = f"worker {worker['name']}"
        if worker["error"]:
            yield error(
                check, worker["error"], "Correct its [[worker]] table, and restart the hub."
            )
        else:
            yield ok(check, f"its program is there; {worker['running']} running")

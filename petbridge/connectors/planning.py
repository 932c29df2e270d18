"""Deciding what a session really runs for the user's command."""

from pathlib import Path

from msgspec.structs import replace

from ding.session.folder import companion_socket
from ding.session.info import SessionSpec
from ding.terminal.profiles import profile_of_command, program_part
from petbridge.connectors import installer, registry, script
from petbridge.connectors.checkouts import repository_of
from petbridge.connectors.connector import Connector
from petbridge.connectors.install.parts import Feature
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.launching import LaunchRequest


def plan_launch(home: Path, spec: SessionSpec, *, connect: bool = False) -> tuple[SessionSpec, str]:
    """Returns the spec with its launch, and any note for the user. Blocks: may run the program.

    By default the launch opens the vendor's channel. `connect` also gives the agent hooks and MCP
    tools for this launch alone, with no edit to its settings.
    """
    profile = profile_of_command(spec.profiles, spec.command)
    # A wrapper command gets flags only from `start` and `resume`, which know that it takes them.
    vendor = profile.name if profile else connect and spec.profile
    if not (connector := vendor and registry.find(vendor)):
        return spec, ""
    lacking = _not_installed(connector, home, spec.cwd) if connect else frozenset()
    if lacking:
        script.install(home)
    program = tuple(program_part(spec.command))
    wish = LaunchRequest(
        program=program,
        arguments=spec.command[len(program) :],
        cwd=spec.cwd,
        setup=Setup(home),
        channel=spec.channel != "keys",
        socket=companion_socket(home, spec.name),
        connect=lacking,
    )
    plan = connector.launch(wish)
    return (replace(spec, launch=plan.launch), plan.note) if plan else (spec, "")


def _not_installed(connector: Connector, home: Path, cwd: str) -> frozenset[Feature]:
    """The usual features that are installed neither for the user nor for this repository."""
    setups = (Setup(home), Setup(home, repository_of(Path(cwd))))
    present = (installer.status(connector, setup).features for setup in setups)
    return frozenset(installer.USUAL).difference(*present)

"""`petbridge doctor`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from ding.errors import UserError
from ding.paths import state_home
from ding.text import visible
from petbridge.cli.output import json_option, paint, print_json
from petbridge.doctor import channels, connectors, files, hub, install, sessions
from petbridge.doctor.finding import Finding, error

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
@click.option("--config", type=click.Path(path_type=Path), help="Check this file instead.")
@json_option
def command(config: Path | None, as_json: bool) -> None:
    """Try each part for real, and say how to fix what fails. Exits 1 if there is an error."""
    findings = []
    for finding in _examine(state_home(), config):
        findings.append(finding)
        if not as_json:
            _print(finding)
    if as_json:
        print_json(findings)
    sys.exit(int(any(finding.level == "error" for finding in findings)))


def _examine(home: Path, config: Path | None) -> Iterator[Finding]:
    health, about_hub = hub.ask_health()
    checks = {
        "config": files.check_config(home, config, hub_is_up=health is not None),
        "hub": iter([about_hub]),
        "database": files.check_store(home),
        "ledger": files.check_ledger(home),
        "file modes": files.check_modes(home),
        "install": install.check_install(home),
        "connectors": connectors.check_connectors(home, hub_is_up=health is not None),
        "sessions": sessions.check_sessions(home),
    }
    if health:
        checks["channels"] = channels.check_channels()
        checks |= {"mail": sessions.check_mail(), "hub's parts": hub.check_parts(health)}
    for name, findings in checks.items():
        try:
            yield from findings
        except (UserError, OSError) as problem:
            fix = "Mend that, and run `petbridge doctor` again."
            yield error(name, f"it could not be checked: {problem}", fix)


def _print(finding: Finding) -> None:
    level = paint(finding.level.ljust(7), _COLOURS[finding.level])
    click.echo(f"{level}  {visible(finding.check)}: {visible(finding.summary)}")
    if finding.fix:
        click.echo(f"{'':9}{paint('Fix:', 'dim')} {visible(finding.fix)}")

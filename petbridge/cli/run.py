"""`petbridge run`."""

import logging
from pathlib import Path

import click

from ding.paths import state_home
from petbridge.cli.output import printable


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


@click.command()
@click.option("--config", type=click.Path(path_type=Path), help="The TOML file to read.")
def command(config: Path | None) -> None:
    """Run the hub, until Ctrl-C."""
    from petbridge.settings.config import find_config_file, load_settings

    file = find_config_file(config)
    settings = load_settings(file)

    from petbridge.connectors.registry import check_names
    from petbridge.hub.serving import run_hub

    check_names(settings.connector)

    # Other libraries stay at warnings: httpx would log each sink's address, with any token in it.
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler])
    # On a full disk the log cannot be written either, and a traceback about that helps nobody.
    logging.raiseExceptions = False
    logging.getLogger("petbridge").setLevel(logging.INFO)
    run_hub(settings, file, state_home())

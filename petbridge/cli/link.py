"""`petbridge link`."""

import click

from ding.errors import UserError
from ding.paths import state_home
from petbridge.client import hub_socket
from petbridge.client.starting import ensure_hub
from petbridge.peers.ssh import ssh
from petbridge.peers.ssh.relay import Relay
from petbridge.settings import effective


@click.command()
@click.option("--start", is_flag=True, help="Start the hub even if someone has stopped it.")
@click.option("--run", "packed", hidden=True)
def command(start: bool, packed: str | None) -> None:
    """Serve another host's link on standard input and output. Its hub runs this through `ssh`."""
    if packed:
        root = click.get_current_context().find_root()
        root.command.main(ssh.unpacked(packed), prog_name=root.info_name)
    if not start and _was_stopped():
        raise UserError("its hub was stopped. Start it there, or run `petbridge host add` again.")
    ensure_hub()
    Relay(state_home()).run()


def _was_stopped() -> bool:
    """Whether the hub was stopped on purpose since boot. A crash would leave its socket behind."""
    home = state_home()
    settings = home / effective.FILE_NAME
    if hub_socket(home).exists() or not settings.exists():
        return False
    import psutil

    return settings.stat().st_mtime > psutil.boot_time()

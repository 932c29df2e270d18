"""`petbridge diff`."""

import click

from petbridge.cli import patches
from petbridge.cli.named import agent_path, complete_any


@click.command()
@click.argument("name", shell_complete=complete_any)
@patches.part_options
@patches.options
def command(
    name: str, paths: tuple[str, ...], stat: bool, as_json: bool, turn: str, new: bool
) -> None:
    """Print an agent's work that is not merged yet, or one turn's, or what you have yet to review.

    Each PATH is from the top of the repository. In a pipe, the patch is exact for `git apply`.
    """
    patches.show(agent_path(name), paths, stat, as_json, {"turn": turn, "new": new})

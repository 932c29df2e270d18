"""`petbridge completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS), case_sensitive=False))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, sessions and agents.

    \b
    bash, in ~/.bashrc:  eval "$(petbridge completion bash)"
    zsh, in ~/.zshrc:    eval "$(petbridge completion zsh)"
    fish:  petbridge completion fish > ~/.config/fish/completions/petbridge.fish
    """
    root = context.find_root().command
    click.echo(_SHELLS[shell](root, {}, "petbridge", "_PETBRIDGE_COMPLETE").source())

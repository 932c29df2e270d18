"""The command line: a module per command, imported on use so that short commands start fast."""

import os
import sys

from petbridge.cli.handover import hand_over, is_quick

__all__ = ["main"]

# codex-pet-bridge's commands, and the arguments that each stands for.
OLD_NAMES = {
    "pet-agent-sync": ["sync"],
    "pet-bridge": ["run"],
    "pet-claude-hook": ["hook", "claude-code"],
    "pet-mcp-server": ["mcp"],
    "pet-notify": ["notify"],
}


def main() -> None:
    """Run the command that `sys.argv` names."""
    try:
        _run()
    except KeyboardInterrupt:  # A second Ctrl-C, while the first was being handled.
        sys.exit(130)


def _run() -> None:
    # A standard stream that the caller has closed, as with `>&-`, is None.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    arguments = OLD_NAMES.get(os.path.basename(sys.argv[0]), []) + sys.argv[1:]
    if arguments[:1] == ["hook"] and "--help" not in arguments:
        # Never through click: its usage errors exit 2, which an agent reads as "block this".
        from petbridge.cli.hook import run

        run(arguments[1:])
        return

    if is_quick(arguments) and (status := hand_over(arguments)) is not None:
        # Nothing is left to flush, so skip the milliseconds that Python takes to shut down.
        os._exit(status)

    from petbridge.cli.root import root

    root(arguments, prog_name="petbridge")

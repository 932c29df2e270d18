"""The list of commands. Each is the `command` of the module with its name."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import click

from ding.errors import NO_ROOM, UserError
from petbridge import __version__
from petbridge.cli.output import print_json, printable

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

SECTIONS = {
    "Every day": {
        "start": "Start an agent in a session",
        "ls": "List the agents, those who need you first",
        "top": "Watch, read, prompt and answer them, live",
        "prompt": "Give an agent its next turn, and print the reply",
        "answer": "Answer a permission, question, plan or menu",
        "diff": "Print an agent's changes, or one turn's",
        "review": "Comment on its changes, as its next turn",
        "undo": "Take back what a turn changed in files",
        "land": "Commit, check and land agents' work",
        "log": "What happened, turn by turn",
        "resume": "Bring agents back with their conversations",
        "phone": "Let a phone in, over TLS",
    },
    "Work with agents": {
        "read": "Print an agent's last reply or turns",
        "requests": "List what agents are waiting for",
        "wait": "Wait until agents stop working",
        "interrupt": "End an agent's turn",
        "stop": "End agents, or the hub",
        "jump": "Go to an agent's tmux pane or session",
        "handoff": "Have another vendor go on with an agent's work",
        "fork": "Copy an agent and its files into a new worktree",
        "merge": "Bring a worktree's changes into your folder",
        "discard": "Delete an agent's worktree without merging",
        "project": "Show or set this repository's setup and check",
        "task": "Delegate work to another agent",
        "msg": "Send and read mail",
        "status": "Read or set an inbox's status",
        "pty": "Run any command in a session; attach, peek, type",
    },
    "Follow": {
        "unread": "List every unread notification",
        "ack": "Mark notifications as read",
        "search": "Find text in all conversations, or a file's turns",
        "usage": "Tokens and cost, by day, agent, project or model",
        "summary": "One line for a status bar, such as tmux's",
        "open": "Open the dashboard",
        "pet": "Show and choose the desk pet",
        "explain": "Why an agent has its state, and why its mail is held",
        "tail": "Print the event feed",
    },
    "Set up": {
        "init": "Write a config file and connect the agents it finds",
        "run": "Run the hub",
        "service": "Start the hub at login",
        "agent": "Connect Codex, Claude Code and others",
        "host": "Link to other machines over SSH",
        "sink": "List and test where notifications are sent",
        "device": "Find, flash or simulate a USB device",
        "token": "Create, list and revoke access tokens",
        "doctor": "Check that everything works, and say how to fix it",
        "completion": "Print shell completion for bash, zsh or fish",
        "uninstall": "Take out every connector and the service",
    },
    "Short forms of requests and answer": {
        "approvals": "List or watch open permission requests",
        "approve": "Allow a permission request",
        "deny": "Refuse a permission request",
    },
    "For other programs": {
        "notify": "Send an event",
        "sync": "Follow agents that have no hooks",
        "hook": "Take a hook's payload on standard input",
        "mcp": "Serve MCP tools on standard input and output",
        "ding": "Announce mail to one session, with no hub",
        "link": "Serve another host's link on standard input and output",
    },
}
# `--help` describes the first section's commands, and only names those of these sections. The
# command reference has every section.
_NAMED_IN_HELP = ("Work with agents", "Follow", "Set up")
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}


class Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"petbridge.cli.{cmd_name}").command
        command.name = cmd_name
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Every day"):
            formatter.write_dl(list(SECTIONS["Every day"].items()))
        for title in _NAMED_IN_HELP:
            with formatter.section(title):
                formatter.write_text(", ".join(SECTIONS[title]))
        formatter.write_paragraph()
        formatter.write_text("`petbridge COMMAND --help` explains one. The manual lists them all.")

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """Complete from `COMMANDS`, since click's own completion would import every command."""
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=COMMANDS[name]) for name in names] + options

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _printable_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        options = takewhile(lambda word: word != "--", ctx.args)
        with _as_json_too("--json" in options), _printable_errors():
            return super().invoke(ctx)


@contextmanager
def _as_json_too(is_wanted: bool) -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        if is_wanted:
            print_json({"ok": False, "message": error.format_message()})
        raise


@contextmanager
def _printable_errors() -> Iterator[None]:
    """Turn failures into click errors with control characters spelled out.

    Every command's failure passes through here, and may quote a name that an agent chose.
    """
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        raise click.UsageError(printable(error.format_message()), error.ctx) from None
    except UserError as error:
        raise click.ClickException(printable(str(error))) from None
    except OSError as error:
        full = error.errno in NO_ROOM
        if error.filename is None and not full:
            raise
        where = f"{error.filename}: " if error.filename else ""
        message = f"{where}{error.strerror}.{' Free some space.' if full else ''}"
        raise click.ClickException(printable(message)) from None


@click.group(cls=Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="petbridge")
def root() -> None:
    """Start, watch and answer your coding agents, and review and land their work."""

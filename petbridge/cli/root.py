"""The list of commands. Each is the `command` of the module with its name."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from ding.errors import NO_ROOM, UserError
from petbridge import __version__
from petbridge.cli.output import printable

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

SECTIONS = {
    "Work": {
        "start": "Start an agent in a session",
        "prompt": "Give an agent its next turn, and print the reply",
        "wait": "Wait until agents are at rest",
        "read": "Print an agent's last reply or turns",
        "log": "What happened, turn by turn",
        "interrupt": "End an agent's turn",
        "stop": "End agents, or the hub",
        "resume": "Bring agents back with their conversations",
        "diff": "Print the changes in an agent's worktree",
        "merge": "Bring those changes home",
        "discard": "Delete that worktree instead",
    },
    "Set up": {
        "init": "Write a config file and connect the agents it finds",
        "run": "Run the hub",
        "agent": "Connect Codex, Claude Code and others",
        "service": "Start the hub at login",
        "doctor": "Check that everything works, and say how to fix it",
        "uninstall": "Take out every connector and the service",
        "completion": "Print shell completion for bash, zsh or fish",
    },
    "See": {
        "ls": "List the agents, those who need you first",
        "top": "The same, live: read, prompt and answer them there",
        "unread": "List every unread notification",
        "summary": "One line for a status bar, such as tmux's",
        "jump": "Go to an agent's tmux pane or session",
        "explain": "Why an agent has its state, and why its mail is held",
        "tail": "Print the event feed",
        "open": "Open the dashboard",
        "pet": "Show and choose the desk pet",
    },
    "Answer": {
        "requests": "List or watch all that agents wait for",
        "answer": "Answer a permission, question, plan or menu",
        "approvals": "List or watch open permission requests",
        "approve": "Allow a request",
        "deny": "Refuse a request",
        "ack": "Mark notifications as read",
    },
    "Reach": {
        "pty": "Run agents in named sessions",
        "msg": "Send and read mail",
        "status": "Read or set an inbox's status",
        "ding": "Announce mail to one session, with no hub",
        "task": "Delegate work to another agent",
        "host": "Link to other machines over SSH",
    },
    "Connect": {
        "notify": "Send an event",
        "sync": "Follow agents that have no hooks",
        "hook": "Take a hook's payload on standard input",
        "mcp": "Serve MCP tools on standard input and output",
        "link": "Serve another host's link on standard input and output",
        "sink": "List and test sinks",
        "device": "Find, flash or simulate a USB device",
        "token": "Create, list and revoke access tokens",
    },
}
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
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """From the table, since click's own would import every command."""
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=COMMANDS[name]) for name in names] + options

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _printable_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _printable_errors():
            return super().invoke(ctx)


@contextmanager
def _printable_errors() -> Iterator[None]:
    """Every command's failure passes through here, and may quote a name that an agent chose."""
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
    """See which coding agent is working, done or waiting, and reach the one that sits idle."""

"""`petbridge msg`: smalltalk's message commands."""

import contextlib
import sys
import time
from pathlib import Path

import click

from ding.errors import UserError
from ding.mail import reading
from ding.mail.inbox import (
    MAX_BODY_BYTES,
    Inbox,
    check_filename,
    files_in,
    inboxes,
    login_name,
    read_head,
)
from ding.mail.message import FILENAME, PRIORITIES, Message, sent_at
from ding.text import shorten, visible
from petbridge import client
from petbridge.cli.far import also_far, far_inbox
from petbridge.cli.output import Styled, json_option, print_json, print_table
from petbridge.core.keys import project_of
from petbridge.core.times import format_span
from petbridge.mail.completion import complete_inbox
from petbridge.mail.sending import send as send_to
from petbridge.settings.mail import mail_root, own_name

_target = click.argument(
    "target", nargs=-1, required=True, metavar="[AGENT] FILE", shell_complete=complete_inbox
)


def _complete_project(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    try:
        agents = client.call("GET", "/agents", timeout=1)["agents"]
    except UserError:
        return []
    projects = {project_of(agent["workspace"]) for agent in agents if agent["mail"]}
    return sorted(project for project in projects if project and project.startswith(begun))


@click.group()
def command() -> None:
    """Send and read mail. AGENT names an inbox, and defaults to $ST_AGENT."""


@command.command()
@click.argument("to", required=False, shell_complete=complete_inbox)
@click.option("--all", "everyone", is_flag=True, help="To every running agent but the sender.")
@click.option(
    "--project",
    is_flag=False,
    flag_value=".",
    metavar="[NAME|DIR]",
    shell_complete=_complete_project,
    help="To those in one project. Alone, it means this folder's.",
)
@click.option("-m", "--message", "body", help="The body. Without it, standard input is read.")
@click.option("--from", "sender", help="The sender. [default: $ST_AGENT, else your login name]")
@click.option("--subject", default="")
@click.option("--in-reply-to", default="", metavar="FILE", help="The message that this answers.")
@click.option("--tags", default="", metavar="A,B")
@click.option("--priority", type=click.Choice(PRIORITIES, case_sensitive=False))
@json_option
def send(
    to: str | None,
    everyone: bool,
    project: str | None,
    body: str | None,
    sender: str | None,
    subject: str,
    in_reply_to: str,
    tags: str,
    priority: str | None,
    as_json: bool,
) -> None:
    """Put a message in TO's inbox, and print its file name. TO may be NAME@HOST.

    With --all or --project each agent gets a copy, and a line names its file and its inbox.
    """
    if [to is not None, everyone, project is not None].count(True) != 1:
        raise click.UsageError("Give one of TO, --all and --project.")
    sender = sender or own_name() or login_name()
    if to is None:
        targets = [(inbox.root, inbox.agent) for inbox in _many(project, sender)]
    else:
        targets = [(mail_root(), to)]
    message = Message(
        body=_standard_input() if body is None else body,
        sender=sender,
        subject=subject,
        in_reply_to=in_reply_to,
        tags=tuple(filter(None, map(str.strip, tags.split(",")))),
        priority=priority or "",
    )
    results = []
    for root, name in targets:
        try:
            filename, note = send_to(root, name, message)
        except (UserError, OSError) as error:
            if to is not None:
                raise
            # One inbox that fails does not keep the message from the others.
            filename, note = "", f"Not sent to {name}: {error}"
        results.append({"inbox": name, "filename": filename or None, "note": note})
        if filename and not as_json:
            click.echo(filename if to else f"{filename}\t{name}")
        if note and not as_json:
            click.echo(visible(note), err=True)
    if as_json:
        print_json(results)
    sys.exit(not all(result["filename"] for result in results))


@command.command()
@click.argument("agent", required=False, shell_complete=complete_inbox)
@click.option("--archive", is_flag=True, help="List what is done instead.")
@click.option("--count", is_flag=True, help="Print only how many there are.")
@click.option("--since", type=click.IntRange(0), default=0, metavar="MS", help="From this Unix ms.")
@click.option("--from", "sender", default="", metavar="NAME", help="Only this sender's.")
@json_option
@also_far("agent", bare=far_inbox)
def ls(
    agent: str | None, archive: bool, count: bool, since: int, sender: str, as_json: bool
) -> None:
    """List unread messages, oldest first: a table in a terminal, else file names."""
    if count and as_json:
        raise click.UsageError("Give --count or --json, not both.")
    inbox = _inbox(agent)
    paths = reading.select(inbox, archive=archive, since=since, sender=sender)
    if count:
        click.echo(len(paths))
    elif as_json:
        print_json([reading.summary(path) for path in paths])
    elif not sys.stdout.isatty():
        click.echo("".join(f"{path.name}\n" for path in paths), nl=False)
    elif paths:
        print_table(("file", "from", "age", "subject"), map(_row, paths))
    else:
        click.echo("No messages.")
    if strays := _strays(inbox):
        click.echo(
            f"Not mail, since not named like 1790000000000-k3x9qa.md: {strays}",
            err=True,
        )


@command.command()
@_target
@click.option("--raw", is_flag=True, help="Print the file as it is.")
@click.option("--archive", is_flag=True, hidden=True, expose_value=False)  # Always searched.
@json_option
@also_far("target")
def read(target: tuple[str, ...], raw: bool, as_json: bool) -> None:
    """Print a message: its fields on standard error, and its body on standard output."""
    if raw and as_json:
        raise click.UsageError("Give --raw or --json, not both.")
    agent, filename = _split(target)
    inbox = _inbox(agent) if agent or own_name() else _inbox_containing(filename)
    if raw:
        with inbox.locate(filename).open(errors="replace", encoding="utf-8", newline="") as file:
            while piece := file.read(1 << 16):
                _print_text(piece)
        return
    found = reading.read_with_attachments(inbox, filename)
    if as_json:
        print_json(found)
        return
    fields = {"to": inbox.agent} | found["message"] | {"attachments": found["attachments"]}
    body = fields.pop("body")
    click.echo(f"# {found['folder']}/{filename}", err=True)
    for key, value in fields.items():
        if value:
            label = "in-reply-to:" if key == "inReplyTo" else f"{key}:"
            text = value if isinstance(value, str) else ", ".join(value)
            click.echo(f"{label:12} {visible(text)}", err=True)
    click.echo(err=True)
    _print_text(body)


@command.command()
@click.argument(
    "target", nargs=-1, required=True, metavar="[AGENT] FILE...", shell_complete=complete_inbox
)
@also_far("target")
def archive(target: tuple[str, ...]) -> None:
    """Mark messages as done. Attachments stay where they are."""
    named = len(target) > 1 and not FILENAME.fullmatch(target[0])
    inbox = _inbox(target[0] if named else None)
    filenames = target[1:] if named else target
    for filename in filenames:
        inbox.locate(filename)  # Check every name before moving any.
    for filename in filenames:
        inbox.archive(filename)


@command.command()
@_target
@click.option("--tree", is_flag=True, help="Indent each reply under its parent.")
@json_option
@also_far("target")
def thread(target: tuple[str, ...], tree: bool, as_json: bool) -> None:
    """List a message, what it answers and what answers it, from every inbox."""
    found = reading.thread(mail_root(), _split(target)[1], tree=tree)
    if as_json:
        print_json([reading.whole(path) | {"depth": depth} for path, depth in found])
        return
    for path, depth in found:
        head = read_head(path)
        indent = "  " * depth if tree else ""
        click.echo(f"{indent}{path.name}\t{visible(head.sender)}\t{visible(head.subject)}")


def _many(project: str | None, sender: str) -> list[Inbox]:
    from petbridge.mail.recipients import running_inboxes

    if found := [inbox for inbox in running_inboxes(project) if inbox.agent != sender]:
        return found
    where = "" if project is None else f" in the project {project!r}"
    raise UserError(f"No other agent is running{where}, so nothing was sent. See `petbridge ls`.")


def _standard_input() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise click.UsageError("Give the body with -m, or pipe it in.")
    with open(0, encoding="utf-8-sig", errors="surrogateescape", closefd=False) as text:
        return text.read(MAX_BODY_BYTES + 1)


def _inbox(agent: str | None) -> Inbox:
    if name := agent or own_name():
        inbox = Inbox(mail_root(), name)
        # The caller's own inbox may not exist yet, which counts as empty.
        return inbox if name == own_name() else reading.existing(inbox)
    raise UserError("Whose inbox? Name it, or set ST_AGENT. `petbridge status` lists them all.")


def _inbox_containing(filename: str) -> Inbox:
    """Find the inbox that has this message. File names are unique across inboxes."""
    root = mail_root()
    for inbox in inboxes(root):
        with contextlib.suppress(UserError):
            inbox.locate(filename)
            return inbox
    raise UserError(f"No inbox in {root} has the message {check_filename(filename)}.")


def _split(target: tuple[str, ...]) -> tuple[str | None, str]:
    if len(target) > 2:
        raise click.UsageError("Give one file name, with or without an inbox's name before it.")
    return (target[0] if len(target) == 2 else None), target[-1]


def _row(path: Path) -> tuple[str, str, Styled, str | Styled]:
    head = read_head(path)
    age = Styled(format_span(time.time() - sent_at(path.name) / 1000), "dim")
    subject = shorten(head.subject, 60) or Styled(shorten(head.body, 60), "dim")
    return path.name, shorten(head.sender, 32), age, subject


def _strays(inbox: Inbox) -> str:
    """Name the Markdown files in the inbox that are not named like mail, and so are not listed."""
    names = [
        name
        for name in sorted(files_in(inbox.unread_folder))
        if name.lower().endswith(".md")
        and not name.startswith(".")
        and not FILENAME.fullmatch(name.partition(".")[0] + ".md")
    ]
    return visible(shorten(", ".join(names), 200))


def _print_text(text: str) -> None:
    """Spell out control characters, so a sender cannot drive a terminal. A pipe gets raw text."""
    sys.stdout.write(visible(text, keep="\n\t") if sys.stdout.isatty() else text)

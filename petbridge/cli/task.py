"""`petbridge task`."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import click

from ding.errors import UserError
from petbridge.cli import patches, prompt_options
from petbridge.cli import task_output as show
from petbridge.cli.land import shown_option
from petbridge.cli.output import json_option, print_json
from petbridge.core.times import parse_span
from petbridge.tasks import client
from petbridge.tasks.client import Json

MAX_WAIT_MS = 25_000
MAX_TEXT_CHARS = 200_000
ASKING, TIMED_OUT = 3, 124


def _complete(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    try:
        return [t["task_id"] for t in client.newest(100) if t["task_id"].startswith(start)]
    except UserError:
        return []


def _complete_worker(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    try:
        return [worker["name"] for worker in client.workers() if worker["name"].startswith(start)]
    except UserError:
        return []


def _milliseconds(ctx: click.Context, param: click.Parameter, span: str | None) -> int | None:
    try:
        milliseconds = None if span is None else round(1000 * parse_span(span))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if milliseconds is not None and not 1000 <= milliseconds <= 14_400_000:
        raise click.BadParameter("it must be from 1s to 4h")
    return milliseconds


def _text(ctx: click.Context, param: click.Parameter, text: str) -> str:
    if text == "-":
        with open(
            sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False
        ) as file:
            text = file.read(MAX_TEXT_CHARS + 1)
    if len(text) > MAX_TEXT_CHARS:
        raise click.BadParameter(f"it is over {MAX_TEXT_CHARS} characters")
    return text


def _print(value: Any, as_json: bool, for_people: Callable[[Any], None]) -> None:
    (print_json if as_json else for_people)(value)


def _wait(id: str, timeout_ms: int | None, as_json: bool) -> NoReturn:
    """Wait for a task, print its result or else its status, and exit with the matching code."""
    deadline = time.monotonic() + (timeout_ms / 1000 if timeout_ms else math.inf)
    while True:
        left_ms = 1000 * (deadline - time.monotonic())
        task = client.status(id, round(max(0, min(MAX_WAIT_MS, left_ms))))
        if task["finished_at"]:
            _print(client.result(id), as_json, show.result)
            exits = {"completed": 0, "waiting_for_master": ASKING}
            sys.exit(TIMED_OUT if task["error_code"] == "timeout" else exits.get(task["status"], 1))
        if task["requests"] or left_ms <= 0:
            _print(task, as_json, show.status)
            click.echo(f"It has not ended. `petbridge task wait {id}` waits again.", err=True)
            sys.exit(ASKING if task["requests"] else TIMED_OUT)


def _many(flag: str, name: str, metavar: str, help: str) -> Callable[..., Any]:
    return click.option(flag, name, multiple=True, metavar=metavar, help=f"{help} Repeatable.")


task_argument = click.argument("task", shell_complete=_complete)
worker_option = click.option(
    "--worker",
    default="",
    metavar="NAME",
    shell_complete=_complete_worker,
    help="Default: the first of `task workers`.",
)
workspace_option = click.option("--workspace", default=".", metavar="DIR", help="Default: here.")
wait_option = click.option("--wait", is_flag=True, help="Then do as `task wait` does.")
level_option = click.option(
    "--reasoning", "reasoning_level", default="", metavar="LEVEL", help="As `task models` lists."
)


@click.group()
def command() -> None:
    """Delegate work to another agent, and follow it."""


@command.command()
@click.argument("objective", callback=_text)
@worker_option
@workspace_option
@click.option("--id", "task_id", metavar="ID", help="Name it, and submitting again is harmless.")
@click.option("--context", default="", metavar="TEXT", help="Background that the worker needs.")
@_many("--require", "requirements", "TEXT", "A requirement.")
@_many("--accept", "acceptance_criteria", "TEXT", "An acceptance criterion.")
@_many("--test", "test_commands", "COMMAND", "A test for it to run.")
@_many("--allow", "allowed_paths", "PATH", "A file, folder or glob it may change.")
@_many("--forbid", "forbidden_paths", "PATH", "One it must not change.")
@click.option("--worktree", is_flag=True, help="Work in a new git worktree of HEAD.")
@click.option("--worktree-path", default="", metavar="DIR", help="Work in this existing one.")
@click.option("--model", default="", metavar="ID", help="As `task models` lists.")
@level_option
@click.option(
    "--timeout", "timeout_ms", callback=_milliseconds, metavar="SPAN", help="Such as 20m."
)
@click.option("--require-report", is_flag=True, help="Fail if it gives no JSON report.")
@click.option("--inbox", metavar="NAME", help="Who is told of its ending. Default: $ST_AGENT.")
@prompt_options.waiting_options
@wait_option
@json_option
def submit(inbox: str | None, wait: bool, as_json: bool, **brief: Any) -> None:
    """Queue a task and print its id. An OBJECTIVE of - is read from standard input."""
    for key in ("workspace", "worktree_path"):
        brief[key] = brief[key] and client.full_path(brief[key])
    caller = client.shell_caller() | ({"inbox": inbox} if inbox else {})
    receipt = client.submit(brief, caller)
    if wait:
        click.echo(f"Waiting for task {receipt['task_id']}.", err=True)
        _wait(receipt["task_id"], None, as_json)
    _print(receipt, as_json, lambda _: click.echo(receipt["task_id"]))


@command.command()
@task_argument
@click.option("--timeout", callback=_milliseconds, metavar="SPAN", help="Give up after this.")
@json_option
def wait(task: str, timeout: int | None, as_json: bool) -> None:
    """Wait for a task, and print its result.

    Exits 0 if it completed, 1 if it failed or was cancelled, 3 if it waits for an answer, and 124
    at a timeout.
    """
    _wait(task, timeout, as_json)


@command.command()
@click.option("--limit", type=click.IntRange(1, 500), default=50, show_default=True)
@json_option
def ls(limit: int, as_json: bool) -> None:
    """List tasks, newest first."""
    _print(client.newest(limit), as_json, show.listing)


@command.command()
@task_argument
@click.option("--wait", is_flag=True, help="Wait up to 25 s for its ending or a request.")
@json_option
def status(task: str, wait: bool, as_json: bool) -> None:
    """Say where a task stands, and what it is asking."""
    _print(client.status(task, MAX_WAIT_MS * wait), as_json, show.status)


@command.command()
@task_argument
@click.option("--after", type=click.IntRange(0), default=0, metavar="SEQ", help="Skip up to here.")
@click.option("-f", "--follow", is_flag=True, help="Go on until it ends. JSON is one per line.")
@json_option
def events(task: str, after: int, follow: bool, as_json: bool) -> None:
    """Print what a task's worker has said and done."""
    gathered: list[Json] = []
    printer = show.EventPrinter()
    while True:
        page = client.events(task, {"after_seq": after, "wait_ms": MAX_WAIT_MS * follow})
        after = page["next_seq"]
        if as_json and not follow:
            gathered += page["events"]
        else:
            for event in page["events"]:
                (show.json_line if as_json else printer.add)(event)
        if not (page["has_more"] or (follow and page["status"] in ("queued", "running"))):
            break
    printer.end_line()
    if as_json and not follow:
        print_json(gathered)


@command.command()
@task_argument
@json_option
def result(task: str, as_json: bool) -> None:
    """Print how a task ended: the worker's report beside what git says changed."""
    _print(client.result(task), as_json, show.result)


@command.command()
@task_argument
@patches.options
def diff(task: str, paths: tuple[str, ...], stat: bool, as_json: bool) -> None:
    """Print all that a task has changed, new and uncommitted files included."""
    patches.show(client.path_of(task), paths, stat, as_json)


@command.command()
@task_argument
@click.option("--force", is_flag=True, help="Despite its allowed paths. Deletes ignored files.")
@shown_option
@json_option
def merge(task: str, force: bool, shown: str | None, as_json: bool) -> None:
    """Bring a task's work into its workspace, and remove its worktree and branch.

    The work arrives uncommitted, beside your own edits. On a conflict nothing is changed.
    """
    _print(client.merge(task, force, shown, client.shell_caller()), as_json, show.merged)


@command.command()
@task_argument
@click.option("--force", is_flag=True, help="Delete its worktree even with unmerged work in it.")
@json_option
def dismiss(task: str, force: bool, as_json: bool) -> None:
    """Forget a task that has ended, and remove its worktree and branch."""
    done = client.dismiss(task, force, client.shell_caller())
    _print(done, as_json, lambda _: click.echo(f"Task {task} is dismissed."))


@command.command()
@json_option
def workers(as_json: bool) -> None:
    """List the workers. The first is the default."""
    _print(client.workers(), as_json, show.workers)


@command.command()
@task_argument
@click.argument(
    "decision", type=click.Choice(["allow", "deny", "accept", "decline"], case_sensitive=False)
)
@click.argument("answers", nargs=-1)
@click.option("--request", metavar="ID", help="Which one. Needed to allow, or if several are open.")
@click.option("--reason", default="", metavar="TEXT", help="Passed on, where the worker takes one.")
def reply(
    task: str, decision: str, answers: tuple[str, ...], request: str | None, reason: str
) -> None:
    """Answer a request: accept or decline a question, allow or deny a permission.

    To accept, give ANSWERS in the order of the questions.
    """
    asked = {one["request_id"]: one for one in client.status(task)["requests"]}
    # Without a request id, "allow" could apply to a newer request than the one the person read.
    if asked and not request and (len(asked) > 1 or decision == "allow"):
        raise click.UsageError(f"Name the request with --request: {', '.join(asked)}.")
    request = request or next(iter(asked), "")
    if not request:
        raise UserError(f"Task {task} is not asking for anything.")
    questions = [one["question"] for one in asked.get(request, {}).get("questions", [])]
    if request in asked and len(answers) > len(questions):
        raise click.UsageError(f"It has {len(questions)} question(s). Quote an answer with spaces.")
    reply = {"request_id": request, "decision": decision, "reason": reason}
    reply_with = reply | {"answers": dict(zip(questions, answers, strict=False))}
    client.reply(task, reply_with, client.shell_caller())


@command.command("continue")
@task_argument
@click.argument("feedback", callback=_text)
@_many("--require", "additional_requirements", "TEXT", "One more requirement.")
@click.option("--operation-id", default="", metavar="ID", help="Makes a repeat harmless.")
@wait_option
@json_option
def continue_task(task: str, wait: bool, as_json: bool, **feedback: Any) -> None:
    """Give a task that has ended another attempt, in the same conversation."""
    receipt = client.continue_task(task, feedback, client.shell_caller())
    if wait:
        _wait(task, None, as_json)
    _print(receipt, as_json, lambda _: click.echo(f"Attempt {receipt['attempt']} is queued."))


@command.command()
@task_argument
@json_option
def cancel(task: str, as_json: bool) -> None:
    """Stop a task. Its worker gets 5 s, then all of its processes are killed."""
    _print(client.cancel(task), as_json, show.status)


@command.command()
@worker_option
@workspace_option
@click.option("--set-default", metavar="ID", help="Store the model of tasks that name none.")
@level_option
@click.option("--clear-default", is_flag=True, help="Leave the choice to the worker again.")
@json_option
def models(
    worker: str,
    workspace: str,
    set_default: str | None,
    reasoning_level: str,
    clear_default: bool,
    as_json: bool,
) -> None:
    """List a worker's models, or store its default."""
    if (set_default and clear_default) or (reasoning_level and not set_default):
        raise click.UsageError("Give --set-default, perhaps with --reasoning, or --clear-default.")
    if set_default or clear_default:
        stored = client.set_default_model(worker, set_default or "", reasoning_level)
        said = f"The default is {set_default}." if set_default else "No default is stored."
        _print(stored, as_json, lambda _: click.echo(said))
        return
    catalogue = client.models(worker, client.full_path(workspace), client.shell_caller())
    default = (catalogue["default"]["model"] or catalogue["current"]["model"]).casefold()
    offers = [
        offer | {"default": f"/{offer['id']}".casefold().endswith(f"/{default}")}
        for offer in catalogue["models"]
    ]
    _print(offers, as_json, show.models)


@command.command()
@task_argument
@click.option("--reason", required=True, metavar="TEXT", help="Kept in the task's events.")
@click.option("--force", is_flag=True, help="Even if processes that may be its own still run.")
def abandon(task: str, reason: str, force: bool) -> None:
    """Free the folder that a task holds because its worker's end is uncertain."""
    folder = client.abandon(task, reason, force, client.shell_caller())["folder"]
    click.echo(f"{folder} is free for other tasks.")

"""How `petbridge task` prints for a person. A worker's text never reaches the terminal raw."""

import json
import time
from collections.abc import Iterable
from datetime import datetime

import click

from ding.text import shorten, visible
from petbridge.cli import merge
from petbridge.cli.output import Styled, paint, print_table
from petbridge.connectors.payload import spell_out
from petbridge.core.times import epoch, format_span
from petbridge.tasks.client import Json

_COLOURS = {
    "queued": "dim",
    "running": "cyan",
    "completed": "green",
    "failed": "red",
    "cancelled": "dim",
    "waiting_for_master": "yellow",
}
_LABEL_WIDTH = 11
_OUTPUT_CHARS = 2000


def listing(tasks: list[Json]) -> None:
    if not tasks:
        click.echo("There are no tasks. `petbridge task submit OBJECTIVE` makes one.", err=True)
        return
    rows = (
        (
            task["task_id"],
            Styled(task["status"], _COLOURS[task["status"]]),
            task["worker"],
            format_span(time.time() - epoch(task["created_at"])),
            _note(task),
        )
        for task in tasks
    )
    print_table(("task", "status", "worker", "age", "note"), rows)


def status(task: Json) -> None:
    _heading(task)
    _field("waits for", task["waits_for"])
    if not task["finished_at"]:
        _field("last tool", task["last_tool"] and task["last_tool"]["summary"])
    for request in task["requests"]:
        _request(task["task_id"], request)


def result(task: Json) -> None:
    _heading(task)
    if report := task["report"]:
        _field("summary", report["summary"])
        tests = (f"{test['status']}, it says: {test['command']}" for test in report["tests"])
        _lines("tests", tests)
        _lines("issues", report["issues"])
    else:
        _field("output", task["output"][-_OUTPUT_CHARS:].strip())
    _lines("unchecked", (f"petbridge did not run: {c}" for c in task["tests_not_run_by_petbridge"]))
    if git := task["git"]:
        _field("changed", "\n".join(_changed(path, git) for path in git["changed"]) or "nothing")
        _lines("claimed", (f"{path}  (git sees no change)" for path in git["reported_only"]))
    else:
        _field("changed", task["started_at"] and "unknown: git cannot tell")
        _lines("claimed", report["files_changed"] if report else ())
    _field("branch", task["worktree"] and task["worktree"]["branch"])
    _field("tokens", _tokens(task["usage"]))
    _field("delegator", _tokens(task["delegator_usage"]))
    if task["error"] and task["stderr"][-200:] not in task["error"]:
        _field("stderr", task["stderr"])
    if task["worktree"]:
        _field("next", f"petbridge task diff {task['task_id']}, then merge or dismiss")


def merged(merged: Json) -> None:
    id, workspace = merged["task_id"], visible(merged["workspace"])
    if merged["in_place"]:
        click.echo(f"Task {id} worked in {workspace} itself, so there is nothing to merge.")
    else:
        merge.show(f"task {id}", merged, merged["kept_because"], f"task merge {id}")


def workers(workers: list[Json]) -> None:
    if not workers:
        click.echo("There are no workers. Install a coding agent, or add a [[worker]].", err=True)
        return
    columns = ("name", "kind", "permissions", "running", "queued", "error")
    print_table(columns, ([str(worker[key] or "") for key in columns] for worker in workers))


def models(offers: list[Json]) -> None:
    rows = (
        (
            offer["id"],
            offer["label"],
            " ".join(level["value"] for level in offer.get("reasoning_levels", [])),
            "default" if offer["default"] else offer.get("disabled_reason", ""),
        )
        for offer in offers
    )
    print_table(("model", "name", "reasoning", "note"), rows)


def json_line(event: Json) -> None:
    click.echo(json.dumps(event))


class EventPrinter:
    """Prints the worker's text as a continuous stream, and every other event on its own line."""

    def __init__(self) -> None:
        self._mid_line = False

    def add(self, event: Json) -> None:
        if event["type"] == "model_output":
            click.echo(visible(event["summary"], keep="\n\t"), nl=False)
            self._mid_line = not event["summary"].endswith("\n")
            return
        self.end_line()
        clock = datetime.fromisoformat(event["at"]).astimezone().strftime("%H:%M:%S")
        click.echo(
            f"{paint(f'{clock} ' + event['type'], 'dim')} {visible(event['summary'])}".rstrip()
        )

    def end_line(self) -> None:
        if self._mid_line:
            click.echo()
        self._mid_line = False


def _note(task: Json) -> Styled:
    if task["held"]:
        return Styled("holds its folder", "red")
    if task["requests"]:
        return Styled(f"has an open {task['requests'][0]['kind']}", "yellow")
    if task["merged_at"]:
        return Styled("merged", "dim")
    if task["waits_for"]:
        return Styled(f"waits for {task['waits_for'].partition(',')[0]}", "")
    return Styled(task["error_code"] or shorten(task["objective"], 40), "")


def _heading(task: Json) -> None:
    state = paint(task["status"], _COLOURS[task["status"]])
    click.echo(f"{task['task_id']}: {state} (attempt {task['attempt']}, by {task['worker']})")
    _field("objective", task["objective"])
    _field("folder", task["folder"])
    _field("model", task["model"] and " ".join(filter(None, task["model"].values())))
    _field("session", task["session_id"])
    _field("error", task["error"] and f"{task['error_code']}: {task['error']}")
    _field("held", task["held"])
    _field("merged", task["merged_at"] and f"into {task['workspace']}")


def _request(task: str, request: Json) -> None:
    id = request["request_id"]
    if request["kind"] == "permission":
        _field("asks for", f"{request['tool']}: {spell_out(request.get('input') or {})}")
        _field("in", request.get("cwd"))
        _field("because", request.get("reason"))
        _field("answer", f"petbridge approve {id}, or petbridge deny {id}")
        return
    for one in request["questions"]:
        options = ", ".join(option["value"] for option in one["options"])
        _field("question", one["question"] + (f" ({options})" if options else ""))
    _field("answer", f"petbridge task reply {task} --request {id} accept ANSWER...")


def _changed(path: str, git: Json) -> str:
    flags = {"outside_allowed_paths": "OUTSIDE the allowed paths", "unreported": "not reported"}
    notes = [note for key, note in flags.items() if path in git[key]]
    return visible(path) + (f"  ({', '.join(notes)})" if notes else "")


def _tokens(usage: Json | None) -> str | None:
    if not usage:
        return None
    names = {"input_tokens": "in", "output_tokens": "out", "total_tokens": "in all"}
    counts = [f"{usage[key]} {name}" for key, name in names.items() if usage[key] is not None]
    return f"{', '.join(counts)}, for the {usage['scope']}" if counts else None


def _lines(label: str, lines: Iterable[str]) -> None:
    _field(label, "\n".join(lines))


def _field(label: str, text: str | None) -> None:
    if text:
        body = visible(text, keep="\n").replace("\n", "\n" + " " * _LABEL_WIDTH)
        click.echo(paint(label.ljust(_LABEL_WIDTH), "dim") + body)

"""Building a worker's prompts, and parsing the report that ends its answer. No I/O."""

import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from petbridge.core.untrusted import BadInput, checked, decode_json
from petbridge.tasks.inputs import Feedback
from petbridge.tasks.records import Report, Task

MAX_REPORT_CHARS = 200_000
_MAX_CANDIDATES = 20

_OPENING = """\
You have been given one task to do in {folder}. Do all of it and nothing more. Do not push, \
publish, or change anything outside that folder unless the task says so."""

_REPORT = """\
End your last message with one JSON object that has all of these keys:
- summary: a few sentences on what you did
- files_changed: the paths that you changed in this task, relative to the folder
- tests: a list of objects with "command" and "status" ("passed", "failed" or "not_run")
- issues: a list of sentences on what is wrong or left undone
- needs_master_decision: true if you stopped for a decision that is not yours, else false"""

_FIELDS = msgspec.structs.fields(Report)
_REPORT_START = re.compile(r'\{\s*"(?:' + "|".join(field.name for field in _FIELDS) + ')"')


def first_prompt(task: Task, feedback: Sequence[Feedback]) -> str:
    """The prompt for a new conversation: the brief, and all feedback so far."""
    brief = task.brief
    return _join(
        _OPENING.format(folder=task.folder),
        _REPORT,
        _section("Context", brief.context),
        _list("Requirements", brief.requirements),
        _list("Change only these paths", brief.allowed_paths),
        _list("Never change these paths", brief.forbidden_paths),
        _list("Acceptance criteria", brief.acceptance_criteria),
        _list("Run these tests", brief.test_commands),
        _section("Objective", brief.objective),
        *map(_feedback, feedback),
    )


def next_prompt(feedback: Feedback) -> str:
    return _join("Go on with the same task, within the same bounds.", _REPORT, _feedback(feedback))


def read_report(output: str) -> tuple[Report | None, dict[str, Any] | None]:
    """Parse the last report in `output`.

    Returns (report, None), or (None, its valid fields) if it is invalid, or (None, None) if absent.
    """
    end = output[-MAX_REPORT_CHARS:]
    for start in reversed(list(_REPORT_START.finditer(end))[-_MAX_CANDIDATES:]):
        try:
            _, stop = json.JSONDecoder().raw_decode(end, start.start())
            found = decode_json(end[start.start() : stop].encode())
        except (ValueError, RecursionError):
            continue
        try:
            return checked(found, Report), None
        except BadInput:
            return None, {
                f.name: found[f.name] for f in _FIELDS if _fits(found.get(f.name), f.type)
            }
    return None, None


def _fits(value: object, kind: Any) -> bool:
    try:
        checked(value, kind)
    except BadInput:
        return False
    return True


def _feedback(feedback: Feedback) -> str:
    return _join(
        _list("More requirements", feedback.additional_requirements),
        _section("Feedback on the work so far", feedback.feedback),
    )


def _section(title: str, text: str) -> str:
    return f"## {title}\n{text.strip()}" if text.strip() else ""


def _list(title: str, lines: Sequence[str]) -> str:
    return _section(title, "\n".join(f"- {line}" for line in lines))


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))

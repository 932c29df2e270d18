"""What the mock model answers, whichever API it is asked through.

The last line of the latest user text picks the reply:

    RUN: <command>        one shell call, then "done"
    ESCALATE: <command>   the same; Codex also asks to leave its sandbox
    TOOL: <name> <json>   one call of any tool, then "done"
    TOOLS: <name> <list>  Claude Code only: a call for each input in the JSON list, all at once
    ASK                   Claude Code's AskUserQuestion, then "done"
    SAY: <text>           that text
    SLOW <n>              text, streamed for n seconds
    HOLD                  text, streamed until the test releases it
    FAIL                  an HTTP error that the agent does not retry
    RECITE                "ok", and the whole request is kept for `Model.recited`
    anything else         "ok"

A test's own rules (`Model.on`) come first: each turns a prompt or tool result into such a line.
"""

import json
import re
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field

TICK = 0.25
QUESTION = {
    "question": "Which colour?",
    "header": "Colour",
    "multiSelect": False,
    "options": [
        {"label": "Red", "description": "A warm colour"},
        {"label": "Blue", "description": "A cool colour"},
    ],
}


@dataclass
class Request:
    """What is new since the model last spoke. `text` is empty when only tool results are."""

    text: str = ""
    context: list[str] = field(default_factory=list)
    tool_results: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    images: int = 0
    # When it came, in Unix seconds.
    at: float = field(default_factory=time.time, compare=False, repr=False)


@dataclass
class Say:
    pieces: Iterable[str]


@dataclass
class Call:
    tool: str
    arguments: dict


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _line(request, rules):
    news = "\n".join([*request.context, *request.tool_results, request.text])
    for pattern, line in map(json.loads, rules.read_text().splitlines()):
        if match := re.search(pattern, news):
            return match.expand(line)
    if request.text.strip():
        return request.text.strip().splitlines()[-1].strip()
    return "SAY: done" if request.tool_results else ""


def answer(request, shell, folder):
    """A `Say`, a `Call` or several, or None to fail. The test steers through files in `folder`."""
    line = _line(request, folder / "rules.jsonl")
    if match := re.fullmatch(r"(RUN|ESCALATE): (.+)", line):
        return shell(match[2], match[1] == "ESCALATE")
    if match := re.fullmatch(r"TOOL: (\S+) (\{.*\})", line):
        return Call(match[1], json.loads(match[2]))
    if match := re.fullmatch(r"TOOLS: (\S+) (\[.*\])", line):
        return [Call(match[1], arguments) for arguments in json.loads(match[2])]
    if match := re.fullmatch(r"SAY: (.+)", line, re.DOTALL):
        return Say([match[1]])
    if match := re.fullmatch(r"SLOW (\d+(?:\.\d+)?)", line):
        end = time.monotonic() + float(match[1])
        return Say(_ticks(lambda: time.monotonic() > end))
    if line == "HOLD":
        return Say(_ticks((folder / "release").exists))
    if line == "ASK":
        return Call("AskUserQuestion", {"questions": [QUESTION]})
    return None if line == "FAIL" else Say(["ok"])


def _ticks(over):
    while not over():
        yield "tick "
        time.sleep(TICK)
    yield "ok"


def since_last(items, is_the_models):
    start = max((i + 1 for i, item in enumerate(items) if is_the_models(item)), default=0)
    return items[start:]

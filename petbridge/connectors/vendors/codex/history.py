"""Reading a conversation from Codex's rollout, `sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl`."""

import re
from collections.abc import Iterator
from pathlib import Path

from petbridge.connectors import history
from petbridge.connectors.history import MAX_SCAN, MAX_TITLE_SCAN, Entry, summary, text_of
from petbridge.connectors.payload import Payload, at, parse, text
from petbridge.connectors.records import read_backwards, read_head, size_of
from petbridge.connectors.vendors.codex import rollout

# As its hooks name them.
_SHELL_TOOLS = ("exec_command", "shell", "shell_command")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)


class Rollout(history.History):
    def __init__(self, folder: Path, conversation: str, path: str) -> None:
        self._folder, self._conversation, self._named = folder, conversation, path

    def exists(self) -> bool:
        return bool(self._path())

    def title(self) -> str:
        if not (path := self._path()):
            return ""
        # The agent may have another CODEX_HOME than this process, and its rollout shows which.
        home = next((up.parent for up in Path(path).parents if up.name == "sessions"), self._folder)
        wanted = text(self._conversation).encode()
        rows = read_backwards(str(home / "session_index.jsonl"), MAX_SCAN, wanted)
        names = (summary(r.get("thread_name")) for r in rows if r.get("id") == self._conversation)
        first = (entry for row in read_head(path, MAX_TITLE_SCAN) for entry in _entries(row))
        prompts = (summary(entry.text) for entry in first if isinstance(entry, history.Prompted))
        return next(names, "") or next(filter(None, prompts), "")

    def entries(self) -> Iterator[Entry]:
        for row in read_backwards(self._path(), MAX_SCAN):
            yield from _entries(row)

    def _path(self) -> str:
        if size_of(self._named):
            return self._named
        is_id = history.is_id(self._conversation)
        return rollout.find(self._folder, self._conversation) if is_id else ""


def _entries(row: Payload) -> Iterator[Entry]:
    """At most one."""
    body, time = row.get("payload"), history.time_of(row.get("timestamp"))
    turn = text(at(body, "turn_id"))
    match row.get("type"), at(body, "type"), at(body, "item", "type"):
        case "event_msg", "task_started", _:
            yield history.Began(time, turn)
        case "event_msg", "task_complete", _ if error := at(body, "error"):
            yield history.Ended(time, turn, "error", _message(error))
        case "event_msg", "task_complete", _:
            yield history.Ended(time, turn, "done")
        case "event_msg", "turn_aborted", _:
            yield history.Ended(time, turn, "interrupted")
        case "event_msg", "item_completed", "UserMessage":
            yield history.Prompted(time, turn, text_of(at(body, "item", "content")))
        case "event_msg", "item_completed", "AgentMessage":
            yield history.Said(time, turn, text_of(at(body, "item", "content")))
        case "event_msg", "item_completed", "Plan":
            yield history.Proposed(time, turn, text_of(at(body, "item", "text")))
        # A prompt and a reply, in a rollout that an earlier version began.
        case "event_msg", "user_message", _:
            yield history.Prompted(time, turn, text_of(at(body, "message")))
        case "event_msg", "agent_message", _:
            yield history.Said(time, turn, text_of(at(body, "message")))
        case "response_item", "function_call" | "custom_tool_call", _:
            yield history.Called(time, "", text(at(body, "call_id")), *_call(body))
        case "response_item", "function_call_output" | "custom_tool_call_output", _:
            yield history.Returned(time, "", text(at(body, "call_id")))
        case "response_item", "message", _:
            if text_of(at(body, "content")).startswith("<hook_prompt"):
                yield history.Prompted(time, "", "")


def _call(body: object) -> tuple[str, str]:
    """The tool, and one line about its input."""
    name, namespace = text(at(body, "name")), text(at(body, "namespace"))
    given = text_of(at(body, "arguments") or at(body, "input"))
    arguments = parse(given) or given
    if name == "apply_patch":
        patch = text_of(at(arguments, "input")) or given
        return name, summary(", ".join(_PATCHED_FILE.findall(patch)))
    tool = "Bash" if name in _SHELL_TOOLS else "__".join(filter(None, (namespace, name)))
    return tool, history.detail_of(arguments)


def _message(error: object) -> str:
    """It passes on the body of an HTTP error as it came."""
    message = text_of(at(error, "message") or error)
    return text_of(at(parse(message), "error", "message")) or message

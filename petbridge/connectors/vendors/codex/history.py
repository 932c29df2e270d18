"""Reading a conversation from Codex's rollout, `sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl`."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from petbridge.connectors import history, row_fields
from petbridge.connectors.archives import About, Archive, LineFiles, first
from petbridge.connectors.history import MAX_SCAN, MAX_TITLE_SCAN, TranscriptEvent
from petbridge.connectors.payload import Payload, at, items, parse, percent, text
from petbridge.connectors.records import read_backwards, read_head
from petbridge.connectors.row_fields import summary, text_of
from petbridge.connectors.vendors.codex import rollout
from petbridge.core.turns import Tokens

# The shell tools, all of which Codex's hooks call "Bash".
_SHELL_TOOLS = ("exec_command", "shell", "shell_command")
_WINDOWS = {300: "5-hour", 10080: "weekly"}
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)


class Rollout(history.History):
    def __init__(self, folder: Path, conversation: str, path: str) -> None:
        self._folder, self._conversation, self._named = folder, conversation, path

    def exists(self) -> bool:
        return bool(self.file())

    def title(self) -> str:
        if not (path := self.file()):
            return ""
        # The agent's CODEX_HOME may differ from this process's, so take it from the rollout's path.
        home = next((up.parent for up in Path(path).parents if up.name == "sessions"), self._folder)
        wanted = text(self._conversation).encode()
        rows = read_backwards(str(home / "session_index.jsonl"), MAX_SCAN, wanted)
        names = (summary(r.get("thread_name")) for r in rows if r.get("id") == self._conversation)
        first = (entry for row in read_head(path, MAX_TITLE_SCAN) for entry in _entries(row))
        prompts = (summary(entry.text) for entry in first if isinstance(entry, history.Prompted))
        return next(names, "") or next(filter(None, prompts), "")

    def entries(self) -> Iterator[TranscriptEvent]:
        # A turn that is cut short may have its prompt in the model's context, but no `UserMessage`.
        given: history.Prompted | None = None
        has_prompt = False
        for row in rollout.records(self.file(), MAX_SCAN):
            given = given or _given_to_the_model(row)
            for entry in _entries(row):
                has_prompt |= isinstance(entry, history.Prompted)
                if isinstance(entry, history.Began):
                    if given and given.turn == entry.turn and not has_prompt:
                        yield given
                    given, has_prompt = None, False
                yield entry

    def file(self) -> str:
        home = rollout.home_of(self._named) or self._folder
        return rollout.find(home, self._conversation, self._named)


def _entries(row: Payload) -> Iterator[TranscriptEvent]:
    """Yields the row's entry, if it has one."""
    body, time = row.get("payload"), row_fields.time_of(row.get("timestamp"))
    turn = text(at(body, "turn_id"))
    match row.get("type"), at(body, "type"), at(body, "item", "type"):
        case "event_msg", "task_started", _:
            yield history.Began(time, turn)
        case "event_msg", "task_complete", _ if error := at(body, "error"):
            yield history.Ended(time, turn, "error", _message(error))
        case "event_msg", "task_complete", _:
            yield history.Ended(time, turn, "done")
        case "event_msg", "token_count", _:
            yield from _full_window(time, at(body, "rate_limits"))
        case "token_usage_record", _, _:
            yield from filter(None, [spent(row)])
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


def _given_to_the_model(row: Payload) -> history.Prompted | None:
    """Reads a message of the user's own. Codex gives its context to the model in that role too."""
    body = row.get("payload")
    about = at(body, "internal_chat_message_metadata_passthrough")
    if row.get("type") != "response_item" or "user.text" not in items(
        at(about, "content_item_kinds")
    ):
        return None
    time = row_fields.time_of(row.get("timestamp"))
    return history.Prompted(time, text(at(about, "turn_id")), text_of(at(body, "content")))


def spent(row: Payload) -> history.Spent | None:
    """Reads a `token_usage_record`, ignoring its totals, which forks and failed turns repeat."""
    body = row.get("payload")
    if not (response := text(at(body, "response_id"))):
        return None
    tokens = _tokens(at(body, "usage"))
    time = row_fields.time_of(row.get("timestamp"))
    return history.Spent(time, text(at(body, "turn_id")), response, text(at(body, "model")), tokens)


def _full_window(time: float, limits: object) -> Iterator[TranscriptEvent]:
    """Yields the exhausted usage window, if any. If both are, yields the one that resets later."""
    windows = (at(limits, name) for name in ("primary", "secondary"))
    full = [each for each in windows if (percent(at(each, "used_percent")) or 0) >= 100]
    if last := max(full, key=lambda each: row_fields.count(at(each, "resets_at")), default=None):
        window = _WINDOWS.get(row_fields.count(at(last, "window_minutes")), "")
        yield history.Limited(time, "", window, row_fields.count(at(last, "resets_at")))


def _call(body: object) -> tuple[str, str]:
    """Returns a call's tool name, and a description of its input."""
    name, namespace = text(at(body, "name")), text(at(body, "namespace"))
    given = text_of(at(body, "arguments") or at(body, "input"))
    arguments = parse(given) or given
    if name == "apply_patch":
        patch = text_of(at(arguments, "input")) or given
        return name, summary(", ".join(_PATCHED_FILE.findall(patch)))
    tool = "Bash" if name in _SHELL_TOOLS else "__".join(filter(None, (namespace, name)))
    return tool, row_fields.detail_of(arguments)


def _message(error: object) -> str:
    """An error's message. Codex passes on an HTTP error's raw JSON body, so unwrap that too."""
    message = text_of(at(error, "message") or error)
    return text_of(at(parse(message), "error", "message")) or message


def archive(folder: Path) -> Archive:
    patterns = ("sessions/*/*/*/rollout-*.jsonl", "archived_sessions/**/rollout-*.jsonl")
    marks = (b'"token_usage_record"', b'"token_count"', b'"turn_context"')
    return LineFiles(folder, patterns, _about, marks, _responses)


def _about(file: Path, head: Iterator[Payload]) -> About:
    spawned = at(meta := next(head, {}), "payload", "source", "subagent")
    parent = text(at(spawned, "thread_spawn", "parent_thread_id"))
    own, folder = first([meta], "payload", "id"), first(chain([meta], head), "payload", "cwd")
    return About(parent or own, folder, is_subagent=bool(spawned))


def _responses(rows: Iterable[Payload]) -> Iterator[history.Spent | None]:
    """Yields each response's token use.

    Earlier versions of Codex wrote no `token_usage_record`, only a running total with the last
    response's share, so those stand in until the first record.
    """
    model, total, steps = "", None, list[history.Spent]()
    has_records = False
    for row in rows:
        body = row.get("payload")
        if row.get("type") == "token_usage_record":
            response = spent(row)
            # A total just before the first record is the same response, so do not count it twice.
            if response and steps and not has_records and response.at - steps[-1].at < 1:
                steps.pop()
            has_records = True
            yield response
        elif row.get("type") == "turn_context":
            model = text(at(body, "model"))
        elif (now := at(body, "info", "total_token_usage")) and now != total:
            time, total = text(row.get("timestamp")), now
            tokens = _tokens(at(body, "info", "last_token_usage"))
            id = f"{time} {row_fields.count(at(now, 'total_tokens'))}"
            if not has_records:
                steps.append(history.Spent(row_fields.time_of(time), "", id, model, tokens))
    yield from steps


def _tokens(usage: object) -> Tokens:
    caches = "cached_input_tokens", "cache_write_input_tokens"
    return row_fields.less_the_cache(
        row_fields.tokens_of(usage, "input_tokens", "output_tokens", *caches)
    )

"""Anthropic's Messages API, as Claude Code uses it."""

import json
import re

from tests.support.mock_script import Call, Request, Say, new_id, since_last

ROUTES = ("/v1/messages",)
# It sends a request four times after a 400.
FAILURE = 402
USAGE = {"input_tokens": 12000, "output_tokens": 20}
REMINDER = re.compile(r"<system-reminder>(.*?)</system-reminder>", re.DOTALL)
# Its own instructions are mixed with what hooks add, each of which ends at a blank line.
HOOK_CONTEXT = re.compile(
    r"^[\w:]+ hook (?:additional context|success|blocking error|feedback).*(?:\n.+)*", re.MULTILINE
)
# A message typed during a tool call arrives between a heading and a closing paragraph.
MID_TURN = re.compile(r"^The user sent a new message.*\n((?:.+\n?)+)", re.MULTILINE)


def read(body):
    request = Request(tools=[tool["name"] for tool in body.get("tools") or []])
    for message in since_last(body["messages"], lambda message: message["role"] == "assistant"):
        for block in _blocks(message["content"]):
            _take(request, block, from_system=message["role"] == "system")
    is_a_review = "Review this change" in request.text
    if not (request.tools or is_a_review) or "<summary> block" in request.text:
        return Say(["ok"])
    return request


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _take(request, block, from_system):
    is_result = block["type"] == "tool_result"
    request.images += block["type"] == "image"
    parts = _blocks(block.get("content", "")) if is_result else [block]
    raw = "\n".join(part.get("text", "") for part in parts)
    for reminder in [raw] if from_system else REMINDER.findall(raw):
        request.context += HOOK_CONTEXT.findall(reminder)
    plain = "" if from_system else REMINDER.sub("", raw).strip()
    if is_result:
        request.tool_results.append(plain)
    if typed := MID_TURN.search(raw):
        request.text = typed[1].strip()
    elif plain and not is_result:
        request.text = plain


def shell(command, escalate):
    return Call("Bash", {"command": command, "description": "Run the command"})


def _message(content, stop_reason):
    return {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": "mock-model",
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": USAGE,
    }


def _tool_use(call, arguments):
    return {"type": "tool_use", "id": new_id("toolu"), "name": call.tool, "input": arguments}


def _listed(reply):
    return reply if isinstance(reply, list) else [reply]


def whole(reply):
    if isinstance(reply, Say):
        return _message([{"type": "text", "text": "".join(reply.pieces)}], "end_turn")
    return _message([_tool_use(call, call.arguments) for call in _listed(reply)], "tool_use")


def _streamed(piece):
    """The block that begins a text or a call, and the deltas that fill it."""
    if isinstance(piece, Call):
        delta = {"type": "input_json_delta", "partial_json": json.dumps(piece.arguments)}
        return _tool_use(piece, {}), [delta]
    return {"type": "text", "text": ""}, ({"type": "text_delta", "text": t} for t in piece.pieces)


def events(reply):
    yield {"type": "message_start", "message": _message([], None)}
    for index, (block, deltas) in enumerate(map(_streamed, _listed(reply))):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "end_turn" if isinstance(reply, Say) else "tool_use"
    stop = {"stop_reason": reason, "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": USAGE}
    yield {"type": "message_stop"}


def limit(resets):
    """The body and the headers of a subscription's 429."""
    headers = {
        "status": "rejected",
        "reset": resets,
        "representative-claim": "five_hour",
        "5h-utilization": "1.0",
        "5h-reset": resets,
        "overage-status": "rejected",
        "overage-disabled-reason": "org_level_disabled",
    }
    body = {"type": "error", "error": {"type": "rate_limit_error", "message": "scripted limit"}}
    return body, {f"anthropic-ratelimit-unified-{name}": value for name, value in headers.items()}

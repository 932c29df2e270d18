"""OpenAI's Responses API, as Codex uses it."""

import json
from itertools import dropwhile

from tests.support.mock_script import Call, Request, Say, new_id, since_last

ROUTES = ("/responses",)
FAILURE = 400
HEADERS = {
    "x-codex-primary-used-percent": "12.5",
    "x-codex-primary-window-minutes": "300",
    "x-codex-primary-reset-at": "2000000000",
}
USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}

# The digest of each conversation that has been put to the model.
_asked = set()


def read(body):
    schema = (body.get("text") or {}).get("format", {}).get("schema", {})
    if list(schema.get("properties", {})) == ["title"]:
        return Say([json.dumps({"title": "Mock task"})])
    request = Request(tools=_names(body.get("tools", [])))
    # Codex's own instructions precede the first user item, or open with a tag.
    conversation = list(dropwhile(lambda item: item.get("role") != "user", body.get("input", [])))
    for item in _news(conversation):
        texts = [part["text"] for part in item.get("content") or [] if "text" in part]
        if item.get("role") == "user":
            request.text = "\n".join(texts)
            request.images += sum(part.get("type") == "input_image" for part in item["content"])
        elif item.get("role") == "developer":
            request.context += [text for text in texts if not text.lstrip().startswith("<")]
        elif item.get("type") == "function_call_output":
            output = item["output"]
            parts = [{"text": output}] if isinstance(output, str) else output
            request.tool_results.append("\n".join(part.get("text", "") for part in parts))
    return request


def _news(conversation):
    """Codex drops a reply that a new prompt cuts off, and asks again with that prompt added."""
    news = since_last(conversation, _is_the_models)
    for count in range(1, len(news)):
        if _digest(conversation[:-count]) in _asked:
            news = news[-count:]
            break
    _asked.add(_digest(conversation))
    return news


def _digest(items):
    return hash(json.dumps(items, sort_keys=True))


def _is_the_models(item):
    return item.get("role") == "assistant" or item.get("type") == "function_call"


def _names(tools):
    names = []
    for tool in tools:
        name = tool.get("name", tool["type"])
        names += [f"{name}.{inner}" for inner in _names(tool.get("tools", []))] or [name]
    return names


def shell(command, escalate):
    escalation = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    return Call("exec_command", {"cmd": command} | (escalation if escalate else {}))


def events(reply):
    response = {"id": new_id("resp")}
    yield {"type": "response.created", "response": response}
    if isinstance(reply, Call):
        namespace, _, name = reply.tool.rpartition(".")
        item = {"type": "function_call", "call_id": new_id("call"), "name": name}
        item["arguments"] = json.dumps(reply.arguments)
        if namespace:
            item["namespace"] = namespace
    else:
        item = {"type": "message", "role": "assistant", "id": new_id("msg"), "content": []}
        yield {"type": "response.output_item.added", "item": item}
        text = ""
        for piece in reply.pieces:
            text += piece
            yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": piece}
        item["content"] = [{"type": "output_text", "text": text}]
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response | {"usage": USAGE}}


def limit(resets):
    """The body and the headers of a subscription's 429."""
    error = {"type": "usage_limit_reached", "message": "scripted", "plan_type": "plus"}
    used_up = {"x-codex-primary-used-percent": "100", "x-codex-primary-reset-at": resets}
    return {"error": error | {"resets_at": resets}}, HEADERS | used_up

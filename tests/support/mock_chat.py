"""OpenAI's chat completions API, as OpenCode and others use it."""

import json
import re

from tests.support.mock_script import Call, Request, Say, new_id, since_last

ROUTES = ("/chat/completions",)
FAILURE = 400
# OpenClaw and Copilot CLI put the time before a prompt.
STAMP = re.compile(r"^\[\w{3} \d{4}-[^]]*\] |^<current_datetime>[^<]*</current_datetime>\s*")
# OpenClaw puts a line about itself after a prompt.
FOOTER = re.compile(r"\n\nRuntime: agent=.*$")
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def read(body):
    request = Request(tools=[tool["function"]["name"] for tool in body.get("tools") or []])
    if not request.tools:
        return Say(["Mock task"])
    for message in since_last(body["messages"], lambda message: message["role"] == "assistant"):
        content = message.get("content") or ""
        parts = [{"text": content}] if isinstance(content, str) else content
        text = "\n".join(part.get("text", "") for part in parts)
        if "[petbridge] Your inbox" in text:  # What a start hook has added.
            request.context.append(text)
        if message["role"] == "user" and not text.startswith("<<<BEGIN_OPENCLAW_INTERNAL"):
            request.text = FOOTER.sub("", STAMP.sub("", text))
        elif message["role"] == "tool":
            request.tool_results.append(text)
    return request


def shell(command, escalate):
    return Call("bash", {"command": command, "description": "Run the command"})


def _completion(finish_reason=None, **choice):
    choices = [{"index": 0, "finish_reason": finish_reason, **choice}]
    return {"id": "chatcmpl-mock", "created": 0, "model": "mock-model", "choices": choices}


def _calling(call):
    function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
    calls = [{"index": 0, "id": new_id("call"), "type": "function", "function": function}]
    return {"role": "assistant", "tool_calls": calls}


def whole(reply):
    if isinstance(reply, Call):
        return _completion("tool_calls", message=_calling(reply)) | {"usage": USAGE}
    message = {"role": "assistant", "content": "".join(reply.pieces)}
    return _completion("stop", message=message) | {"usage": USAGE}


def events(reply):
    if isinstance(reply, Call):
        yield _completion(delta=_calling(reply))
    else:
        for piece in reply.pieces:
            yield _completion(delta={"role": "assistant", "content": piece})
    reason = "tool_calls" if isinstance(reply, Call) else "stop"
    yield _completion(reason, delta={}) | {"usage": USAGE}

"""Google's generateContent API, as Gemini CLI uses it."""

import json

from tests.support.mock_script import Call, Request, Say, since_last

ROUTES = (":generateContent", ":streamGenerateContent")
FAILURE = 400
USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}


def read(body):
    groups = body.get("tools") or []
    tools = [tool["name"] for group in groups for tool in group.get("functionDeclarations", [])]
    if not tools:
        return Say(["{}"])
    request = Request(tools=tools)
    for content in since_last(body["contents"], lambda content: content["role"] == "model"):
        for part in content["parts"]:
            if "functionResponse" in part:
                request.tool_results.append(json.dumps(part["functionResponse"]["response"]))
            elif "<hook_context>" in part.get("text", ""):
                context, _, text = part["text"].rpartition("</hook_context>")
                request.context.append(context.partition("<hook_context>")[2])
                request.text = text.strip() or request.text
            elif part.get("text"):
                request.text = part["text"]
    return request


def shell(command, escalate):
    return Call("run_shell_command", {"command": command, "description": "Run the command"})


def _response(part, **rest):
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, **rest}
    return {"candidates": [candidate], "usageMetadata": USAGE}


def whole(reply):
    if isinstance(reply, Call):
        part = {"functionCall": {"name": reply.tool, "args": reply.arguments}}
    else:
        part = {"text": "".join(reply.pieces)}
    return _response(part, finishReason="STOP")


def events(reply):
    if isinstance(reply, Say):
        for piece in reply.pieces:
            yield _response({"text": piece})
        reply = Say([])
    yield whole(reply)

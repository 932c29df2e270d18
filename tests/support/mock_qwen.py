"""The chat completions API, with Qwen Code's shell tool and without what it adds to a prompt."""

from tests.support import mock_chat
from tests.support.mock_chat import FAILURE, ROUTES, events, whole
from tests.support.mock_script import Call

__all__ = ["FAILURE", "ROUTES", "events", "read", "shell", "whole"]


def read(body):
    for message in body["messages"]:
        if message["role"] == "user" and isinstance(parts := message["content"], list):
            parts[:] = [p for p in parts if not p.get("text", "").startswith("<system-reminder>")]
    return mock_chat.read(body)


def shell(command, escalate):
    return Call("run_shell_command", {"command": command, "is_background": False})

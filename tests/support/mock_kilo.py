"""The chat completions API, without the facts about the machine that Kilo puts after a prompt."""

import re

from tests.support import mock_chat
from tests.support.mock_chat import FAILURE, ROUTES, events, shell, whole
from tests.support.mock_script import Request

__all__ = ["FAILURE", "ROUTES", "events", "read", "shell", "whole"]

DETAILS = re.compile(r"\s*<environment_details>.*</environment_details>\s*", re.DOTALL)


def read(body):
    request = mock_chat.read(body)
    if isinstance(request, Request):
        request.text = DETAILS.sub("", request.text)
    return request

"""Shared by the `task_*` and `zcode_*` tools: blocking calls to the hub, and error codes."""

import inspect
import re
from collections.abc import Callable
from typing import Any, get_type_hints

import trio

from ding.errors import UserError
from petbridge.client import HubDown, HubRefused
from petbridge.mcp.server import Arguments, Meta, Tool

_CODES = {
    "bad_request": "TASK_INVALID",
    "too_large": "TASK_INVALID",
    "storage_unavailable": "BRIDGE_BUSY",
}
_CODED = re.compile(r"([A-Z_]+): (.*)", re.DOTALL)


class CodedTool(Tool[Arguments]):
    """A tool that returns errors as the text `CODE: message` and as `{error: {code, message}}`."""

    async def call(self, arguments: dict[str, Any], meta: Meta) -> dict[str, Any]:
        result = await super().call(arguments, meta)
        if not result.get("isError"):
            return result
        text = result["content"][0]["text"]
        code, message = (
            coded.groups() if (coded := _CODED.fullmatch(text)) else ("TASK_INVALID", text)
        )
        return {
            "isError": True,
            "content": [{"type": "text", "text": f"{code}: {message}"}],
            "structuredContent": {"error": {"code": code, "message": message}},
        }


def hub_tool(
    *, read_only: bool = False
) -> Callable[[Callable[[Arguments, Meta], object]], Tool[Arguments]]:
    """Make a Tool of the blocking `def NAME(arguments: SomeStruct, meta: Meta)`."""

    def make(blocking: Callable[[Arguments, Meta], object]) -> Tool[Arguments]:
        async def run(arguments: Arguments, meta: Meta) -> object:
            try:
                return await trio.to_thread.run_sync(
                    blocking, arguments, meta, abandon_on_cancel=True
                )
            except HubRefused as refusal:
                error = str(refusal.body.get("error"))
                raise UserError(f"{_CODES.get(error, error.upper())}: {refusal}") from None
            except HubDown as down:
                code = "REQUEST_QUEUE_TIMEOUT" if down.reached else "BRIDGE_BUSY"
                raise UserError(f"{code}: {down}") from None

        description = " ".join((inspect.getdoc(blocking) or "").split())
        kind = get_type_hints(blocking)["arguments"]
        return CodedTool(blocking.__name__, description, kind, run, read_only)

    return make

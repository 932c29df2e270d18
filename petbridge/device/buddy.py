"""The hub's end of the Hardware Buddy protocol, over USB serial."""

from typing import Literal

import msgspec

from petbridge.core.agents import State
from petbridge.device.definition import protocol
from petbridge.device.dialect import Control, Press
from petbridge.device.native import frame
from petbridge.device.view import View, fit, fit_tool

# The reference firmware cuts these fields to these lengths.
_MESSAGE_BYTES, _TOOL_BYTES, _HINT_BYTES = 23, 19, 43
# A snapshot gets no reply, so this probe follows each one, and its reply serves as the ack.
_PROBE = frame(cmd="status")


class _Line(msgspec.Struct):
    ack: str = ""
    cmd: str = ""
    id: str = ""
    decision: Literal["once", "deny", ""] = ""


class Buddy:
    max_line = 1024
    pause = 1.0

    def greeting(self, conn: int) -> bytes:
        return _PROBE

    def update(self, conn: int, seq: int, view: View) -> bytes:
        counts = dict(zip(protocol.STATES, view.rest, strict=True))
        counts[view.state] += bool(view.source)
        snapshot = {
            "total": sum(counts.values()),
            "running": counts[State.WORKING],
            "waiting": counts[State.WAITING],
            "completed": view.state == State.DONE,
            "msg": fit(f"{view.name or view.source} {view.state}".strip(), _MESSAGE_BYTES),
        }
        if view.ask:
            snapshot["prompt"] = {
                # The protocol has no connection numbers, but the device echoes this id.
                "id": f"{conn}-{view.ask}",
                "tool": fit_tool(view.tool, _TOOL_BYTES),
                "hint": fit(f"{view.source} {view.name}".strip(), _HINT_BYTES),
            }
        return frame(**snapshot) + _PROBE

    def farewell(self, conn: int) -> bytes:
        """Returns an empty snapshot, since mere silence would leave a request on the screen."""
        return frame(total=0, running=0, waiting=0, completed=False, msg="")

    def read(self, line: bytes, conn: int, seq: int) -> Control | Press | None:
        try:
            message = msgspec.json.decode(line, type=_Line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
        if message.ack == "status":
            return Control.ACK
        number, _, approval = message.id.partition("-")
        if message.cmd == "permission" and message.decision and number == str(conn):
            return Press(approval, "allow" if message.decision == "once" else "deny")
        return None

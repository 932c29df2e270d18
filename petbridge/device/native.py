"""The hub's end of petbridge's own protocol."""

import msgspec

from petbridge.device.definition import protocol
from petbridge.device.dialect import Control, Press
from petbridge.device.view import View


class Native:
    max_line: int = protocol.MAX_LINE
    pause = 0.0

    def greeting(self, conn: int) -> bytes:
        return frame(t="hello", v=protocol.VERSION, conn=conn)

    def update(self, conn: int, seq: int, view: View) -> bytes:
        return frame(t="show", conn=conn, seq=seq, **msgspec.structs.asdict(view))

    def farewell(self, conn: int) -> bytes:
        return frame(t="bye", conn=conn)

    def read(self, line: bytes, conn: int, seq: int) -> Control | Press | None:
        message = protocol.decode(protocol.TO_HUB, line)
        if message is None or message.get("conn", conn) != conn:
            return None
        match message["t"]:
            case "reset":
                return Control.RESET
            case "welcome" if seq == 0:
                return Control.ACK if message["v"] == protocol.VERSION else Control.OTHER_VERSION
            case "ack" if message["seq"] == seq:
                return Control.ACK
            case "answer":
                return Press(message["ask"], message["verdict"])
        return None


def frame(**message: object) -> bytes:
    line: bytes = protocol.frame(msgspec.json.encode(message).decode())
    return line

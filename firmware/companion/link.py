"""The connection to the hub, and what the hub last said on it."""

import json

from . import protocol


class Link:
    def __init__(self, send):
        self._send = send
        self._lines = protocol.Lines()
        self._heard = 0
        self.conn = None
        # The last `show` of this connection. Nothing on the device changes it.
        self.view = None

    @property
    def request(self):
        """What an answer would be for, or None."""
        return (self.conn, self.view["ask"]) if self.view and self.view["ask"] else None

    def receive(self, data, now):
        for line in self._lines.feed(data):
            message = protocol.decode(protocol.TO_DEVICE, line)
            if message:
                self._take(message, now)
        if self.conn and now - self._heard > protocol.SILENCE_MS:
            self.reset()

    def answer(self, verdict):
        self._say(t="answer", conn=self.conn, ask=self.view["ask"], verdict=verdict)

    def reset(self):
        self.conn = self.view = None
        self._say(t="reset")

    def _take(self, message, now):
        if message["t"] == "hello":
            self.conn = message["conn"] if message["v"] == protocol.VERSION else None
            self.view, self._heard = None, now
            self._say(t="welcome", v=protocol.VERSION, conn=message["conn"])
        elif self.conn is None:
            self.reset()
        elif message["conn"] != self.conn:
            return
        elif message["t"] == "bye":
            self.conn = self.view = None
        else:
            self.view, self._heard = message, now
            self._say(t="ack", conn=self.conn, seq=message["seq"])

    def _say(self, **message):
        self._send(protocol.frame(json.dumps(message)))

"""A small agent with Claude Code's input box, which writes down all that is typed into it.

Run as a program, it takes the log's path. A submitted line starts a short turn, in which `ask`
opens a dialog that any key but `y` leaves up. Ctrl-U clears the draft. `StandIn` is its other side.
"""

import json
import os
import re
import select
import sys
import time
import tty

TURN_SECONDS = 0.2
KEY = re.compile(r"\x1b\[200~(.*?)\x1b\[201~|([^\x1b])", re.DOTALL)


class StandIn:
    def __init__(self, machine, name="bob", *flags):
        self.machine, self.name = machine, name
        self._log = machine.root / f"{name}.log"
        self._log.touch()
        command = [sys.executable, "-I", __file__, self._log]
        machine.run("pty", "run", "-d", "--name", name, *flags, "--", *command)

    def pastes(self):
        """Each with its `text`, the time it came `at`, and what it went `into`."""
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def notices(self):
        return [paste["text"] for paste in self.pastes()]

    def type(self, text):
        from ding.session import control

        control.send(self.machine.state, self.name, [("text", text)])

    def info(self):
        from ding.session import control

        return control.find_session(self.machine.state, self.name)


def draw(state, draft):
    rule = "─" * 60
    report = f"\x1b]7501;state={state}:app=claude-code\x07\x1b[?2004h\x1b[2J\x1b[H"
    if state == "blocked":
        screen = "Do you want to proceed?\r\n❯ 1. Yes\r\n  2. No\r\nesc to cancel"
    else:
        footer = "esc to interrupt" if state == "working" else "? for shortcuts"
        shown = draft[-50:] or "\x1b[2mTry something\x1b[m"
        screen = f"{rule}\r\n❯\xa0{shown}\r\n{rule}\r\n{footer}\x1b[2;{len(draft[-50:]) + 3}H"
    os.write(1, (report + screen).encode())


def main(log):
    tty.setraw(0)
    state, draft, unread, turn_ends, asks = "idle", "", "", 0, False
    while True:
        draw(state, draft)
        patience = max(0, turn_ends - time.monotonic()) if state == "working" else None
        if not select.select([0], [], [], patience)[0]:
            state, asks = "blocked" if asks else "done", False
            continue
        unread += os.read(0, 65536).decode()
        arrived = time.time()
        while match := KEY.match(unread):
            (paste, key), unread = match.groups(), unread[match.end() :]
            if paste is not None:
                into = state if state in ("working", "blocked") else "draft" if draft else "box"
                print(json.dumps({"at": arrived, "into": into, "text": paste}), file=log)
                draft += paste
            elif state == "blocked":
                if key == "y":
                    state, turn_ends = "working", time.monotonic() + TURN_SECONDS
            elif key == "\r":
                state, turn_ends = "working", time.monotonic() + TURN_SECONDS
                asks, draft = asks or draft == "ask", ""
            else:
                draft = "" if key == "\x15" else draft + key


if __name__ == "__main__":
    with open(sys.argv[1], "a", buffering=1) as log:
        main(log)

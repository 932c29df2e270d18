"""A program's OSC 7501 status reports."""

import base64
import re
from typing import cast, get_args

from ding.terminal.facts import Report, ReportedState

MAX_RECORDS = 64
_WORD = re.compile(r"[\w.+/-]{0,128}", re.ASCII)


class Reports:
    def __init__(self) -> None:
        self._records: dict[str, Report] = {}
        self._messages: dict[str, int] = {}
        self._count = 0

    @property
    def main(self) -> Report | None:
        return self._records.get("")

    @property
    def others(self) -> tuple[Report, ...]:
        return tuple(report for report in self._records.values() if report.id)

    def follow(self, sequence: bytes, now: float, done_message: str = "") -> bool:
        """Takes in a report, and returns whether it was new. `done_message` is from the profile."""
        body = sequence.partition(b";")[2].removesuffix(b"\x1b\\").removesuffix(b"\x07")
        pairs = (pair.partition("=") for pair in body.decode("latin-1").split(":"))
        fields = {key.strip(): value.strip() for key, _, value in pairs}
        state, kind, app, name = (fields.get(key, "") for key in ("state", "kind", "app", "id"))
        if not all(map(_WORD.fullmatch, (kind, app, name))):
            return False
        if state == "clear":
            return self.clear(name)
        if state not in get_args(ReportedState):
            return False
        if state == "working" and not name and _matches(done_message, fields.get("msg", "")):
            state = "done"
        # Two requests in a row may differ only in their text, so keep a hash of it (and no more).
        message = hash(fields.get("msg")) if state == "blocked" else 0
        old = self._records.pop(name, None)
        if old and (old.state, old.kind, old.app, self._messages[name]) == (
            state,
            kind,
            app,
            message,
        ):
            self._records[name] = old
            return False
        self._count += 1
        self._records[name] = Report(cast(ReportedState, state), kind, app, name, now, self._count)
        self._messages[name] = message
        if len(self._records) > MAX_RECORDS:
            self._drop(min(self.others, key=lambda report: report.state == "blocked").id)
        return True

    def clear(self, name: str = "") -> bool:
        """Removes the record `name` and those under it, or with no name all. True if any went."""
        doomed = [key for key in self._records if not name or f"{key}/".startswith(f"{name}/")]
        for key in doomed:
            self._drop(key)
        return bool(doomed)

    def _drop(self, name: str) -> None:
        del self._records[name], self._messages[name]


def _matches(pattern: str, encoded: str) -> bool:
    try:
        return bool(pattern and re.match(pattern, base64.b64decode(encoded).decode()))
    except ValueError:
        return False

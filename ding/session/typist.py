"""Keeping the facts that the gate decides on, and typing a notice."""

import math
import re
import time
from collections.abc import Callable

from ding import gate
from ding.profiles import choose_profile
from ding.session.child import Child
from ding.session.info import SessionSpec
from ding.terminal.emulator import Emulator
from ding.terminal.input import PASTE_END, PASTE_START
from ding.terminal.keys import key_bytes
from ding.terminal.view import read_view

_BRACKETED_PASTE = 2004
_ENTERED = re.compile(rb"([\r\n]|\x1b\[13(;1(:1)?)?u)\Z")


class Typist:
    """One for each run of the program."""

    def __init__(
        self,
        spec: SessionSpec,
        child: Child,
        emulator: Emulator,
        now: float,
        notice_taken: Callable[[], None],
    ) -> None:
        self.facts = gate.Facts(output_at=now)
        self.view_since = time.time()
        self._spec, self._child, self._emulator = spec, child, emulator
        self._notice_taken = notice_taken
        self._reporter = 0
        self._receipt_due = False
        self._key_owed: bytes | None = None
        self._pasting = False

    def saw_output(self, now: float) -> None:
        self.facts.output_at, self.facts.unshown = now, False

    def saw_keys(self, keys: bytes, now: float) -> None:
        if PASTE_START in keys or PASTE_END in keys:
            self._pasting = keys.rfind(PASTE_START) > keys.rfind(PASTE_END)
        self.facts.typed_at = now
        self.facts.unsent = self._pasting or not _ENTERED.search(keys[-16:])
        if not self.facts.unsent and self.facts.view not in ("dialog", "working"):
            self.facts.entered_at = now
        self.facts.unshown |= keys[:1] >= b" " and keys[:1] != b"\x7f"
        self._receipt_due = self._receipt_due and not self.facts.unsent

    def saw_report(self, sequence: bytes) -> bool:
        """Whether it was news."""
        reports = self._emulator.reports
        self._reporter = self._child.foreground()
        if not reports.follow(sequence, time.time()):
            return False
        if reports.main and reports.main.state == "working":
            self._turn_started()
        return True

    def look(self, now: float) -> None:
        facts, reports, screen = self.facts, self._emulator.reports, self._emulator.screen
        # A program that was killed or suspended under a shell took nothing back.
        if reports.main and self._child.foreground() not in (self._reporter, 0):
            reports.clear()
        facts.report = reports.main
        facts.has_worked &= not facts.report  # so that it says nothing of the next program
        records = (reports.main, *reports.others) if reports.main else reports.others
        facts.blocked = any(report.state == "blocked" for report in records)
        app = records[0].app if records else ""
        spec = self._spec
        facts.profile = choose_profile(spec.profiles, spec.profile, app, spec.command)
        facts.pastes, facts.secret = screen.mode(_BRACKETED_PASTE), self._child.reads_secret()
        if (view := read_view(screen, facts.profile)) != facts.view:
            facts.view, facts.view_at, self.view_since = view, now, time.time()
            if view == "working":
                self._turn_started()

    def type_notice(self, notice: str, now: float) -> None:
        """Call it straight after finding the gate open, with no `await` between."""
        assert self.facts.profile
        profile = self.facts.profile
        key = b"" if profile.submits_apart else key_bytes(profile.submit)
        self._child.input.write(gate.as_paste(notice, self.facts.pastes) + key)
        self._key_owed = key_bytes(profile.submit) if profile.submits_apart else None
        self.facts.notice_at, self._receipt_due = now, True

    def submit(self, now: float) -> float:
        """Send a notice's key, if one is owed and due. Returns when to try again."""
        if self._key_owed is None:
            return math.inf
        self.look(now)
        due = gate.submit_at(self.facts)
        if due is not None and due > now:
            return due
        if due is not None:
            self._child.input.write(self._key_owed)
        self._key_owed = None
        return math.inf

    def _turn_started(self) -> None:
        self.facts.notice_at = self.facts.entered_at = -math.inf
        self.facts.has_worked = True
        if self._receipt_due:
            self._receipt_due = False
            self._notice_taken()

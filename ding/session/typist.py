"""Keeping the facts that the gate decides on, and typing a notice."""

import math
import re
import time
from collections.abc import Callable

from msgspec.structs import replace

from ding.session import gate
from ding.session.child import Child
from ding.session.info import SessionSpec
from ding.terminal.emulator import Emulator
from ding.terminal.hints import Hints
from ding.terminal.input import PASTE_END, PASTE_START
from ding.terminal.keys import key_bytes
from ding.terminal.profiles import Profile, choose_profile
from ding.terminal.view import Contents, read_screen
from ding.text import squeezed

_BRACKETED_PASTE = 2004
# Extra backspaces, in case the submit key added a line break or a tab's spaces to the box.
_SPARE_BACKSPACES = 8
_ENDINGS = ("done", "error")
_ENTERED = re.compile(rb"([\r\n]|\x1b\[13(;1(:1)?)?u)\Z")


class Typist:
    """Keeps the gate's facts and types notices, for one run of the program."""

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
        # The mode last shown, by its group's place in the profile. A dialog may hide it.
        self.modes: dict[int, str] = {}
        self._spec, self._child, self._emulator = spec, child, emulator
        self._notice_taken = notice_taken
        self._reporter = 0
        self._receipt_due = False
        self._heard_turn = ""
        self._key_owed: bytes | None = None
        self._pasting = False
        self._hints = Hints()
        self._main_is_labelled = self._has_shown_box = self._has_loaded = False
        self._box: Contents | None = None
        self._last_notice = ""

    def saw_output(self, now: float) -> None:
        self.facts.output_at, self.facts.unshown = now, False

    def saw_keys(self, keys: bytes, now: float) -> None:
        if PASTE_START in keys or PASTE_END in keys:
            self._pasting = keys.rfind(PASTE_START) > keys.rfind(PASTE_END)
        self.facts.typed_at = now
        self.facts.unsent = self._pasting or not _ENTERED.search(keys[-16:])
        self._hints.saw_keys(now, entered=not self.facts.unsent)
        if not self.facts.unsent and self.facts.view not in ("dialog", "working"):
            self.facts.entered_at = now
        self.facts.unshown |= keys[:1] >= b" " and keys[:1] != b"\x7f"
        if self.facts.unshown:  # whatever the box comes to hold is now the person's
            self._last_notice = ""
        self._receipt_due = self._receipt_due and not self.facts.unsent

    def saw_report(self, sequence: bytes) -> bool:
        """Takes in an OSC 7501 report. Returns whether it changed anything."""
        reports = self._emulator.reports
        self._reporter = self._child.foreground()
        profile, before = self.facts.profile, reports.main
        if not reports.follow(sequence, time.time(), profile.done_message if profile else ""):
            return False
        if reports.main and reports.main.state == "working":
            self._turn_started()
        # A busy program may report only the end of a short turn.
        if reports.main and reports.main is not before and reports.main.state in _ENDINGS:
            self._unseen_turn()
        return True

    def heard_of_turn(self, turn: str) -> None:
        """Takes a turn token from the hooks, since a short turn may never be drawn as running."""
        if turn and turn != self._heard_turn:
            self._heard_turn = turn
            self._unseen_turn()

    def look(self, now: float) -> None:
        facts, reports, screen = self.facts, self._emulator.reports, self._emulator.screen
        # A program that was killed or suspended under a shell did not clear its reports.
        if reports.main and self._child.foreground() not in (self._reporter, 0):
            reports.clear()
        facts.report = reports.main
        facts.has_worked &= not facts.report  # so that it does not carry over to the next program
        records = (reports.main, *reports.others) if reports.main else reports.others
        facts.blocked = any(report.state == "blocked" for report in records)
        app = records[0].app if records else ""
        spec = self._spec
        facts.profile = choose_profile(spec.profiles, spec.profile, app, spec.command)
        if facts.profile and self._is_loading(facts.profile):
            # The gate waits for loading as it does for a first report, with the same timeout.
            facts.profile = replace(facts.profile, reports_ready=True)
        facts.pastes, facts.secret = screen.mode(_BRACKETED_PASTE), self._child.reads_secret()
        view, self._box, labelled_main, modes = read_screen(screen, facts.profile)
        self.modes |= {group: mode for group, mode in enumerate(modes) if mode}
        self._main_is_labelled |= labelled_main
        self._has_shown_box |= self._box is not None
        hides_box = facts.profile and facts.profile.hides_box_to_work
        if view == "unknown" and hides_box and self._has_shown_box:
            view = "working"
        if self._box and self._hints.is_empty(self._box, now, looks_empty=view == "empty"):
            view = "empty"
        if self._box and self._main_is_labelled and not labelled_main:
            view = "unknown"
        if view != facts.view:
            was_emptied = (facts.view, view) == ("draft", "empty")
            if was_emptied and facts.profile and facts.profile.has_screen_alone:
                self._unseen_turn()
            facts.view, facts.view_at, self.view_since = view, now, time.time()
            if view == "working":
                self._turn_started()

    def _is_loading(self, profile: Profile) -> bool:
        options = (word.partition("=")[0] for word in self._spec.command)
        if self._has_loaded or not any(option in profile.loads_after for option in options):
            return False
        rows = self._emulator.screen.lines()
        self._has_loaded = any(re.match(profile.loaded, row) for row in rows)
        return not self._has_loaded

    def type_notice(self, notice: str, now: float) -> None:
        """Types a notice. Call it straight after finding the gate open, with no `await` between."""
        assert self.facts.profile
        profile = self.facts.profile
        key = b"" if profile.submits_apart else key_bytes(profile.submit)
        self._child.input.write(gate.as_paste(notice, self.facts.pastes) + key)
        self._key_owed = key_bytes(profile.submit) if profile.submits_apart else None
        self.facts.notice_at, self._receipt_due = now, True
        self._hints.saw_keys(now, entered=True)
        self._last_notice = notice

    def submit(self, now: float) -> float:
        """Sends a typed notice's submit key, or erases the notice. Returns when to try again."""
        return min(self._send_key(now), self._erase(now))

    def _erase(self, now: float) -> float:
        if not self._last_notice:
            return math.inf
        self.look(now)
        notice = squeezed(self._last_notice)
        if not (self._box and self._box.before_cursor == self._box.text == notice):
            return math.inf
        if (due := gate.erase_at(self.facts)) > now:
            return due
        self._child.input.write(b"\x7f" * (len(self._last_notice) + _SPARE_BACKSPACES))
        self._last_notice, self._receipt_due = "", False
        return math.inf

    def _send_key(self, now: float) -> float:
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
        self._main_is_labelled = False  # a new conversation has no subagents, and so no label
        self._confirm()

    def _unseen_turn(self) -> None:
        """Confirms the notice by a turn that was not seen running.

        If the submit key has not been sent yet, the turn must be an earlier one, and is ignored.
        """
        if self._key_owed is None:
            self._confirm()

    def _confirm(self) -> None:
        if self._receipt_due:
            self._receipt_due = False
            self._notice_taken()

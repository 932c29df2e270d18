"""A session's host as a witness: its program's reports, its screen and its exit."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from ding.session.control import ended_session
from ding.session.info import SessionInfo
from petbridge.connectors import registry
from petbridge.core.agents import KEYS, State
from petbridge.core.witnesses import BUSY, Exited, Reported, Shown, Testimony, Witness
from petbridge.flow.board import Board
from petbridge.flow.signals import Signal
from petbridge.witness.arrival import Origin
from petbridge.witness.processes import Process
from petbridge.witness.roster import Record, Roster
from petbridge.witness.waiting import Jobs, exit_of, when_visible

# An input box is empty for a moment at both ends of a turn. For this long, it is at rest.
REST_SECONDS = 1.5
# How long after an agent's exit its session's host, which knows why it left, may take to say so.
FOLLOW_SECONDS = 0.4

_VIEWS = {
    "dialog": Shown(State.WAITING, "a dialog or menu"),
    "working": Shown(State.WORKING, "a running turn"),
    "unknown": Shown(None),
}
_AT_REST = Shown(State.IDLE, "the input box, at rest")
_FINISHED = Shown(State.DONE, "the input box, back after a turn")


class Sessions:
    def __init__(self, roster: Roster, home: Path, board: Board) -> None:
        self._roster, self._home, self._board = roster, home, board
        # What each live session's host last said, by name.
        self.live: dict[str, SessionInfo] = {}
        self.changed = Signal()
        # Set once every session that was live when the hub started has been heard from.
        self.all_reported = trio.Event()
        # By session: how often a person has typed while a banner was shown.
        self.banner_keys: Counter[str] = Counter()
        self.banner_key_typed = Signal()

    def take(self, info: SessionInfo) -> None:
        roster, key = self._roster, f"session:{info.name}"
        self.changed.fire()
        if info.exit:
            self.live.pop(info.name, None)
            self.banner_keys.pop(info.name, None)
            return self._end(key, info)
        before = self.live.get(info.name, info)
        if before.banner and before.typing != info.typing:
            self.banner_keys[info.name] += 1
            self.banner_key_typed.fire()
        self.live[info.name] = info
        record = roster.records.get(key)
        if record is None or record.origin.session_pid != info.pid:
            record = Record(
                key=key,
                name=info.name,
                source="",
                first=roster.now(),
                seen=roster.now(),
                origin=Origin(None, False, info.name, info.pid, info.inbox, info.root),
                workspace=info.cwd,
            )
        for testimony in _news(record, info):
            record = record.after(testimony, roster.now())
        source = record.source if record.case.hooks else _source(info)
        seen = {"reported": _report_count(info), "view": info.view}
        return roster.save(
            replace(record, source=source, keys_only=info.channel == KEYS, **seen), "terminal"
        )

    def relist(self, name: str) -> None:
        """The agent has left, but the session goes on: it was started from a shell there."""
        if name in self.live:
            self.take(self.live[name])

    def jobs(self) -> Jobs:
        # While a hook is held, the input box can show although the agent waits.
        held = {approval.agent for approval in self._board.approvals.values()}
        jobs: Jobs = {}
        for record in self._roster.records.values():
            if record.origin.session and record.origin.session not in self.live:
                if not record.case.exit:
                    jobs["unheard", record.key, record.first] = partial(self._await_end, record)
            elif record.key not in held and _seems_at_rest(record):
                jobs["rest", record.key, record.case.order] = partial(
                    self._confirm_rest, record.key
                )
        return jobs

    async def _await_end(self, record: Record) -> None:
        """Its host has not spoken to this hub: it is slow, or the session has ended meanwhile."""
        name = record.origin.session
        info = await when_visible(partial(ended_session, self._home, name))
        if info and (
            program := await when_visible(partial(Process.begun_at, info.pid, info.started))
        ):
            await exit_of(program)
            await trio.sleep(FOLLOW_SECONDS)
            info = await when_visible(partial(ended_session, self._home, name))
        if name not in self.live:
            if info:
                self._end(record.key, info)
            self._roster.remove(record.key, "exit")

    async def _confirm_rest(self, key: str) -> None:
        await trio.sleep(REST_SECONDS)
        record = self._roster.records.get(key)
        has_finished = record and _is_described(record) and record.case.state is State.WORKING
        self._roster.testify(key, _FINISHED if has_finished else _AT_REST, "terminal")

    def _end(self, key: str, info: SessionInfo) -> None:
        assert info.exit
        on_purpose = info.exit.killed or info.exit.code == 0
        self._roster.testify(key, Exited(info.exit.describe(), on_purpose), "exit")


def veto_of(record: Record) -> str | None:
    """For a host whose program makes no reports: whether hooks or a channel say it is busy."""
    case = record.case
    is_own_word = case.winner in (Witness.HOOKS, Witness.CHANNEL)
    return case.state.value if is_own_word and case.state in BUSY else None


def turn_of(record: Record) -> str:
    """For a host, which takes a new turn as its receipt. Some vendors' hooks give a turn no id."""
    case = record.case
    return case.turn.id or (str(case.moment) if veto_of(record) == State.WORKING else "")


def _news(record: Record, info: SessionInfo) -> Iterator[Testimony]:
    if info.view != record.view and (shown := _shown(record, info.view)):
        yield shown
    if _report_count(info) != record.reported:
        yield _reported(info)


def _shown(record: Record, view: str) -> Shown | None:
    case = record.case
    before = case.screen.state if case.screen else None
    is_busy = view in ("working", "dialog")
    if not is_busy and before in (State.WORKING, State.DONE) and _is_described(record):
        return None  # Only a lasting rest ends its turn.
    if view in _VIEWS:
        return _VIEWS[view]
    # An input box is there during a turn too, and a draft hides the signs of one.
    if not case.hooks and (view == "empty" or before is not State.WORKING):
        return _AT_REST
    return Shown(None) if before is State.WAITING else None


def _is_described(record: Record) -> bool:
    """Nothing but its screen will ever say that a turn is done."""
    return record.source in registry.described()


def _report_count(info: SessionInfo) -> int:
    """Changes whenever the report that counts does."""
    blocked = [report for report in info.subreports if report.state == "blocked"]
    return max(
        (report.count for report in blocked), default=info.report.count if info.report else 0
    )


def _reported(info: SessionInfo) -> Reported:
    for report in filter(None, (*info.subreports, info.report)):
        if report.state == "blocked":
            return Reported(State.WAITING, f"blocked: {report.kind}" if report.kind else "blocked")
    return Reported(State(info.report.state), info.report.state) if info.report else Reported(None)


def _seems_at_rest(record: Record) -> bool:
    case = record.case
    if case.state not in BUSY or case.exit:
        return False
    if case.report:
        # A hook that was on its way when Esc was pressed, which may put the prompt back.
        return case.report.state not in BUSY and record.view in ("empty", "draft")
    return record.view == "empty"


def _source(info: SessionInfo) -> str:
    known = info.profile if info.profile != "plain" else None
    return known or (info.report and info.report.app) or os.path.basename(info.command[0])

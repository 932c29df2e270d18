"""A session's host as a witness: its program's reports, its screen and its exit."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import trio
from msgspec.structs import replace

from ding.errors import UserError
from ding.session.control import ended_session, peek
from ding.session.info import SessionInfo
from petbridge.connectors import registry
from petbridge.connectors.described import Described
from petbridge.core.agents import KEYS, State
from petbridge.core.witnesses import BUSY, NO_OUTCOME, Evidence, Exited, Reported, Shown, Witness
from petbridge.flow.board import Board
from petbridge.flow.signals import Signal
from petbridge.witness.arrival import Origin
from petbridge.witness.processes import Process
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster
from petbridge.witness.waiting import Jobs, exit_of, when_visible

# An input box is briefly empty at both ends of a turn. It must stay so this long to count as idle.
REST_SECONDS = 1.5
# How long to wait, after an agent exits, for its session host to report the reason.
FOLLOW_SECONDS = 0.4

_VIEWS = {
    "dialog": Shown(State.WAITING, "a dialog or menu"),
    "working": Shown(State.WORKING, "a running turn"),
    "unknown": Shown(None),
}
_AT_REST = Shown(State.IDLE, "the input box, at rest")
_FINISHED = Shown(State.DONE, "the input box, back after a turn")
_FAILED = Shown(State.ERROR, "the input box, back under a failure")


class Sessions:
    def __init__(self, roster: Roster, home: Path, board: Board) -> None:
        self._roster, self._home, self._board = roster, home, board
        # What each live session's host last said, by name.
        self.live: dict[str, SessionInfo] = {}
        self.changed = Signal()
        # Set once every session that was live when the hub started has been heard from.
        self.all_reported = trio.Event()
        # By session: how often a person has typed while petbridge's own question was on screen.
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
        is_catching_up, self.live[info.name] = info.name not in self.live, info
        record = roster.records.get(key)
        if record is None or record.origin.session_pid != info.pid:
            origin = Origin(None, False, info.name, info.pid, info.inbox, info.root)
            record = roster.newcomer(key, info.name, "", origin, roster.now())
            record = replace(record, workspace=info.cwd, seen=record.first)
        at = roster.now()
        if is_catching_up and info.report and info.report.count > record.reported:
            # The program may have reported this while no hub ran.
            at = min(at, max(info.report.at, record.seen))
        if info.prompt.taken and info.prompt != before.prompt and _is_described(record):
            record = record.after(Shown(State.WORKING, "a prompt that it took"), at)
        for new_evidence in _news(record, info):
            record = record.after(new_evidence, at)
        source = record.source if record.case.hooks else _source(info)
        seen = {"reported": _report_count(info), "view": info.view}
        record = replace(record, source=source, keys_only=info.channel == KEYS, **seen)
        return roster.save(record, "terminal", at=at)

    def relist(self, name: str) -> None:
        """Takes a live session's last report again, after its agent left or a hook came first."""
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

    async def _await_end(self, record: AgentRecord) -> None:
        """Waits for the end of a session whose host has not reported: it is slow, or has exited."""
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
        described, shown = record and registry.described().get(record.source), _AT_REST
        if record and described and record.case.state is State.WORKING:
            shown = await self._ending(record, described)
        self._roster.add_evidence(key, shown, "terminal")

    async def _ending(self, record: AgentRecord, described: Described) -> Shown:
        if not described.description.failure:
            return Shown(State.DONE, NO_OUTCOME)
        try:
            screen = await trio.to_thread.run_sync(peek, self._home, record.origin.session)
        except (UserError, OSError):
            return Shown(State.DONE, NO_OUTCOME)
        return _FAILED if described.shows_a_failure(screen) else _FINISHED

    def _end(self, key: str, info: SessionInfo) -> None:
        assert info.exit
        on_purpose = info.exit.killed or info.exit.code == 0
        self._roster.add_evidence(key, Exited(info.exit.describe(), on_purpose), "exit")


def busy_state_of(record: AgentRecord) -> str | None:
    """Returns the busy state that hooks or a channel claim, or None.

    A session host needs this when its program makes no reports of its own.
    """
    case = record.case
    is_own_word = case.winner in (Witness.HOOKS, Witness.CHANNEL)
    return case.state.value if is_own_word and case.state in BUSY else None


def turn_of(record: AgentRecord) -> str:
    """Returns a token that changes with each turn. A session host then knows its input was taken.

    Some vendors' hooks give no turn id. For those it is `case.moment`, which counts state changes.
    """
    case = record.case
    return case.turn.id or (str(case.moment) if busy_state_of(record) == State.WORKING else "")


def _news(record: AgentRecord, info: SessionInfo) -> Iterator[Evidence]:
    if info.view != record.view and (shown := _shown(record, info.view)):
        yield shown
    if _report_count(info) != record.reported:
        yield _reported(info)


def _shown(record: AgentRecord, view: str) -> Shown | None:
    case = record.case
    before = case.screen.state if case.screen else None
    is_busy = view in ("working", "dialog")
    if not is_busy and before in (State.WORKING, State.DONE, State.ERROR) and _is_described(record):
        return None  # Only a screen that stays idle ends its turn: see `_confirm_rest`.
    if view in _VIEWS:
        return _VIEWS[view]
    # An input box is there during a turn too, and a draft hides the signs of one.
    if not case.hooks and (view == "empty" or before is not State.WORKING):
        return _AT_REST
    return Shown(None) if before is State.WAITING else None


def _is_described(record: AgentRecord) -> bool:
    """Whether a `[[connector]]` table defines the agent, so only its screen shows a turn's end."""
    return record.source in registry.described()


def _report_count(info: SessionInfo) -> int:
    """Returns the counter of the deciding report: the latest blocked subreport, or the main one."""
    blocked = [report for report in info.subreports if report.state == "blocked"]
    return max(
        (report.count for report in blocked), default=info.report.count if info.report else 0
    )


def _reported(info: SessionInfo) -> Reported:
    for report in filter(None, (*info.subreports, info.report)):
        if report.state == "blocked":
            return Reported(State.WAITING, f"blocked: {report.kind}" if report.kind else "blocked")
    return Reported(State(info.report.state), info.report.state) if info.report else Reported(None)


def _seems_at_rest(record: AgentRecord) -> bool:
    case = record.case
    if case.state not in BUSY or case.exit:
        return False
    if case.report:
        # A late hook can say busy after Esc, and Esc may put the prompt back as a draft.
        return case.report.state not in BUSY and record.view in ("empty", "draft")
    return record.view == "empty"


def _source(info: SessionInfo) -> str:
    known = info.profile if info.profile != "plain" else None
    return known or (info.report and info.report.app) or os.path.basename(info.command[0])

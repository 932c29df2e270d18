"""One agent's queue on a jumping clock, with channels and an inbox that a test sets by hand."""

from types import SimpleNamespace

import trio
from msgspec.structs import replace
from trio.testing import wait_all_tasks_blocked

from ding.mail.inbox import Inbox
from ding.mail.survey import Survey
from petbridge.connectors import history
from petbridge.connectors.channel import Ability, Channel, ChannelKind, Taken, Uncertain
from petbridge.core.agents import State
from petbridge.core.hook_turns import HookTurn
from petbridge.core.ids import new_id
from petbridge.core.turns import Origin, Stage, Turn
from petbridge.core.witnesses import Case, Witness
from petbridge.turns import deliverer, endings, reach
from petbridge.turns.channels import Live
from petbridge.turns.queue import Queue
from petbridge.witness.record import AgentRecord
from petbridge.witness.roster import Roster

# When the agent's program began, and when each test does.
STARTED, NOW = 900, 1000
MAIL = "0000001000000-abcdef.md"


class Line(Channel, ChannelKind):
    can = frozenset({Ability.DELIVER})

    def __init__(self, name):
        self.name, self.sent, self.recalls = name, [], 0
        self.outcome, self.recalled = Taken(), Uncertain("no record")

    async def deliver(self, delivery):
        self.sent.append(delivery.text)
        return self.outcome

    async def recall(self, _):
        self.recalls += 1
        return self.recalled


class QuickQueue(Queue):
    """Reads with no thread, which the jumping clock would not wait for."""

    async def text(self, id):
        await trio.lowlevel.checkpoint()
        return (self._folder / id).read_text()


class Desk:
    """Stands in for all that is around a deliverer. The agent has two channels, `best` first."""

    def __init__(self, context, nursery):
        self.context, self.table, self._nursery = context, context.turns, nursery
        self.best, self.worse = Line("best"), Line("worse")
        self.live, self.holds, self.written, self.claims = [self.best, self.worse], {}, [], []
        self.roster, self.queue = Roster(context), QuickQueue(self.table, context.home, NOW)
        about = {"key": "k", "id": "a", "name": "api", "source": "unknown", "channel": "best"}
        self.record = AgentRecord(first=STARTED, seen=NOW, case=Case(State.IDLE), **about)
        self.roster.save(self.record, "test")

    def start(self):
        channels = SimpleNamespace(
            now=self.roster.now,
            kinds=lambda _: [self.best, self.worse],
            of=lambda _: [Live(each, each) for each in self.live],
        )
        self.reach = reach.Reach(self.context.home, channels, self.record)
        watcher = SimpleNamespace(home=self.context.home, max_per_hour=0)
        advisers = deliverer.Advisers(self._hold_of, no_checkpoint)
        inbox = Inbox(self.context.home / "mail", "api")
        self.deliverer = deliverer.Deliverer(
            self.context, self.roster, self.queue, watcher, inbox, self.reach, advisers
        )
        self.surveyed(Survey())
        self._nursery.start_soon(self.deliverer.run)

    def _hold_of(self, turn):
        return self.holds.get(turn.id) or self.holds.get(turn.origin)

    def start_settling(self):
        self._nursery.start_soon(endings.Endings(self.queue, self.roster, lambda *_: None).run)

    async def add(self, text, **fields):
        """The turn's id is its text."""
        turn = Turn(**{"id": text, "agent": "a", "origin": Origin.PROMPT, "at": NOW} | fields)
        await self.queue.add_prompt(turn, text, {})

    def shows(self, state, turn=""):
        self.record = replace(self.record, case=Case(state, Witness.HOOKS, turn=HookTurn(id=turn)))
        self.roster.records["k"] = self.record
        self.roster.changed.fire()
        if hasattr(self, "reach"):
            self.reach.update(self.record, None)

    def end(self, id, **fields):
        ended = {"stage": Stage.DONE, "is_settled": True} | fields
        self.table.save(replace(self.table.get(id), **ended))

    async def sent(self, after=0):
        """What each channel has been given, once `after` more seconds have passed."""
        self.reach.changed.fire()
        await pass_time(after)
        return self.best.sent, self.worse.sent

    def stage(self, id):
        return self.table.get(id).stage

    def told(self):
        return [each.message for each in self.context.board.unread.values()]

    # The inbox, and its ledger.

    def watch(self, _watcher, _inbox, surveyed):
        self.surveyed = surveyed
        return SimpleNamespace(run=trio.sleep_forever, refresh=lambda: None)

    async def claim(self, *_):
        return "you have mail"

    async def settle(self, _, *, taken):
        self.claims.append(taken)

    async def note_turn_began(self):
        self.claims.append("began")

    # The transcript.

    def exists(self):
        return True

    def since(self, _):
        return self.written

    def turn(self, id):
        return next((each for each in self.written if each.id == id), None)


async def no_checkpoint(_):
    pass


async def pass_time(seconds):
    await trio.lowlevel.checkpoint()
    with trio.move_on_after(seconds):
        await trio.sleep_forever()
    await wait_all_tasks_blocked()


def written(prompt, outcome="done", at=NOW, updated=NOW, **more):
    return history.Turn(f"of {prompt}", at, updated, prompt, (), "", outcome, **more)


def sent_at(time):
    return {"stage": Stage.SENT, "attempt": new_id(time), "channel": "best"}

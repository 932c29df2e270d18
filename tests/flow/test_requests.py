"""A request, from the hook that opens it to its notification and its answer."""

import sqlite3
from contextlib import closing

import pytest
import trio

from petbridge.core.agents import State
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import Answer, Content, Kind
from petbridge.core.witnesses import Reported
from petbridge.flow import upkeep
from petbridge.flow.requests import Through
from petbridge.store.database import MIGRATIONS
from petbridge.witness.arrival import Arrival, Origin
from petbridge.witness.service import Witnesses

ALLOW = Answer("allow", "test")


class Asker:
    def __init__(self, context):
        self.context, self.board, self.requests = context, context.board, context.requests
        self._witnesses = Witnesses(context)

    def hook(self, step, call="", **fields):
        fields = {"request": call, "tool": call.upper(), "workspace": "/shop"} | fields
        hook = Hook(source="codex", name=step, step=Step(step), session_id="s", **fields)
        self._witnesses.hear(Arrival(hook, Origin(), self._witnesses.roster.now()))

    def reports(self, state):
        self._witnesses.roster.add_evidence("hook:codex:s", Reported(state), "terminal")

    @property
    def ids(self):
        return list(self.board.requests)

    @property
    def unread(self):
        return [(told.request, told.message) for told in self.board.unread.values()]


@pytest.fixture
async def asker(context, nursery, autojump_clock):
    nursery.start_soon(upkeep.raise_deferred, context)
    return Asker(context)


async def test_two_requests_at_once_have_a_notification_each_until_each_closes(asker):
    asker.hook("permission", "a")
    asker.hook("permission", "b")
    first, second = asker.ids
    await trio.sleep(2)
    assert asker.unread == [(first, "shop asks to use A"), (second, "shop asks to use B")]
    asker.hook("tool-end", "b")
    await trio.sleep(2)
    assert (asker.ids, asker.unread) == ([first], [(first, "shop asks to use A")])
    asker.hook("stop")
    assert asker.ids == []
    assert [told.status for told in asker.board.unread.values()] == ["completed"]


async def test_a_dialog_and_the_hook_that_names_it_are_one_request(asker):
    asker.hook("prompt")
    asker.reports(State.WAITING)
    [shown] = asker.board.requests.values()
    asker.hook("question", "a", plan=True)
    await trio.sleep(2)
    assert (shown.kind, asker.board.requests[shown.id].kind) == (Kind.MENU, Kind.PLAN)
    assert [request for request, _ in asker.unread] == asker.ids == [shown.id]


async def test_the_same_call_asked_again_has_another_id(asker):
    asker.hook("permission", "a")
    [first] = asker.ids
    asker.hook("tool-end", "a")
    asker.hook("permission", "a")
    assert asker.ids not in ([], [first])
    assert asker.requests.attach(first, Through.KEYS, Content()).closed.is_set()


async def test_it_keeps_its_id_and_its_one_notification_across_a_restart(asker, open_hub):
    asker.hook("permission", "a")
    asker.requests.attach(asker.ids[0], Through.CHANNEL, Content("a-private-command"))
    await trio.sleep(2)
    restarted = Asker(open_hub())
    restarted.hook("reminder")
    assert (restarted.ids, restarted.unread) == (asker.ids, asker.unread)
    assert restarted.context.intake.deferred == {}
    assert not restarted.board.requests[asker.ids[0]].answerable
    assert b"a-private".hex().upper() not in "".join(asker.context.db.iterdump())


async def test_the_best_way_carries_the_first_answer_and_a_lost_one_reopens_it(asker):
    asker.hook("permission", "a")
    [id], requests = asker.ids, asker.requests
    assert (asker.board.approvals, requests.answer(id, ALLOW)) == ({}, None)
    hook = requests.attach(id, Through.HOOK, Content("touch a"))
    channel = requests.attach(id, Through.CHANNEL, Content())
    assert (list(asker.board.approvals), requests.content(id).detail) == ([id], "touch a")

    assert requests.answer(id, ALLOW)
    assert (await channel.wait(), await hook.wait()) == (ALLOW, None)
    assert requests.attach(id, Through.KEYS, Content()).closed.is_set()
    assert not requests.answer(id, Answer("deny", "test"))
    requests.detach(channel)
    keys = requests.attach(id, Through.KEYS, Content())
    assert asker.board.requests[id].answerable
    asker.hook("tool-end", "a")
    assert (await keys.wait(), asker.board.approvals) == (None, {})


async def test_a_question_is_no_approval(asker):
    asker.hook("question", "a")
    asker.requests.attach(asker.ids[0], Through.CHANNEL, Content())
    assert (asker.board.approvals, asker.requests.approve(asker.ids[0], ALLOW)) == ({}, None)


def test_a_question_that_the_last_release_stored_is_still_one(machine, open_hub):
    row = (
        b'{"key":"hook:codex:s","name":"shop","source":"codex","first":1.0,"seen":2.0,"case":'
        b'{"state":"waiting","turn":{"asks":[{"request":"a","tool":"Ask","question":true}]}}}'
    )
    machine.state.mkdir()
    with closing(sqlite3.connect(machine.state / "petbridge.db")) as db, db:
        db.executescript("".join(MIGRATIONS[number].read_text() for number in range(1, 5)))
        db.execute("PRAGMA user_version = 4")
        db.execute(f"PRAGMA application_id = {int.from_bytes(b'petb')}")
        db.execute("INSERT INTO witnesses VALUES ('hook:codex:s', ?)", (row,))
    [request] = Asker(open_hub()).board.requests.values()
    assert (request.kind, request.call, request.name) == (Kind.QUESTION, "a", "shop")
    assert Asker(open_hub()).ids == [request.id]

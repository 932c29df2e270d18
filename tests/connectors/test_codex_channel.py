"""The decisions behind Codex's channel, and its connection. tests/e2e runs the real program."""

import json
import random
import socket

import pytest
import trio
from wsproto import ConnectionType, WSConnection, events

from petbridge.connectors.vendors.codex import CONNECTOR, asking
from petbridge.connectors.vendors.codex.server import connect
from petbridge.connectors.vendors.codex.terminals import Seats, Terminal
from petbridge.connectors.vendors.codex.threads import ending_of
from petbridge.core.hooks import Hook, Step
from petbridge.core.requests import Answer

ONE, TWO = Terminal(1, 10, "/a"), Terminal(2, 20, "/a")


def test_a_new_conversation_takes_the_place_of_its_terminals_last():
    seats = Seats()
    assert seats.seat("first", "/a", 11, [ONE, TWO]) == []
    assert seats.seat("second", "/a", 21, [ONE, TWO]) == []
    assert seats.close(2) == ["second"]
    assert seats.seat("new", "/a", 30, [ONE]) == ["first"]


def test_a_conversation_whose_terminal_is_in_doubt_stays_until_all_have_closed():
    seats = Seats()
    assert [seats.seat(thread, "/a", 21, [ONE, TWO]) for thread in "xy"] == [[], []]
    assert (seats.close(1), seats.close(2)) == ([], ["x", "y"])


@pytest.mark.parametrize("seed", range(50))
def test_no_conversation_leaves_while_it_is_shown_or_is_trusted_while_it_is_not(seed):
    chance, seats, shown, listed = random.Random(seed), Seats(), {}, set()
    for now in range(0, 1000, 10):
        terminal = chance.choice([*shown, Terminal(now, now, chance.choice("ab"))])
        if terminal in shown and chance.random() < 0.5:
            del shown[terminal]
            left = seats.close(terminal.pid)
        else:
            shown[terminal] = str(now)
            left = seats.seat(str(now), terminal.folder, now, list(shown))
        assert not set(left) & set(shown.values())
        listed = (listed | set(shown.values())) - set(left)
        for unseen in sorted(listed - set(shown.values())):
            assert seats.in_doubt(unseen)
            if chance.random() < 0.5:  # Codex closes it.
                seats.forget(unseen)
                listed.remove(unseen)
        if listed == set(shown.values()):
            assert not any(map(seats.in_doubt, listed))


@pytest.mark.parametrize(
    ("given", "shown"),
    [("/bin/bash -lc 'rm x'", "rm x"), ("./bash -lc ls", "./bash -lc ls"), ("a 'b", "a 'b")],
)
def test_only_the_systems_shell_is_left_out_of_a_command(given, shown):
    assert asking.read(asking.COMMAND, {"command": given}).content.detail == shown


def test_an_answer_that_does_not_fit_is_not_sent():
    allow = Answer("allow", "api")
    assert asking.reply(asking.ELICITATION, {"message": "Your name?"}, allow) is None
    assert asking.reply(asking.QUESTIONS, {"questions": [{"id": "a"}]}, allow) is None
    assert asking.read("item/tool/call", {}) is None


def test_the_end_of_a_compaction_is_no_result():
    assert ending_of({"status": "completed", "items": []}) is None
    assert ending_of({"status": "completed", "items": [{"type": "agentMessage"}]}) is Step.STOP


def test_a_side_chats_end_is_not_its_conversations(tmp_path):
    rollout = tmp_path / "rollout.jsonl"
    first = {"payload": {"thread_source": "tui_side_chat", "forked_from_id": "main"}}
    rollout.write_text(json.dumps(first) + "\n")
    stop = {"source": "codex", "name": "Stop", "step": Step.STOP, "session_id": "side"}
    heard = CONNECTOR.aside(Hook(**stop, transcript=str(rollout)), by_companion=False)
    assert (heard.step, heard.session_id, heard.subagent) == (Step.TOOL_END, "main", "side")
    assert CONNECTOR.aside(Hook(**stop), by_companion=True) is None
    assert CONNECTOR.aside(Hook(**stop), by_companion=False) == Hook(**stop)


async def test_a_repeated_request_gets_no_reply_since_an_error_would_refuse_it(machine):
    path, received = machine.root / "server", []
    asked = json.dumps({"id": 0, "method": asking.COMMAND, "params": {}}, indent=1)

    async def serve(listener):
        stream, wire = await listener.accept(), WSConnection(ConnectionType.SERVER)
        async with stream:
            async for data in stream:
                wire.receive_data(data)
                for event in wire.events():
                    replies = [events.AcceptConnection()]
                    if isinstance(event, events.TextMessage):
                        received.append(message := json.loads(event.data))
                        if "id" not in message:
                            continue
                        halves = [events.TextMessage(asked[:9], message_finished=False)]
                        halves.append(events.TextMessage(asked[9:]))
                        result = json.dumps({"id": message["id"], "result": {}})
                        replies = [*halves, *halves, events.TextMessage(result)]
                    for byte in b"".join(map(wire.send, replies)):
                        await stream.send_all(bytes([byte]))

    with trio.socket.socket(socket.AF_UNIX) as listening:
        await listening.bind(str(path))
        listening.listen()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(serve, trio.SocketListener(listening))
            async with connect(path) as server:
                await server.loaded()
                assert [server.news.receive_nowait().id for _ in range(4)] == [0] * 4
    methods = ["initialize", "initialized", "thread/loaded/list"]
    assert [message.get("method") for message in received] == methods

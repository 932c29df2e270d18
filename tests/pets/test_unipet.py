import json
import socket

import httpx
import psutil
import pytest
from msgspec.structs import replace
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, Request, TextMessage

from petbridge.core.agents import State
from petbridge.pets.stage import Stage
from petbridge.pets.unipet import Posted, understand
from petbridge.web.unipet import Bridge
from tests.support.pets import pet_folder, sheet
from tests.support.programs import free_port
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.slow

EVENTS = "/api/pet/events"


def word(source="demo", **fields):
    return understand(Posted(source, **fields))


class Socket:
    def __init__(self, connection, headers=()):
        self._connection, self._protocol = connection, WSConnection(ConnectionType.CLIENT)
        self._send(Request("127.0.0.1", "/ws", extra_headers=list(headers)))
        self.accepted = isinstance(self._next(), AcceptConnection)

    def _send(self, event):
        self._connection.sendall(self._protocol.send(event))

    def _next(self):
        while (event := next(self._protocol.events(), None)) is None:
            self._protocol.receive_data(self._connection.recv(65536) or None)
        return event

    def send(self, text):
        self._send(TextMessage(text))

    def receive(self):
        return json.loads(self._next().data)


@pytest.mark.parametrize(
    ("state", "names"),
    [
        (State.ERROR, ["failed", "error"]),
        (State.WORKING, ["running", " Thinking ", "planning"]),
        (State.WAITING, ["waiting", "pending", "busy"]),
        (State.DONE, ["review", "done", "success"]),
        (State.IDLE, ["idle", "offline", "dancing", None]),
    ],
)
def test_aliases(state, names):
    assert {word(state=name).state for name in names} == {state}


def test_ttl_units_and_bounds():
    expected = {5000: 5000, "5000": 5000, "1500ms": 1500, "30S": 30_000, "1.5m": 90_000}
    expected |= {"1h": 600_000, 1e300: 600_000, 0: 1000, -5: 1000, "soon": None, "": None}
    assert {ttl: word(ttl=ttl).ttl for ttl in expected} == expected


def test_source_and_message_are_cleaned_as_unipet_cleans_them():
    cleaned = word(" my agent:1! ", message="🦊" * 200)
    assert (cleaned.source, cleaned.message) == ("my-agent-1", "🦊" * 180)


def test_a_short_ttl_after_a_tool_does_not_cut_running_work_short(context):
    bridge = Bridge(context, Stage(context))
    context.intake.clock = lambda: 0.0
    expiries = []
    for state, ttl in (("running", None), ("running", "2m"), ("running", "6s"), ("review", "12s")):
        bridge.apply(word(state=state, ttl=ttl))
        expiries.append(context.board.agents["event:demo:unipet"].expires[8:19])
    assert expiries == ["02T00:00:00", "01T00:02:00", "01T00:02:00", "01T00:00:12"]


def test_the_view_shows_all_agents_but_clears_only_posted_ones(context):
    bridge = Bridge(context, Stage(context))
    bridge.apply(word("hooked", state="waiting"))
    with context.intake.change() as change:
        change.put(replace(context.board.agents["event:hooked:unipet"], key="hook:1"))
    context.intake.post([{"source": "script", "status": "working"}])
    bridge.apply(word("hooked", action="remove"))
    assert [pet.source for pet in bridge.view().pets] == ["hooked", "script"]
    bridge.apply(word(action="clear"))
    assert list(context.board.agents) == ["hook:1"]


def test_callers_become_agents_on_every_port(machine):
    ports = free_port(), free_port()
    hub = machine.start_hub("[pet]\nunipet_port = {}\nunipet_ws_port = {}".format(*ports))
    with (
        httpx.Client(base_url=f"http://127.0.0.1:{ports[0]}", trust_env=False) as unipet,
        socket.create_connection(("127.0.0.1", ports[1]), PATIENCE) as connection,
    ):
        unipet.timeout = PATIENCE
        assert unipet.get("/health").json()["status"] == "ok"
        watcher = Socket(connection)
        first = watcher.receive()
        assert (first["type"], first["pets"], first["activePet"]) == ("state_update", [], None)

        reply = unipet.post(EVENTS, json={"source": "a", "state": "done", "ttl": "9m"}).json()
        (entry,) = reply["pets"]
        assert isinstance(entry.pop("updatedAt"), float)
        shape = {"source": "a", "state": "review", "message": "review", "action": "update"}
        assert entry == shape | {"ttl": 540_000}
        assert (reply["status"], reply["currentPet"]["id"]) == ("ok", "wick")
        assert watcher.receive()["activeState"] == "review"
        watcher.send("junk")
        watcher.send('{"type": "ping"}')
        assert watcher.receive()["type"] == "pong"
        assert [(a["source"], a["state"]) for a in hub.agents()] == [("a", "done")]
        assert [n["status"] for n in hub.unread()] == ["completed"]

        for source, state in (("b", "error"), ("c", "failed"), ("d", "waiting")):
            reply = hub.tcp.post(EVENTS, json={"source": source, "state": state}).json()
        assert reply["activePet"]["source"] == "c"
        unipet.post(EVENTS, json={"source": "a", "action": "clear"})
        assert unipet.post(EVENTS, json={"source": "e", "ttl": 1}).json()["pets"]
        wait_until(lambda: not unipet.get("/api/pet/view").json()["pets"])

        for body in (b"{", b"[]", b"{}", b'{"source": "a", "action": "dance"}'):
            refused = unipet.post(EVENTS, content=body)
            assert (refused.status_code, bool(refused.json()["error"])) == (400, True)
        foreign = {"origin": "https://elsewhere.example"}
        assert unipet.get("/api/pet/view", headers=foreign).status_code == 403
    with socket.create_connection(("127.0.0.1", ports[1]), PATIENCE) as connection:
        assert not Socket(connection, foreign.items()).accepted
    assert "Traceback" not in hub.output()


def test_a_token_that_may_only_emit_is_shown_no_agents(machine):
    hub = machine.start_hub('[bridge]\ntoken = "shared-secret-of-some-length"')
    headers = {"authorization": f"Bearer {hub.post('/tokens', {'scopes': ['emit']})['secret']}"}
    assert hub.tcp.post(EVENTS, json={"source": "a"}).status_code == 401
    assert hub.tcp.post(EVENTS, json={"source": "a"}, headers=headers).json()["pets"] == []
    assert len(hub.agents()) == 1


def test_switching_pets_is_live_and_lasts(machine):
    pet_folder(machine.home / ".unipet/pets/moth")
    hub = machine.start_hub('[pet]\nname = "heron"')
    assert any("no pet named 'heron'" in text for text in hub.get("/health")["problems"])
    with hub.stream("/pet/stream") as frames:
        pets = (scene["pet"]["id"] for _, scene, _ in frames)
        assert next(pets) == "wick"
        assert hub.tcp.post("/api/pet/use", json={"id": "heron"}).status_code == 400
        assert hub.tcp.post("/api/pet/use", json={"id": "moth"}).json()["status"] == "ok"
        assert "moth" in pets
        assert hub.tcp.get("/pet/sheet").content == sheet()
        machine.run("pet", "install", pet_folder(machine.project / "owl", id="owl"), "--use")
        assert "owl" in pets
    if psutil.LINUX:
        libraries = [part.path for part in psutil.Process(hub.process.pid).memory_maps()]
        assert not [path for path in libraries if "/PIL/" in path or "PySide" in path]
    hub.stop()
    assert machine.start_hub().get("/pet/scene")["scene"]["pet"]["id"] == "owl"

"""A channel that calls in, as Claude Code's mod does, for an agent that only its hooks make up."""

import contextlib
import threading
import time
import uuid

import httpx

from tests.support.hooks import fire, payload
from tests.support.waiting import wait_until


class Caller:
    """`outcome` is what it says of each delivery. With None it takes them and says nothing."""

    def __init__(self, machine, conversation="s1"):
        self.machine, self.conversation = machine, conversation
        self.outcome = {"outcome": "taken"}
        # Set to lose deliveries on the way, as if the hub had been killed before it sent them.
        self.deaf = False
        self.begins_turns = True
        self.lost, self.taken, self.interrupts, self.refusals = [], [], 0, 0
        self._turns = {}
        # By its id of each request: those that are open, and the reason that each answer gave.
        self.asking, self.answers = {}, {}
        self._about = {"source": "claude-code", "channel": "mod", "instance": uuid.uuid4().hex}
        self._about["since"] = time.time() * 1000 - 1
        transport = httpx.HTTPTransport(uds=str(machine.state / "hub.sock"), verify=False)
        self._hub = httpx.Client(base_url="http://localhost", transport=transport, timeout=60)
        self._ended = threading.Event()
        threading.Thread(target=self._keep_polling, daemon=True).start()

    def hook(self, event, **fields):
        body = payload(event, session_id=self.conversation, **fields)
        return fire(self.machine, "claude-code", body)

    def play_turn(self, id):
        for event in ("UserPromptSubmit", "Stop"):
            self.hook(event, prompt_id=id)

    def tell(self, *news):
        return self._post("tell", news=list(news))

    def ask(self, id, body):
        self.asking[id] = {
            "type": "request",
            "id": id,
            "event": "PermissionRequest",
            "payload": body,
        }
        self.tell(self.asking[id], {"type": "state", "state": "waiting"})

    def answer_at_the_keyboard(self, id):
        if self.asking.pop(id, None):
            self.answers[id] = "keyboard"
            self.tell({"type": "closed", "id": id})

    def wait_for(self, count):
        wait_until(lambda: len(self.taken) >= count, lambda: f"{count} deliveries: {self.taken}")
        return self.taken

    def leave(self):
        self._ended.set()

    def _post(self, route, **more):
        body = self._about | {"conversation": self.conversation} | more
        return self._hub.post(f"/channels/{route}", json=body).raise_for_status().json()

    def _keep_polling(self):
        with self._hub:
            while not self._ended.is_set() and self.machine.root.exists():
                with contextlib.suppress(httpx.HTTPError):
                    for command in self._post("poll")["commands"]:
                        if not self._ended.is_set():
                            self._obey(command)
                    continue
                self._ended.wait(0.05)

    def _obey(self, command):
        result, news = {"outcome": "taken"}, []
        if command["do"] == "probe":
            news = list(self.asking.values())
        elif command["do"] == "answer":
            if self.asking.pop(command["request"], None):
                self.answers[command["request"]] = command["answer"]["reason"]
            else:
                result = {"outcome": "refused", "cause": "it was answered already"}
        elif command["do"] == "interrupt":
            self.interrupts += 1
        elif command["do"] == "recall":
            turn = self._turns.get(command["delivery"])
            result = result | {"turn": turn} if turn else {"outcome": "refused"}
        elif command["do"] == "deliver":
            if self.deaf:
                return self.lost.append(command["text"])
            result = self.outcome
            if result is None or result["outcome"] == "taken":
                turn = self._turns[command["delivery"]] = f"turn-{len(self.taken) + 1}"
                self.taken.append(command["text"])
                result = result and result | {"turn": turn}
                states = ("working", "idle") if self.begins_turns else ()
                news = [{"type": "state", "state": state} for state in states]
            else:
                self.refusals += 1
        if result:
            self.tell(*news, {"type": "result", "id": command["id"]} | result)
        return None

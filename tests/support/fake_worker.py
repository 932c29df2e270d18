"""A scripted worker that speaks ACP, or Codex's or ZCode's app-server protocol.

    python fake_worker.py KIND FOLDER

The last line of a prompt is its script: steps such as `say hi; sh touch a; report`, each a `do_`
method below. FOLDER gets `heard.jsonl`, with every message received, and holds the gates. While it
has a file `limit`, Codex's turns run into a usage limit. Told to go on after one, it reports.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

REPORT = {
    "summary": "Did it.",
    "files_changed": [],
    "tests": [{"command": "make test", "status": "passed"}],
    "issues": [],
    "needs_master_decision": False,
}
QUESTION = "Which colour?"


class Stopped(Exception):
    pass


class Refusal(Exception):
    pass


class Fake:
    tag = ()

    def __init__(self, folder):
        self.folder = Path(folder)
        self.session = f"s{os.getpid()}"
        self.ids = itertools.count()
        self.replies = {}
        self.stopped = threading.Event()
        self.writing = threading.Lock()
        self.stubborn = False

    def serve(self):
        for line in sys.stdin:
            with (self.folder / "heard.jsonl").open("a") as heard:
                heard.write(line)
            message = json.loads(line)
            if "method" in message:
                threading.Thread(target=self.answer, args=[message], daemon=True).start()
            else:
                self.replies[message["id"]].put(message.get("result", message.get("error")))
        if self.stubborn:
            time.sleep(600)
        os._exit(0)

    def answer(self, message):
        handler = getattr(self, message["method"].replace("/", "_"))
        try:
            reply = {"result": handler(**message.get("params", {})) or {}}
        except (Refusal, TypeError) as refusal:
            reply = {"error": {"code": -32602, "message": str(refusal)}}
        if "id" in message:
            self.send(id=message["id"], **reply)

    def send(self, **message):
        with self.writing:
            print(json.dumps(dict(self.tag) | message), flush=True)

    def begin_request(self, method, params):
        id = next(self.ids)
        self.replies[id] = queue.Queue()
        self.send(id=id, method=method, params=params)
        return self.replies[id]

    def request(self, method, **params):
        """The reply becomes part of what it says."""
        self.do_say(json.dumps(self.begin_request(method, params).get(), sort_keys=True))

    def take_up(self, session):
        if (self.folder / "forgetful").exists():
            raise Refusal("no such session")
        self.session = session

    def perform(self, prompt):
        """Whether it reached the end."""
        script = "report" if "The usage limit that cut" in prompt else prompt.splitlines()[-1]
        try:
            for step in script.split("; "):
                name, _, rest = step.partition(" ")
                getattr(self, f"do_{name}")(*filter(None, [rest]))
        except Stopped:
            return False
        return not self.stopped.is_set()

    def do_sh(self, command):
        subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)

    def do_report(self, changes="{}"):
        self.do_say(f"\n```json\n{json.dumps(REPORT | json.loads(changes))}\n```")

    def do_gate(self, name):
        while not (self.folder / name).exists():
            if self.stopped.wait(0.02):
                raise Stopped

    def do_hang(self):
        """Deaf to a request to stop, and to the end of its input."""
        self.stubborn = True
        self.do_say("hanging")
        time.sleep(600)

    def do_child(self, how):
        """A process that outlives it: in a session of its `own`, with a `bare` environment."""
        options = {"start_new_session": "own" in how, "env": {} if "bare" in how else None}
        child = subprocess.Popen(["/bin/sleep", "120"], stdin=subprocess.DEVNULL, **options)
        with (self.folder / "children").open("a") as children:
            print(child.pid, file=children)

    def do_raw(self, line):
        print(line, flush=True)

    def do_exit(self, code):
        os._exit(int(code))

    def do_flood(self, kind):
        while True:
            if kind == "text":
                self.do_say("x" * 50_000)
            elif kind == "messages":
                sys.stdout.write('{"method":"noise"}\n' * 1000)
            else:
                {"stderr": sys.stderr, "line": sys.stdout}[kind].write("x" * 2**20)


class Acp(Fake):
    tag = (("jsonrpc", "2.0"),)
    model = "p/small"

    def initialize(self, **_):
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}

    def config(self):
        models = [{"value": f"p/{name}", "name": name} for name in ("small", "large")]
        group = {"group": "p", "name": "P", "options": models}
        option = {"id": "m", "name": "Model", "category": "model", "type": "select"}
        return {"configOptions": [option | {"currentValue": self.model, "options": [group]}]}

    def session_new(self, **_):
        return {"sessionId": self.session} | self.config()

    def session_load(self, sessionId, **_):
        self.take_up(sessionId)
        self.do_say("old history")
        return self.config()

    def session_set_config_option(self, value, **_):
        self.model = value
        return self.config()

    def session_prompt(self, prompt, **_):
        self.update("agent_thought_chunk", content={"type": "text", "text": "hidden reasoning"})
        return {"stopReason": "end_turn" if self.perform(prompt[0]["text"]) else "cancelled"}

    def session_cancel(self, **_):
        self.stopped.set()

    def update(self, kind, /, **fields):
        update = {"sessionUpdate": kind} | fields
        self.send(method="session/update", params={"sessionId": self.session, "update": update})

    def do_say(self, text):
        self.update("agent_message_chunk", content={"type": "text", "text": text})

    def do_permit(self, command):
        call = {"toolCallId": "c", "title": command, "kind": "execute"}
        self.update("tool_call", **call, rawInput={"command": command})
        kinds = ("allow_always", "allow_once", "reject_once")
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
        asked = {"sessionId": self.session, "toolCall": {"toolCallId": "c"}, "options": options}
        self.request("session/request_permission", **asked)

    def do_ask(self):
        schema = {"properties": {"colour": {"type": "string", "enum": ["red", "blue"]}}}
        asked = {"mode": "form", "message": QUESTION, "requestedSchema": schema}
        self.request("elicitation/create", sessionId=self.session, **asked)


class Codex(Fake):
    """Only for the requests that the real one does not make of a mock model."""

    def initialize(self, **_):
        pass

    def initialized(self):
        pass

    def thread_start(self, **_):
        return {"thread": {"id": self.session}, "model": "m"}

    def thread_resume(self, threadId, **_):
        self.take_up(threadId)
        return self.thread_start()

    def turn_start(self, input, **_):
        self.tell("turn/started", turn={"id": "t"})
        if (self.folder / "limit").exists():
            failure = {"status": "failed", "error": {"message": "You've hit your usage limit."}}
            return self.tell("turn/completed", turn={"id": "t"} | failure)
        status = "completed" if self.perform(input[0]["text"]) else "interrupted"
        return self.tell("turn/completed", turn={"id": "t", "status": status})

    def turn_interrupt(self, **_):
        self.stopped.set()

    def tell(self, method, **params):
        self.send(method=method, params={"threadId": self.session} | params)

    def do_say(self, text):
        self.tell("item/agentMessage/delta", itemId="i", delta=text)

    def do_permit(self, command):
        changes = [{"path": "/etc/motd", "diff": command}]
        self.tell("item/started", item={"type": "fileChange", "id": "f", "changes": changes})
        self.request("item/fileChange/requestApproval", threadId=self.session, itemId="f")

    def do_run_in(self, folder):
        self.request("item/commandExecution/requestApproval", command="ls", cwd=folder)

    def do_retract(self):
        self.send(id="r", method="item/commandExecution/requestApproval", params={"command": "ls"})
        self.do_gate("retract")
        self.tell("serverRequest/resolved", requestId="r")

    def do_ask(self):
        options = [{"label": name, "description": ""} for name in ("red", "blue")]
        questions = [{"id": "colour", "header": "", "question": QUESTION, "options": options}]
        self.request("item/tool/requestUserInput", threadId=self.session, questions=questions)


class ZCode(Fake):
    """Its methods take exactly their parameters, as ZCode's strict schemas do."""

    def __init__(self, folder):
        super().__init__(folder)
        self.model = {"providerId": "zai", "modelId": "small"}
        self.seq = itertools.count(8)
        self.subagents = []

    def snapshot(self):
        reasoning = {"levels": [{"value": "high", "label": "High"}], "defaultLevel": "high"}
        available = [
            {"ref": {"providerId": "zai", "modelId": name}, "label": name, "contextWindow": 9}
            | more
            for name, more in (("small", {}), ("large", {"reasoning": reasoning}))
        ]
        return {
            "session": {"sessionId": self.session},
            "runtime": {"eventSeq": 7},
            "settings": {"model": {"current": self.model, "available": available}},
        }

    def session_create(self, workspace, mode, persistence):
        self.begin_request("session/requestRuntimePreferences", {}).get()
        return self.snapshot()

    def session_resume(self, sessionId, workspace):
        self.take_up(sessionId)
        self.old_turn = True
        return self.snapshot()

    def session_setMode(self, sessionId, mode):
        pass

    def session_setModel(self, sessionId, model, persistAsWorkspaceLastUsed):
        self.model = model
        return self.snapshot()

    def session_subscribe(self, sessionId, deliveryKind, includeSnapshot, afterSeq):
        self.event("turn.failed", seq=afterSeq, error={"message": "seen before"})
        if getattr(self, "old_turn", False):
            self.event("turn.completed", turn="old", response="old history", resultType="success")

    def session_send(self, sessionId, content):
        threading.Thread(target=self.turn, args=[content], daemon=True).start()

    def session_stop(self, sessionId):
        self.stopped.set()

    def session_subagents(self, sessionId):
        return {"running": list(self.subagents)}

    def do_background(self, gate):
        """A subagent that outlives the turn, and reports in a later one once `gate` opens."""

        def report():
            self.do_gate(gate)
            self.subagents.clear()
            self.event("turn.started", turn="later")
            self.event("turn.completed", turn="later", response="late", resultType="success")

        self.subagents.append({"status": "running"})
        threading.Thread(target=report, daemon=True).start()

    def turn(self, content):
        self.event("turn.started")
        self.event("model.streaming", kind="reasoning_delta", delta="hidden reasoning")
        self.event("turn.completed", turn="another", response="not ours", resultType="success")
        result = "success" if self.perform(content) else "cancelled"
        usage = {"inputTokens": 11, "outputTokens": 0, "totalTokens": 11}
        self.event("turn.completed", response="", resultType=result, usage=usage)

    def event(self, type, seq=None, turn="t", **payload):
        params = {"sessionId": self.session, "seq": seq or next(self.seq), "turnId": turn}
        self.send(method="session/event", params=params | {"type": type, "payload": payload})

    def do_say(self, text):
        self.event("model.streaming", kind="text_delta", delta=text)

    def do_fail(self, message):
        self.event("turn.failed", error={"type": "provider", "message": message})
        self.do_gate("never")

    def do_permit(self, command):
        self.event("model.streaming", kind="tool_call", toolName="Bash")
        asked = {"requestId": command, "toolName": "Bash", "input": {"command": command}}
        asked["options"] = [{"kind": "allow_once"}, {"kind": "deny"}]
        repeat = self.begin_request("interaction/requestPermission", asked)
        self.request("interaction/requestPermission", **asked)
        repeat.get()

    def do_ask(self):
        options = [{"value": name, "label": name} for name in ("red", "blue")]
        questions = [{"question": QUESTION, "header": "Colour", "options": options}]
        self.request("interaction/requestUserInput", requestId="q", questions=questions)

    def do_plan(self):
        asked = {"prompt": "The plan", "schema": {"interaction": "plan_approval"}}
        self.request("interaction/requestUserInput", requestId="p", **asked)


if __name__ == "__main__":
    {"acp": Acp, "codex": Codex, "zcode": ZCode}[sys.argv[1]](sys.argv[2]).serve()

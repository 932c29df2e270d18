"""A small `claude` for a machine's PATH: an input box, hooks, a transcript, and `--resume`.

It answers a prompt with "re: PROMPT". The turn of `hold` lasts until the file `release` is in its
home. In a folder with a file `untrusted` it first asks, and `y` answers. `--bad` makes it exit.

A prompt's last line may be `RUN: COMMAND` or `FAIL`. A script `on-prompt` in its home is run with
each prompt as its argument. While a file `limit` is there, a turn runs into a limit that resets at
the time in that file. After `with_mod`, it also takes prompts as Claude Code's mod does.
"""

import contextlib
import http.client
import json
import os
import select
import socket
import subprocess
import sys
import threading
import time
import tty
import uuid
from datetime import UTC, datetime
from pathlib import Path

from tests.support.stand_in import KEY, draw


class SmallClaude:
    def __init__(self, machine):
        from petbridge.connectors import script
        from petbridge.connectors.install.setup import Setup

        script.install(machine.state)
        self.machine, self.program = machine, machine.root / "bin/claude"
        self.program.parent.mkdir(exist_ok=True)
        top = str(Path(__file__).parents[2])
        hook = Setup(machine.state).command("claude-code")
        self.program.write_text(
            f"#!{sys.executable} -S\nimport sys\nsys.path.insert(0, {top!r})\n"
            f"from tests.support.small_claude import main\nmain({hook!r})\n"
        )
        self.program.chmod(0o755)
        machine.env["PATH"] = f"{self.program.parent}:{machine.env['PATH']}"

    def with_mod(self):
        self.machine.env["SMALL_CLAUDE_MOD"] = "1"
        return self

    def on_prompt(self, script):
        (self.machine.home / "on-prompt").write_text(script)

    def prompts(self):
        """Of all its conversations, oldest first."""
        rows = [json.loads(row) for f in self.transcripts() for row in f.read_text().splitlines()]
        asked = sorted((row for row in rows if row["type"] == "user"), key=lambda r: r["timestamp"])
        return [row["message"]["content"] for row in asked]

    def launches(self):
        """Each with the `flags` that were not petbridge's own, its `cwd` and its `env`."""
        lines = (self.machine.home / "launches.jsonl").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def transcripts(self):
        return sorted(self.machine.home.glob(".claude/projects/*/*.jsonl"))

    def release(self):
        (self.machine.home / "release").touch()


def turn_rows(turn, prompt, reply, at):
    """A whole turn, as Claude Code writes it."""
    stamp = {"timestamp": datetime.fromtimestamp(at, UTC).isoformat()}
    said = {"content": [{"type": "text", "text": reply}], "stop_reason": "end_turn"}
    return [
        stamp | {"type": "user", "promptId": turn, "message": {"content": prompt}},
        stamp | {"type": "assistant", "message": said},
    ]


def append(file, row):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as lines:
        print(json.dumps(row), file=lines)


def wait_for_the_session():
    """Returns once its session has read what was drawn, by writing more than a pty can hold.

    A real turn lasts long enough for that. This program's could end before it was seen to begin.
    """
    if "PETBRIDGE_SESSION" in os.environ:
        os.write(1, bytes(32 * 1024))


def main(hook_command):
    flags = [word for word in sys.argv[1:] if not word.startswith(("--settings=", "--mcp-config="))]
    if {"--help", "--bad"} & {*flags}:
        sys.exit("error: unknown option")
    launch = {"flags": flags, "cwd": os.getcwd(), "env": dict(os.environ)}
    append(Path.home() / "launches.jsonl", launch)
    conversation = flags[1] if flags[:1] == ["--resume"] else str(uuid.uuid4())
    transcript = Path.home() / f".claude/projects/all/{conversation}.jsonl"

    def hook(event, **more):
        about = {"session_id": conversation, "cwd": os.getcwd(), "transcript_path": str(transcript)}
        payload = json.dumps(about | more | {"hook_event_name": event}).encode()
        subprocess.run(hook_command, shell=True, input=payload, stdout=subprocess.DEVNULL)

    def take_turn(prompt, turn=None):
        turn, last_line = turn or str(uuid.uuid4()), prompt.rpartition("\n")[2]
        asked, answered = turn_rows(turn, prompt, f"re: {prompt}", time.time())
        usage = {"input_tokens": 1000, "output_tokens": 10}
        answered["message"] |= {"id": turn, "model": "claude-sonnet-4-5", "usage": usage}
        draw("working", "")
        wait_for_the_session()
        append(transcript, asked | {"cwd": os.getcwd(), "sessionId": conversation})
        hook("UserPromptSubmit", prompt_id=turn, prompt=prompt)
        while prompt == "hold" and not (Path.home() / "release").exists():
            select.select([], [], [], 0.05)
        if (limit := Path.home() / "limit").exists():
            quota = {"status": "rejected", "rateLimitType": "five_hour"}
            failure = {
                "error": "rate_limit",
                "quotaLimits": quota | {"resetsAt": int(limit.read_text())},
            }
        else:
            failure = {"error": "server_error"} if last_line == "FAIL" else {}
        if failure:
            append(transcript, answered | failure | {"isApiErrorMessage": True})
            hook("StopFailure", prompt_id=turn, error=failure["error"])
            return "error"
        quiet = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        if last_line.startswith("RUN: "):
            subprocess.run(last_line.removeprefix("RUN: "), shell=True, **quiet)
        elif (script := Path.home() / "on-prompt").exists():
            subprocess.run(["sh", script, prompt], **quiet)
        append(transcript, answered)
        hook("Stop", prompt_id=turn, last_assistant_message=f"re: {prompt}")
        return "done"

    tty.setraw(0)
    if Path("untrusted").exists():
        draw("blocked", "")
        while os.read(0, 1) != b"y":
            pass
    hook("SessionStart", source="startup")
    if os.environ.get("SMALL_CLAUDE_MOD"):
        threading.Thread(target=call_in, args=(conversation, take_turn), daemon=True).start()
    read_prompts(take_turn)


def call_in(conversation, take_turn):
    about = {"source": "claude-code", "channel": "mod", "instance": uuid.uuid4().hex}
    about |= {"since": time.time() * 1000, "conversation": conversation}
    turns = {}

    def post(route, *news):
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(f"{os.environ['PETBRIDGE_HOME']}/hub.sock")
            connection.request("POST", f"/channels/{route}", json.dumps(about | {"news": news}))
            return json.loads(connection.getresponse().read())

    def obey(command):
        if command["do"] == "deliver":
            turn = turns[command["delivery"]] = str(uuid.uuid4())
            threading.Thread(target=lambda: draw(take_turn(command["text"], turn), "")).start()
        turn = turns.get(command.get("delivery"), "")
        outcome = "refused" if command["do"] == "recall" and not turn else "taken"
        post("tell", {"type": "result", "id": command["id"], "outcome": outcome, "turn": turn})

    while True:
        with contextlib.suppress(OSError, KeyError, ValueError, http.client.HTTPException):
            for command in post("poll")["commands"]:
                obey(command)
            continue
        select.select([], [], [], 0.05)


def read_prompts(take_turn):
    state, draft, unread = "idle", "", ""
    while True:
        draw(state, draft)
        unread += os.read(0, 65536).decode() or sys.exit()
        while match := KEY.match(unread):
            (paste, key), unread = match.groups(), unread[match.end() :]
            if key != "\r":
                draft += paste or key
            elif draft == "quit":
                return
            else:
                state, draft = take_turn(draft), ""

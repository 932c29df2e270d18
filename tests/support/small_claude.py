"""A small `claude` for a machine's PATH: an input box, hooks, a transcript, and `--resume`.

It answers a prompt with "re: PROMPT". The turn of `hold` lasts until the file `release` is in its
home. In a folder with a file `untrusted` it first asks, and `y` answers. `--bad` makes it exit.
"""

import json
import os
import select
import subprocess
import sys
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

    def launches(self):
        """Each with the `flags` that were not petbridge's own, its `cwd` and its `env`."""
        lines = (self.machine.home / "launches.jsonl").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def transcripts(self):
        return sorted(self.machine.home.glob(".claude/projects/*/*.jsonl"))

    def release(self):
        (self.machine.home / "release").touch()


def turn_rows(turn, prompt, reply, time):
    """A whole turn, as Claude Code writes it."""
    stamp = {"timestamp": datetime.fromtimestamp(time, UTC).isoformat()}
    said = {"content": [{"type": "text", "text": reply}], "stop_reason": "end_turn"}
    return [
        stamp | {"type": "user", "promptId": turn, "message": {"content": prompt}},
        stamp | {"type": "assistant", "message": said},
    ]


def append(file, row):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as lines:
        print(json.dumps(row), file=lines)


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

    def take_turn(prompt):
        turn, now = str(uuid.uuid4()), datetime.now(UTC).timestamp()
        asked, answered = turn_rows(turn, prompt, f"re: {prompt}", now)
        draw("working", "")
        append(transcript, asked)
        hook("UserPromptSubmit", prompt_id=turn, prompt=prompt)
        while prompt == "hold" and not (Path.home() / "release").exists():
            select.select([], [], [], 0.05)
        append(transcript, answered)
        hook("Stop", prompt_id=turn, last_assistant_message=f"re: {prompt}")

    tty.setraw(0)
    if Path("untrusted").exists():
        draw("blocked", "")
        while os.read(0, 1) != b"y":
            pass
    hook("SessionStart", source="startup")
    read_prompts(take_turn)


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
                take_turn(draft)
                state, draft = "done", ""

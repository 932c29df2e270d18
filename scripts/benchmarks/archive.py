"""`usage` beside ccusage, and `search` beside ripgrep, on made-up Claude Code transcripts.

scripts/bench archive RG CCUSAGE...
"""

import contextlib
import json
import os
import random
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime

from tests.support.machine import PETBRIDGE, Machine

WORDS = [f"{one}{other}" for one in ("get", "set", "is", "to") for other in ("Cart", "Price", "Id")]
NEEDLE = "zebra crossing"


def conversation(dice, id, at, folder):
    """About 4 MB. Most of it is tools' output, and each response is written as two rows."""
    output, parent = " ".join(dice.choices(WORDS, k=2500)), None
    for number in range(200):
        usage = {"input_tokens": dice.randrange(50), "output_tokens": dice.randrange(900)}
        usage |= {"cache_read_input_tokens": 40_000, "cache_creation_input_tokens": 900}
        said = {"id": f"msg_{id}_{number}", "model": "claude-sonnet-4-5", "usage": usage}
        call = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": "ls"}}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": output}
        prompt = NEEDLE if number == 100 and dice.random() < 0.02 else "go on"
        for kind, message in (
            *[("user", {"content": prompt})] * (number % 10 == 0),
            ("assistant", said | {"content": [{"type": "text", "text": output[:300]}]}),
            ("assistant", said | {"content": [call]}),
            ("user", {"content": [result]}),
        ):
            stamp = datetime.fromtimestamp(at + number, UTC).isoformat(timespec="milliseconds")
            row = {"parentUuid": parent, "type": kind, "message": {"role": kind} | message}
            row |= {"uuid": (parent := str(uuid.uuid4())), "sessionId": id, "cwd": folder}
            row |= {"timestamp": stamp.replace("+00:00", "Z"), "requestId": f"req_{id}_{number}"}
            yield json.dumps(row | {"version": "2.1.0"}, separators=(",", ":")) + "\n"


def make_transcripts(machine, megabytes):
    dice, at, size = random.Random(0), time.time() - 30 * 86400, 0
    (folder := machine.home / ".claude/projects/shop").mkdir(parents=True)
    while size < megabytes * 1e6:
        file, at = folder / f"{uuid.uuid4()}.jsonl", at + 3600
        text = "".join(conversation(dice, file.stem, at, str(machine.project)))
        size += file.write_text(text)
        os.utime(file, (at + 200, at + 200))
    file.write_text(text.replace("go on", NEEDLE, 1))


def run(machine, name, *command):
    started = time.perf_counter()
    process = machine.spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output, first = process.stdout.readline(), time.perf_counter() - started
    output += process.stdout.read()
    megabytes, seconds = os.wait4(process.pid, 0)[2].ru_maxrss / 1000, time.perf_counter() - started
    print(f"| {name} | {seconds:.2f} | {first:.2f} | {megabytes:.0f} |", flush=True)
    return output


if __name__ == "__main__":
    ripgrep, *peers = sys.argv[1:]
    with contextlib.closing(Machine()) as machine:
        make_transcripts(machine, 2000)
        os.sync()
        print("| Command | Seconds | First line, s | Peak MB |\n| --- | --- | --- | --- |")
        theirs = {
            peer: json.loads(run(machine, peer, peer, "daily", "--json", "--offline"))
            for peer in peers
        }
        ours = json.loads(run(machine, "`usage`", PETBRIDGE, "usage", "--json"))
        run(machine, "`usage`, again", PETBRIDGE, "usage")
        run(machine, "`rg -i`", ripgrep, "-i", "--hidden", NEEDLE, machine.home / ".claude")
        run(machine, "`search`", PETBRIDGE, "search", NEEDLE)
    kinds = ("input", "output", "cacheRead", "cacheWrite", "cost")
    print("\npetbridge:", {kind: sum(row[kind] for row in ours) for kind in kinds})
    for peer, report in theirs.items():
        print(f"{peer}:", report["totals"])

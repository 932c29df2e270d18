"""The limits on files and standard input."""

import json
import os
import subprocess
import zipfile

import pytest

from tests.support.machine import PETBRIDGE
from tests.support.pets import manifest, pet_folder, sheet
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.slow

KIB, MIB, GIB = 2**10, 2**20, 2**30
FILENAME = "1790000000000-k3x9qa.md"


def huge(path, start=b""):
    """Twice the cap on memory, with no line break. It takes no disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(start)
    os.truncate(path, GIB)
    return path


def refusal(machine, *arguments, **options):
    result = machine.run(*arguments, check=False, **options)
    assert result.returncode in (1, 2), result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr


def fed(machine, file, *arguments):
    """The exit status, output and errors of a command that reads `file`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with open(file, "rb") as source:
        process = machine.spawn(PETBRIDGE, *arguments, stdin=source, **pipes)
    output, errors = process.communicate(timeout=PATIENCE)
    return process.returncode, output, errors


def test_the_config(machine):
    config = machine.root / "big.toml"
    devices = "".join(f'[[device]]\nport = "/dev/null/{number:05}"\n' for number in range(7000))
    config.write_text(devices.ljust(256 * KIB, "#"))
    assert "Kept" in machine.run("init", "--config", config).stdout
    config.write_text(devices.ljust(256 * KIB + 1, "#"))
    for file in (config, huge(machine.root / "huge.toml")):
        assert "256 KiB" in refusal(machine, "run", "--config", file)
    config.write_text("a = " + "[" * 100 * KIB)
    assert str(config) in refusal(machine, "run", "--config", config)


def test_a_message_that_is_sent(machine):
    edge = ("b" * 200, "--subject", "s" * 1000, "--tags", "t" * 1000)
    filename = machine.run("msg", "send", *edge, input="x" * MIB).stdout.strip()
    assert machine.run("msg", "read", "b" * 200, filename).stdout == "x" * MIB + "\n"
    assert "1 MiB" in refusal(machine, "msg", "send", "bob", input="x" * (MIB + 1))
    assert "1 MiB" in fed(machine, "/dev/zero", "msg", "send", "bob")[2]
    assert "200" in refusal(machine, "msg", "send", "b" * 201, "-m", "hi")
    for option in ("--subject", "--tags"):
        assert "1000" in refusal(machine, "msg", "send", "bob", "-m", "hi", option, "x" * 1001)
    assert [entry["identity"] for entry in machine.json("status")] == ["b" * 200, "tester"]


def test_an_inbox_that_another_program_has_filled(machine):
    huge(machine.mail / "bob/inbox" / FILENAME, b"---\nfrom: ana\n---\n")
    huge(machine.mail / "bob/status", b"busy\n")
    huge(machine.mail / "bob/name", b"Bob\n")
    assert machine.json("status", "bob")[0]["status"] == "busy"
    assert machine.json("msg", "ls", "bob")[0]["from"] == "ana"
    assert "cut this message short" in machine.run("msg", "read", FILENAME).stdout
    raw = machine.spawn(PETBRIDGE, "msg", "read", "--raw", FILENAME, stdout=subprocess.PIPE)
    assert sum(map(len, iter(lambda: raw.stdout.read(MIB), b""))) == GIB


@pytest.mark.parametrize(
    ("connector", "file"),
    [
        ("claude-code", ".claude.json"),
        ("codex", ".codex/config.toml"),
        ("gemini", ".gemini/settings.json"),
        ("hermes", ".hermes/config.yaml"),
    ],
)
def test_an_agents_settings_beyond_the_limit(machine, connector, file):
    settings = huge(machine.home / file)
    assert "MiB" in refusal(machine, "agent", "add", connector)
    assert settings.stat().st_size == GIB


@pytest.mark.parametrize(
    ("connector", "file", "start", "entry", "end"),
    [
        ("codex", ".codex/config.toml", "", '[projects."/src/{}"]\ntrust_level = "trusted"\n', ""),
        ("gemini", ".gemini/settings.json", "{\n", '  "key{}": true, // Why.\n', "}\n"),
        ("hermes", ".hermes/config.yaml", "", "key{}:\n  enabled: true  # Why.\n", ""),
    ],
)
def test_settings_that_people_write_by_hand(machine, connector, file, start, entry, end):
    settings = machine.home / file
    settings.parent.mkdir()
    count = (250 * KIB) // len(entry.format(99999))
    text = start + "".join(entry.format(10000 + number) for number in range(count)) + end
    settings.write_text(text)
    machine.run("agent", "add", connector)
    machine.run("agent", "remove", connector)
    assert settings.read_text() == text
    for size, cause in ((256 * KIB, "would grow past"), (256 * KIB + 1, "is over")):
        settings.write_text((start + entry.format(1) + end).rjust(size, "\n"))
        assert f"{cause} the limit of 256 KiB" in refusal(machine, "agent", "add", connector)


@pytest.mark.timeout(600)
def test_claude_codes_account_file_which_grows_with_use(machine):
    def agent(verb):
        """Each takes over ten seconds of processor time."""
        assert machine.spawn(PETBRIDGE, "agent", verb, "claude-code").wait(5 * PATIENCE) == 0

    machine.cap_memory(1536)
    history = [{"display": "fix the test " * 10, "pastedContents": {}}] * 100
    projects = {f"/src/{number}": {"history": history} for number in range(3200)}
    account = machine.home / ".claude.json"
    size = account.write_text(json.dumps({"projects": projects}, indent=2))
    assert 60 * MIB < size < 64 * MIB
    agent("add")
    assert "petbridge" in json.loads(account.read_bytes())["mcpServers"]
    agent("remove")
    assert account.stat().st_size == size


def test_codex_pet_bridges_files(machine):
    files = {
        name: str(huge(machine.root / name)) for name in ("PET_BRIDGE_STATE", "PET_NOTIFY_QUEUE")
    }
    problems = machine.start_hub(env=files).get("/health")["problems"]
    assert ["64 MiB" in problem for problem in problems] == [True, True]


def test_a_transcript(hub, machine):
    rollout = machine.home / ".codex/sessions/2026/01/01/rollout-a.jsonl"
    huge(rollout, b'{"type": "session_meta", "payload": {"id": "a"}}\n')
    with rollout.open("a") as file:
        file.write('\n{"type": "event_msg", "payload": {"type": "task_complete"}}\n')
    machine.run("sync")
    assert [agent["state"] for agent in hub.agents()] == ["done"]


def test_a_pet(machine):
    grid = {"width": 512, "height": 256, "columns": 8, "rows": 16}
    largest = pet_folder(machine.root / "largest", sheet((4096, 4096)), frame=grid)
    machine.run("pet", "install", largest)
    wider = pet_folder(machine.root / "wider", frame=grid | {"width": 513})
    assert "4096" in refusal(machine, "pet", "install", wider)
    for name in ("sheet.png", "pet.json"):
        assert "KiB" in refusal(machine, "pet", "install", huge(largest / name).parent)
    assert "64 MiB" in refusal(machine, "pet", "install", huge(machine.root / "huge.zip"))
    bomb = machine.root / "bomb.zip"
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("pet.json", manifest())
        with archive.open("sheet.png", "w") as member:
            for _ in range(600):
                member.write(bytes(MIB))
    assert "KiB" in refusal(machine, "pet", "install", bomb)


def test_a_line_to_the_mcp_server(machine):
    lines = huge(machine.root / "lines")
    with lines.open("a") as file:
        ping = {"id": 1, "method": "ping", "params": {"padding": "x" * (16 * MIB - 100)}}
        file.write(f"\n{json.dumps(ping)}\n")
    feeder = machine.spawn("cat", lines, stdout=subprocess.PIPE)
    _, output, _ = fed(machine, f"/dev/fd/{feeder.stdout.fileno()}", "mcp")
    too_long, answer = map(json.loads, output.splitlines())
    assert "16777216 bytes" in too_long["error"]["message"]
    assert answer["result"] == {}


def test_an_objective_that_never_ends(machine):
    assert "200000 characters" in fed(machine, "/dev/zero", "task", "submit", "-")[2]

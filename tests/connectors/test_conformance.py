"""What every connector must do. A vendor joins by having a file in fixtures/."""

import codecs
import json
import subprocess
import tomllib
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from petbridge.connectors import installer, registry
from petbridge.connectors.install.setup import Setup
from petbridge.connectors.payload import MAX_PATH, parse
from petbridge.core.hooks import Hook
from tests.connectors.homes import put, snapshot
from tests.support.waiting import wait_until

FIXTURES = {
    file.stem: tomllib.loads(file.read_text())
    for file in sorted(Path(__file__).with_name("fixtures").glob("*.toml"))
}
HOOKED = [name for name, fixture in FIXTURES.items() if fixture["hook"]]
every_vendor = pytest.mark.parametrize("name", FIXTURES)
every_hooked_vendor = pytest.mark.parametrize("name", HOOKED)

# What the fixtures' prompts, commands and replies say.
PRIVATE = ["ESCALATE", "SLOW", "touch a", "echo one", "May I", "scripted failure"]
SHOWS_AS = {
    "prompt": "working",
    "permission": "waiting",
    "question": "waiting",
    "tool-end": "working",
    "stop": "done",
    "failure": "error",
    "interrupt": "idle",
}
SAVED_AS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "no-last-newline": lambda text: text.rstrip("\n").encode(),
    "empty": lambda text: b"",
}


def status(agent, name):
    return json.loads(agent("status", name, "--json"))


def test_every_connector_has_a_fixture_and_a_row_in_the_docs():
    names = [connector.name for connector in installer.installable()]
    assert names == list(FIXTURES)
    page = (Path(__file__).parents[2] / "docs/connectors.md").read_text()
    assert [name for name in registry.NAMES if f"\n| `{name}` |" not in page] == []


@every_hooked_vendor
def test_payloads_become_steps_and_keep_nothing_private(name):
    for case in FIXTURES[name]["hook"]:
        hook = registry.find(name).reduce(parse(case["payload"]), case.get("event", ""))
        assert (hook.source, hook.step) == (name, case["step"]), case
        assert hook.session_id
        assert not [words for words in PRIVATE if words in repr(hook)]


@every_hooked_vendor
def test_its_program_is_known_by_its_command_line(name):
    for command_line in FIXTURES[name]["command_lines"]:
        assert registry.program_of(command_line).connector.name == name


awkward = st.sampled_from(["x" * 5000, "\ud83d", "a\0b", 10**400, float("nan")])
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | awkward,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


@every_hooked_vendor
@settings(max_examples=30)
@given(junk=anything)
def test_any_field_may_hold_anything(name, junk):
    connector = registry.find(name)
    for case in FIXTURES[name]["hook"]:
        payload = parse(case["payload"])
        for key in [*payload, "agent_id", "tool_input", "cursor_version", "rate_limits"]:
            damaged = payload | {key: junk}
            connector.detail(damaged).encode()
            if hook := connector.reduce(damaged, case.get("event", "")):
                assert msgspec.json.decode(msgspec.json.encode(hook), type=Hook) == hook
                texts = [v for v in msgspec.structs.astuple(hook) if isinstance(v, str)]
                assert max(map(len, texts)) <= MAX_PATH


@every_vendor
@pytest.mark.parametrize("saved", SAVED_AS)
def test_add_keeps_what_is_there_and_remove_restores_it(machine, agent, name, saved):
    files = {path: SAVED_AS[saved](text) for path, text in FIXTURES[name]["files"].items()}
    put(machine.home, files)
    before = snapshot(machine.home)
    agent("add", name)
    installed = snapshot(machine.home)
    assert status(agent, name)["installed"]
    assert not status(agent, name)["outdated"]
    for path, content in files.items():
        # Only added to: the old bytes are all still there, in their order.
        remaining = iter(installed[path])
        assert all(byte in remaining for byte in content), installed[path].decode()
        assert (
            saved != "crlf"
            or b"\r" not in content
            or b"\n" not in installed[path].replace(b"\r\n", b"")
        )

    assert "no file had to change" in agent("add", name)
    assert snapshot(machine.home) == installed
    agent("remove", name)
    assert snapshot(machine.home) == before
    assert not status(agent, name)["installed"]


@every_vendor
def test_remove_needs_no_backup_to_keep_what_is_not_ours(machine, agent, name, monkeypatch):
    put(machine.home, FIXTURES[name]["files"])
    agent("add", name)
    monkeypatch.setenv("PETBRIDGE_HOME", str(machine.root / "elsewhere"))
    agent("remove", name)
    assert not [c for c in snapshot(machine.home).values() if c and b"petbridge" in c]
    for path, text in FIXTURES[name]["files"].items():
        # A list or table that was empty before we came may go with us.
        words = set(text.replace('"PreToolUse": []', "").replace(',"mcpServers":{}', "").split())
        left = (machine.home / path).read_text()
        assert not [word for word in words if word.strip(",{}") not in left]


@every_vendor
def test_it_works_before_the_agent_has_ever_run(machine, agent, name):
    before = snapshot(machine.home)
    assert "nothing to remove" in agent("remove", name)
    agent("add", name)
    assert status(agent, name)["installed"]
    agent("remove", name)
    assert snapshot(machine.home) == before


@every_vendor
def test_the_dry_run_shows_the_very_change(machine, agent, name):
    put(machine.home, FIXTURES[name]["files"])
    for verb in ("add", "remove"):
        before = snapshot(machine.root)
        diff = agent(verb, name, "--dry-run")
        assert snapshot(machine.root) == before
        agent(verb, name)
        after = snapshot(machine.root)
        patches = dict(_patches(diff, machine.root))
        changed = [
            p for p in before | after if p.startswith("home/") and before.get(p) != after.get(p)
        ]
        assert changed
        for path in changed:
            assert _apply(patches[path], before.get(path)) == _lines(after.get(path))


def _lines(content):
    return (content or b"").decode().splitlines()


def _patches(diff, root):
    for patch in f"\n{diff}".split("\n--- ")[1:]:
        old, new, *lines = patch.splitlines()
        path = new.removeprefix("+++ ") if old == "/dev/null" else old
        yield str(Path(path).relative_to(root)), lines


def _apply(patch, content):
    old, new, taken = _lines(content), [], 0
    for line in patch:
        if line.startswith("@@"):
            start = max(0, int(line.split()[1][1:].partition(",")[0]) - 1)
            new, taken = new + old[taken:start], start
        else:
            new += [line[1:]] * (line[0] in " +")
            taken += line[0] in " -"
    return new + old[taken:]


@every_vendor
@pytest.mark.parametrize("damage", [b'{"hooks": {]', b"[1]", '{"a": 1}'.encode("utf-16")], ids=len)
def test_a_file_that_does_not_parse_stops_everything(machine, agent, name, damage):
    put(machine.home, FIXTURES[name]["files"])
    shared = {part.document for part in registry.find(name).parts(Setup(machine.state))}
    for document in shared:
        if document.syntax == "text" or (document.syntax, damage) == ("TOML", b"[1]"):
            continue
        whole = document.path.read_bytes()
        document.path.write_bytes(damage)
        before = snapshot(machine.root)
        for verb in ("add", "remove", "status"):
            assert f"{document.path} was left alone" in agent(verb, name, exit_code=1)
        assert "unreadable" in agent("list")
        assert snapshot(machine.root) == before
        document.path.write_bytes(whole)


@every_hooked_vendor
@pytest.mark.slow
def test_hooks_reach_the_hub_from_an_awkward_folder_unless_disabled(machine, name):
    machine.state = machine.root / "it's a $HOME"
    machine.env["PETBRIDGE_HOME"] = str(machine.state)
    hub = machine.start_hub()
    machine.run("agent", "add", name)
    command = machine.json("agent", "status", name)["command"]
    cases = FIXTURES[name]["hook"]

    def fire(case):
        line = f"{command} {case.get('event', '')}"
        result = subprocess.run(
            ["/bin/sh", "-c", line],
            input=case["payload"].encode(),
            env={"PATH": ""},
            capture_output=True,
        )
        assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")

    machine.run("agent", "disable", name)
    fire(next(case for case in cases if case["step"] == "prompt"))
    assert hub.agents() == []

    machine.run("agent", "add", name)
    for case in cases:
        fire(case)
        if state := SHOWS_AS.get(case["step"]):
            wait_until(
                lambda state=state: (
                    [(a["source"], a["state"]) for a in hub.agents()] == [(name, state)]
                ),
                lambda case=case: f"{case} in {hub.agents()}",
            )

    (machine.state / "hook.sh").unlink()
    fire(cases[0])

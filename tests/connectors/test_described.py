"""Programs that the config describes. The one here is a shell script that reads with readline."""

import json

import pytest

from petbridge.connectors.described import Described
from petbridge.settings.config import parse_settings
from petbridge.settings.reading import BadSetting
from tests.support.agents import Session
from tests.support.hooks import alerts, wait_for_state
from tests.support.waiting import wait_until

ACME = """
echo "$*" >>launches
while read -erp 'you> ' line; do
    echo "$line" >>prompts
    echo thinking
    until rm release 2>/dev/null; do sleep 0.1; done
    [ "$line" != broken ] || echo Error: no model
    [ "$line" != risky ] || read -rp 'Go on? [y/n] '
done
"""


def config(**changes):
    keys = {"name": "acme", "command": ["acme"], "input": "you> "} | changes
    return "[[connector]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())


def described(**changes):
    return Described(parse_settings(config(**changes)).connector[0])


@pytest.fixture
def acme(machine):
    (machine.root / "acme").write_text(ACME)
    return ["bash", str(machine.root / "acme")]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dialog": "Go on? (y/n"}, r"connector\[1\]: dialog is not a regular expression: missing"),
        ({"working": "a{99999999999}"}, "working is not a regular expression"),
        ({"working": "busy|"}, "working matches an empty row"),
        ({"input": ""}, "input must match"),
        ({"input": "\byou"}, "input holds a control character"),
        ({"input": ">" * 501}, "500"),
        ({"submit": "send"}, "submit must be a key's name"),
        ({"submit": "y"}, "would answer a dialog"),
        ({"command": []}, "command must name a program"),
        ({"name": "My Agent"}, "name must be"),
        ({"resume": ["--resume={id}"]}, "new must give the program one"),
        ({"dialogue": "x"}, 'Did you mean "dialog"'),
    ],
)
def test_a_bad_description_names_its_key_and_fault(changes, message):
    with pytest.raises(BadSetting, match=message):
        parse_settings(config(**changes))


@pytest.mark.parametrize(
    ("new", "resume", "given", "resumed"),
    [
        ([], ["-c"], "chat -v", "chat -v -c"),
        ([], ["-c"], "chat -c -v", "chat -c -v"),
        ([], [], "chat", "chat"),
        (["--id", "{id}"], ["--resume={id}"], "chat --id 7 -v", "chat --resume=7 -v"),
        (["--id", "{id}"], ["--resume={id}"], "chat --resume=7 -v", "chat --resume=7 -v"),
        (["--id", "{id}"], ["--resume={id}"], "chat -v", None),
    ],
)
def test_resuming_keeps_the_id_and_the_other_arguments(new, resume, given, resumed):
    arguments = described(new=new, resume=resume).command_line().resuming(given.split(), "")
    assert (arguments and " ".join(arguments)) == resumed


def test_an_interpreter_is_not_taken_for_the_program():
    assert described(command=["/opt/acme"]).profile().programs == ("acme",)
    assert described(command=["python3", "acme.py"]).profile().programs == ()


def test_a_built_in_name_stops_the_hub(machine):
    (machine.root / "bridge.toml").write_text(config(name="claude"))
    refused = machine.run("run", "--config", machine.root / "bridge.toml", check=False)
    assert 'named "claude", which is built in' in refused.stderr


@pytest.mark.slow
def test_it_is_started_prompted_woken_and_resumed(machine, acme):
    def lines(file):
        path = machine.project / file
        return path.read_text().splitlines() if path.exists() else []

    def finish_turn(text, state="done"):
        wait_until(lambda: text in "".join(lines("prompts")[-1:]), session.screen)
        wait_for_state(hub, "a", "working")
        (machine.project / "release").touch()
        wait_for_state(hub, "a", state)

    ids = {"new": ["--session", "{id}"], "resume": ["--resume={id}"]}
    hub = machine.start_hub(config(command=acme, dialog=r"(?i)\[Y/N\]", failure="^Error", **ids))
    session = Session(machine, "a")
    machine.run("start", "acme", "-d", "--name=a", "--", "-v")
    wait_for_state(hub, "a", "idle")
    assert ([agent["source"] for agent in hub.agents()], alerts(hub)) == (["acme"], [])

    machine.run("prompt", "a", "risky")
    finish_turn("risky", "waiting")
    message = machine.run("msg", "send", "a", "--from", "ana", "-m", "hello").stdout.strip()
    assert session.screen().rstrip().endswith("[y/n]")
    session.send("y", "key:return")
    finish_turn(message)

    machine.run("stop", "a")
    machine.run("resume", "a", "-d")
    waiting = machine.spawn("petbridge", "prompt", "a", "again", "--wait")
    finish_turn("again")
    assert (waiting.wait(), len(lines("prompts"))) == (0, 3)
    id = lines("launches")[0].split()[1]
    assert lines("launches") == [f"--session {id} -v", f"--resume={id} -v"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "outcomes"), [("^Error", ["error", "done"]), ("", ["unknown", "unknown"])]
)
def test_a_turn_is_done_only_if_its_screen_would_show_a_failure(machine, acme, failure, outcomes):
    hub = machine.start_hub(config(command=acme, failure=failure))
    machine.run("start", "acme", "-d", "--name=a")
    for text, outcome in zip(("broken", "fine"), outcomes, strict=True):
        # So quick a turn that its screen never shows it running.
        (machine.project / "release").touch()
        id = hub.post("/agents/a/prompts", {"text": text})["prompt"]["id"]
        assert hub.get(f"/agents/a/prompts/{id}", wait=20)["outcome"] == outcome
        assert hub.get("/agents/a/wait", wait=20)["outcome"] == outcome


@pytest.mark.slow
def test_doctor_tries_each_description(machine, acme):
    tables = {
        "right": ({"command": acme}, "ok", "a draft is seen"),
        "short": ({"command": acme, "input": "you"}, "error", "looks like a draft. Its last rows"),
        "absent": ({"command": ["no-such-program"]}, "error", "command not found"),
        "quits": ({"command": ["sh", "-c", "echo bye; exit 3"]}, "error", "exited 3 as it started"),
    }
    file = machine.root / "bridge.toml"
    file.write_text("".join(config(name=name, **keys) for name, (keys, *_) in tables.items()))
    findings = {f["check"]: f for f in machine.json("doctor", "--config", file, check=False)}
    for name, (_, level, words) in tables.items():
        finding = findings[f"connector {name}"]
        assert (finding["level"], words in finding["summary"]) == (level, True), finding
    assert list(machine.project.iterdir()) == []

"""`usage` and `search`, over conversations that petbridge never saw."""

import json
import os
import sqlite3
import uuid
from contextlib import closing

import pytest

from tests.support.delegation import git, repository
from tests.support.hosts import Network, host_table, wait_for_link
from tests.support.machine import Machine
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude, turn_rows
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

# 2026-06-01 23:30 UTC.
LATE = 1780356600
COUNTS = {
    "input_tokens": 1000,
    "output_tokens": 100,
    "cache_read_input_tokens": 10_000,
    "cache_creation_input_tokens": 2000,
}


def turn(id, prompt, reply="ok", model="claude-sonnet-4-5", at=LATE):
    asked, answered = turn_rows(id, prompt, reply, at)
    answered["message"] |= {"id": f"msg_{id}", "model": model, "usage": COUNTS}
    return [asked, answered]


def save(machine, rows, folder=None, end="\n", changed=LATE, account=".claude"):
    conversation = str(uuid.uuid4())
    file = machine.home / f"{account}/projects/p/{conversation}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    about = {"sessionId": conversation, "cwd": str(folder or machine.project)}
    file.write_text("".join(json.dumps(row | about) + end for row in rows))
    os.utime(file, (changed, changed))
    return file


def test_each_response_counts_once_by_local_day_and_outlives_its_transcript(machine):
    first = turn("1", "one")
    parent = save(machine, [*first, first[1]])
    fork = save(machine, first + turn("2", "two", at=LATE + 3600), end="\r\n")
    with fork.open("a") as file:
        file.write('{"type":"assistant","message":{"usage":{"input_to')
    result = machine.run("usage", "--json", env={"TZ": "UTC"})
    assert "Skipped 1 damaged" in result.stderr
    one = {"input": 1000, "output": 100, "cacheRead": 10_000, "cacheWrite": 2000, "unpriced": []}
    # $3, $15, $0.30 and $3.75 for a million.
    one["cost"] = pytest.approx(0.003 + 0.0015 + 0.003 + 0.0075)
    assert json.loads(result.stdout) == [one | {"day": f"2026-06-0{day}"} for day in (1, 2)]
    parent.unlink()
    fork.unlink()
    [row] = machine.json("usage", env={"TZ": "XXX-2"})
    assert (row["day"], row["input"]) == ("2026-06-02", 2000)


def rows_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def inputs_by_agent(shop):
    return {row["agent"]: row["input"] for row in shop.json("usage", "--by=agent")}


def settled_turn(shop, name):
    """Takes a turn, and waits until the hub has its tokens."""
    shop.turn(name, "true")
    with closing(sqlite3.connect(shop.machine.state / "petbridge.db")) as db:
        query = "SELECT body FROM turns"
        wait_until(lambda: all("tokens" in json.loads(body) for (body,) in db.execute(query)))


def test_a_turn_counts_once_when_its_transcript_is_deleted_unread_and_a_fork_has_a_copy(shop):
    shop.start("api")
    settled_turn(shop, "api")
    [parent] = shop.claude.transcripts()
    save(shop.machine, rows_of(parent))
    settled_turn(shop, "api")
    parent.unlink()
    # The first turn is in the fork's transcript, and the second only in the hub's record.
    assert sum(inputs_by_agent(shop).values()) == 2000


def test_a_parent_that_goes_on_after_a_fork_keeps_its_history(shop):
    shop.start("api")
    shop.turn("api", "true")
    [parent] = shop.claude.transcripts()
    shop.start("fork")
    shop.turn("fork", "true")
    [fork] = {*shop.claude.transcripts()} - {parent}
    fork.write_text(parent.read_text() + fork.read_text())
    shop.turn("api", "true")
    assert inputs_by_agent(shop) == {"api": 2000, "fork": 1000}


def test_a_second_run_loads_neither_the_price_table_nor_trio(machine):
    save(machine, turn("1", "one") + turn("2", "two", model="unheard-of"))
    first = machine.run("usage", "--json")
    second = machine.run("usage", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert second.stdout == first.stdout
    loaded = {line.rpartition("|")[2].strip() for line in second.stderr.splitlines()}
    assert loaded & {"sqlite3", "genai_prices", "trio"} == {"sqlite3"}


def test_a_worktree_counts_for_its_project_and_an_unknown_model_has_no_cost(machine):
    repository(machine.project, "a")
    git(machine.project, "worktree", "add", side := machine.home / "side")
    save(machine, turn("1", "one"))
    save(machine, turn("2", "two", model="unheard-of"), side)
    [row] = machine.json("usage", "--by=project")
    assert (row["project"], row["input"]) == (str(machine.project), 2000)
    costs = {row["model"]: row["cost"] for row in machine.json("usage", "--by=model")}
    assert costs["unheard-of"] is None
    assert "It leaves out unheard-of" in machine.run("usage").stderr


@pytest.mark.parametrize(
    ("said", "typed"),
    [
        ('Use "C:\\temp" now', 'use "c:\\TEMP"'),
        ("Café ÉTÉ", "été"),
        ("cafe\u0301", "CAFÉ"),
        ("修正してください", "修正"),
        ("a 🐈 sat", "🐈"),
    ],
)
def test_search_finds_text_however_json_spells_it(machine, said, typed):
    file = save(machine, turn("1", "first") + turn("2", "second", said) + turn("3", "third"))
    [hit] = machine.json("search", typed)
    assert (hit["name"], hit["turn"], hit["kind"]) == (file.stem, 2, "reply")


def test_hits_come_newest_first_and_a_strangers_conversation_is_read_and_resumed(machine, claude):
    old = save(machine, turn("1", "fix bug 12"))
    elsewhere = machine.home
    new = save(machine, turn("2", "fix bug 345", at=LATE + 9), elsewhere, changed=LATE + 9)

    def names(*arguments):
        return [hit["name"] for hit in machine.json("search", *arguments)]

    assert names("bug") == [new.stem, old.stem]
    assert names(r"bug \d{3}", "--regex") == [new.stem]
    assert names("bug", "--project=project") == [old.stem]
    assert names("bug", "--since=1h") == names("promptId") == []
    assert "no regular expression" in machine.run("search", "(", "--regex", check=False).stderr
    machine.start_hub()
    assert machine.run("read", old.stem).stdout == "ok\n"
    machine.run("resume", old.stem, "-d")
    assert claude.launches()[-1]["flags"][:2] == ["--resume", old.stem]


def test_a_strangers_conversation_is_read_and_resumed_in_a_second_account(machine, claude):
    machine.start_hub()
    second = str(machine.home / "second")
    machine.run("start", "claude", "-d", "--name=api", env={"CLAUDE_CONFIG_DIR": second})
    file = save(machine, turn("1", "needle"), account="second")
    [hit] = wait_until(lambda: machine.json("search", "needle"))
    assert machine.run(*hit["command"].split()[1:]).stdout.endswith("ok\n")
    machine.run("resume", file.stem, "-d")
    launch = claude.launches()[-1]
    assert (launch["flags"][1], launch["env"]["CLAUDE_CONFIG_DIR"]) == (file.stem, second)


def test_search_by_file_lists_the_turns_that_changed_it(shop, monkeypatch):
    shop.start("api")
    for command in ("echo 1 >> b", "touch other", "echo 2 >> b"):
        shop.turn("api", command)

    # The last turn is found only once its checkpoint has been taken.
    wait_until(lambda: len(shop.json("search", "--file=b")) >= 2)
    hits = shop.json("search", "--file=b")
    assert [(hit["name"], hit["turn"]) for hit in hits] == [("api", 3), ("api", 1)]
    assert shop.json("search", "--file=b", "--project=other") == []
    monkeypatch.setattr(shop.machine, "project", shop.machine.home)
    assert shop.json("search", "--file=b", "--project=project") == hits
    assert "is in no repository" in shop.refusal("search", "--file=b")


@pytest.mark.timeout(200)
def test_a_linked_host_is_searched_by_file_and_when_local_hits_fill_the_limit(machine):
    with closing(Machine()) as box:
        far = Shop(box, SmallClaude(box))
        far.start("api")
        far.turn("api", "echo needle >> b")
        Network(machine).reach("box", box)
        wait_for_link(machine.start_hub(host_table("box")), "box")
        repository(machine.project, "b")
        near = save(machine, turn("1", "needle") + turn("2", "needle again"))

        def names(*arguments):
            return [hit["name"] for hit in machine.json("search", *arguments)]

        assert sorted(names("needle", "--limit=1", "--project=.")) == sorted([near.stem, "api@box"])
        assert names("--file=b") == ["api@box"]
        assert names("--file=b", "--here") == []

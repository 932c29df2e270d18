"""The worktrees of format 7 go on under their one owner.

`7-worktrees/machine.tar.gz` is a state folder of commit b8e89f0 with its repository. Agent
`working` and task `open` have work, task `merged` was merged, and task `unused` changed nothing.
Agent `half` was merged, and its record and folder were then put as a kill during removal left them.
"""

import json
import shutil
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.delegation import git
from tests.support.small_claude import SmallClaude

ARCHIVE = Path(__file__).parent / "7-worktrees/machine.tar.gz"


def unpack(machine):
    """Its paths are rewritten in place, which works since both roots have the same length."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # since Python 3.11.4
        archive.extractall(machine.root / "tmp")
    [old] = (machine.root / "tmp").iterdir()
    for file in filter(Path.is_file, old.rglob("*")):
        if (name := f"/tmp/{old.name}".encode()) in (data := file.read_bytes()):
            file.write_bytes(data.replace(name, f"/tmp/{machine.root.name}".encode()))
    shutil.copytree(old, machine.root, dirs_exist_ok=True)


@pytest.mark.slow
def test_every_worktree_of_format_7_keeps_its_work(machine):
    unpack(machine)
    SmallClaude(machine)
    hub, project = machine.start_hub('[bridge]\nhistory = "36500d"'), machine.project
    assert sorted(hub.get("/worktrees")["names"]) == ["half", "working"]
    diff = machine.json("diff", "working")
    assert [file["path"] for file in diff["files"]] == ["app/c", "app/committed"]
    assert diff["ignored"] == ["app/.env"]
    assert "+done" in machine.run("task", "diff", "merged").stdout
    assert machine.json("task", "diff", "unused")["files"] == []

    assert machine.json("merge", "half")["files"] == []
    machine.run("merge", "working", "--force")
    machine.run("task", "merge", "open")
    machine.run("task", "dismiss", "unused")
    assert git(project, "status", "--porcelain").splitlines() == [
        *(" M app/c", "?? app/committed", "?? from-merged", "?? from-task", "?? halved")
    ]
    assert "petbridge" not in git(project, "branch") + git(project, "worktree", "list")
    assert list(machine.state.glob("worktrees/*")) == []
    assert "Traceback" not in hub.output()


@pytest.mark.slow
def test_an_ended_agent_of_format_7_resumes_and_gets_its_queued_prompt(machine):
    unpack(machine)
    claude = SmallClaude(machine)
    # Put one delivered prompt back as it was stored while it waited.
    with closing(sqlite3.connect(machine.state / "petbridge.db")) as db, db:
        stored = (json.loads(body) for (body,) in db.execute("SELECT body FROM deliveries"))
        entry = next(each for each in stored if each["name"] == "working")
        entry |= {"stage": "waiting", "attempt": "", "channel": "", "turn": "", "at": time.time()}
        query = "UPDATE deliveries SET is_open = 1, at = ?, body = ? WHERE id = ?"
        db.execute(query, (entry["at"], json.dumps(entry).encode(), entry["id"]))
    (machine.state / "prompts").mkdir(exist_ok=True)
    (machine.state / "prompts" / entry["id"]).write_text("queued in 0.2.0")
    hub = machine.start_hub('[bridge]\nhistory = "36500d"')

    machine.run("resume", "working", "-d")
    result = hub.get(f"/agents/working/prompts/{entry['id']}", wait=40)
    assert (result["outcome"], result["reply"]) == ("done", "re: queued in 0.2.0")
    assert entry["conversation"] in claude.launches()[-1]["flags"]

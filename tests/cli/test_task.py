import json

import pytest

from tests.support.delegation import Delegation, repository
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_a_task_from_the_shell(machine):
    repository(machine.project)
    tasks = Delegation(machine).fake().start()

    def task(*arguments, **options):
        return machine.run("task", *arguments, **options).stdout

    def refusal(*arguments, **options):
        return machine.run("task", *arguments, check=False, **options).stderr

    task("models", "--set-default", "large")
    assert [m["id"] for m in machine.json("task", "models") if m["default"]] == ["p/large"]
    script = "\ufeffpermit ls; ask; say \x1b[2Jcleared; sh touch stray; report\r\n"
    id = task("submit", "-", "--allow", "src", "--inbox", "boss", input=script).strip()

    request = tasks.request(id)["request_id"]
    assert f"petbridge approve {request}" in task("status", id, "--wait")
    assert "--request" in refusal("reply", id, "allow")
    as_codex = {"CODEX_THREAD_ID": "x"}
    assert "Only a person" in refusal("reply", id, "allow", "--request", request, env=as_codex)
    task("reply", id, "allow", "--request", request)
    wait_until(lambda: tasks.request(id)["kind"] == "question")
    assert "has an open question" in task("ls")
    task("reply", id, "accept", "red")

    followed = task("events", id, "--follow")
    assert '{"colour": "red"}' in followed
    assert "\\x1b[2Jcleared" in followed
    assert followed.endswith("task_finished completed\n")
    assert "stray  (OUTSIDE the allowed paths, not reported)" in task("result", id)
    assert json.loads(task("events", id, "--json")) == tasks.events(id)
    assert task("continue", id, "gate never") == "Attempt 2 is queued.\n"
    assert task("cancel", id).startswith(f"{id}: cancelled")
    assert "There is no task 'other'" in refusal("result", "other")
    tasks.mail(3)

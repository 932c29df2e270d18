"""Failures, usage limits, `--after`, `--at` and `fork`, from the shell."""

import contextlib
import json
import re
import sqlite3
import time

import pytest

from petbridge.store.database import DATABASE_NAME
from tests.support.delegation import Delegation, git
from tests.support.shop import Shop
from tests.support.waiting import wait_until
from tests.support.worktrees import write

pytestmark = pytest.mark.slow


def reach_the_limit(machine):
    (limit := machine.home / "limit").write_text(str(int(time.time()) + 7200))
    return limit


def wait_for_the_limit(shop, name):
    wait_until(lambda: any(f"{name} hit the 5-hour" in words for words in shop.told()), shop.told)


def pass_the_reset(hub, machine):
    """Kills the hub, and returns another for which each limit's time to retry has come."""
    hub.kill()
    with contextlib.closing(sqlite3.connect(machine.state / DATABASE_NAME)) as db, db:
        [stored] = db.execute("SELECT value FROM facts WHERE name = 'limits'").fetchone()
        limits = {key: limit | {"retry": 0} for key, limit in json.loads(stored).items()}
        db.execute("UPDATE facts SET value = ? WHERE name = 'limits'", [json.dumps(limits)])
    return machine.start_hub((machine.root / "bridge.toml").read_text())


def test_a_failure_holds_the_queue_until_a_new_prompt_is_done_or_it_is_released(shop):
    shop.start("api")
    for text in ("hold", "FAIL", "behind", "FAIL", "last"):
        shop.prompt("api", text)
    shop.claude.release()
    waited = shop.run("wait", "api", check=False)
    assert (waited.returncode, "--release" in waited.stdout) == (1, True)
    shop.restart_hub()
    shop.shows("api", held="an earlier turn of api got an error from its model's server")
    shop.run("prompt", "api", "new", "--wait")
    assert shop.run("wait", "api", check=False).returncode == 1
    assert "Released 1 prompt" in shop.run("prompt", "api", "--release").stderr
    shop.run("wait", "api")
    assert shop.claude.prompts() == ["hold", "FAIL", "new", "behind", "FAIL", "last"]


def test_a_limit_holds_its_account_with_one_notification_and_spends_no_prompt(shop, machine):
    for name in ("api", "web"):
        shop.start(name)
    shop.start("other", env=machine.env | {"CLAUDE_CONFIG_DIR": str(machine.home / "work")})
    (limit := machine.home / "limit").write_text(str(int(time.time()) + 7200))
    assert (
        "hit the 5-hour limit, which resets at"
        in shop.outcome("api", shop.prompt("api", "cut"))["message"]
    )
    held = [shop.prompt(name, f"for {name}") for name in ("api", "web")]
    shop.run("msg", "send", "web", "-m", "hello")
    shop.restart_hub()
    wait_until(lambda: "5-hour limit" in (shop.agent("web")["mail"] or {}).get("held", ""))
    assert "5-hour limit" in shop.agent("web")["held"]
    assert [words.split(",")[0] for words in shop.told()] == ["api hit the 5-hour limit"]

    shop.run("prompt", "api", "--release")
    wait_until(lambda: len(shop.claude.prompts()) == 2)
    wait_until(lambda: shop.hub.get("/agents/api/changes")["turns"][-1]["outcome"] == "error")
    # The turn that tried the limit in vain has not withdrawn the notification.
    assert [words.split(",")[0] for words in shop.told()] == ["api hit the 5-hour limit"]
    limit.unlink()
    shop.turn("other", "true")
    assert [text for text in shop.claude.prompts() if text.startswith("for ")] == []
    shop.run("prompt", "api", "--release")
    assert [shop.outcome(*each)["reply"] for each in zip(("api", "web"), held, strict=True)] == [
        "re: for api",
        "re: for web",
    ]
    assert not any("limit" in words for words in shop.told())


def test_a_chain_starts_from_the_earlier_agents_work_and_lands_after_it(shop):
    shop.start("api")
    shop.prompt("api", "hold")
    shop.prompt("api", "RUN: echo one > new")
    flags = ("-d", "--name=tests", "--worktree", "--after=api")
    shop.run("start", "claude", *flags, "--prompt", "RUN: echo two >> new")
    shop.shows("tests", held="it waits for api to finish")
    assert "wait for ever" in shop.refusal("prompt", "api", "x", "--after=tests")
    assert "wait for ever" in shop.refusal("prompt", "api", "x", "--after=api")
    assert "No agent is called" in shop.refusal("prompt", "api", "x", "--after=nobody")
    shop.claude.release()
    shop.run("wait", "tests")
    wait_until(lambda: shop.agent("tests")["changes"])
    assert shop.agent("tests")["conflicts"] == []
    shop.run("land", "api", "tests")
    assert (shop.top / "new").read_text() == "one\ntwo\n"


def test_a_chain_keeps_the_later_agents_own_commits(shop):
    shop.start("api")
    shop.prompt("api", "hold")
    folder = shop.start("tests", prompt="later", wishes={"after": "api"})
    shop.turn("tests", "touch own; git add own; git commit -m own")
    shop.claude.release()
    wait_until(lambda: any("commits of its own" in each for each in shop.told()), shop.told)
    assert git(folder, "log", "-1", "--format=%s", "--name-only").split() == ["own", "own"]
    assert "later" not in shop.claude.prompts()


def test_work_stays_held_with_one_notification_when_the_earlier_agent_is_stopped(machine, claude):
    shop = Shop(machine, claude, Delegation(machine).fake().config)
    shop.start("api")
    shop.start("web")
    shop.prompt("api", "hold")
    shop.shows("api", state="working")
    later = shop.prompt("web", "later", after="api")
    shop.run("task", "submit", "--id=t", "--after=api", "report")
    shop.run("stop", "api")
    assert "which was stopped" in shop.outcome("web", later)["message"]
    shop.restart_hub()
    shop.shows("web", held="it waits for api, which was stopped before it finished")
    stranded = [f"{n} waits for api, which was stopped before it finished." for n in ("t", "web")]
    wait_until(lambda: sorted(shop.told()) == stranded, shop.told)
    assert re.search(r"\nt +1 held: it waits for api, which was stopped", shop.run("log").stdout)


def test_mail_to_an_agent_that_failed_does_not_release_what_waits_for_it(shop):
    for name in ("api", "web"):
        shop.start(name, worktree=False)
    assert shop.outcome("api", shop.prompt("api", "FAIL"))["outcome"] == "error"
    later = shop.prompt("web", "later", after="api")
    shop.run("msg", "send", "api", "-m", "hello")
    wait_until(lambda: [turn["outcome"] for turn in shop.json("log", "api")] == ["error", "done"])
    assert "which has failed" in shop.outcome("web", later)["message"]


def test_a_prompt_waits_for_its_time_and_lets_others_pass(shop):
    shop.start("api")
    assert "in the past" in shop.refusal("prompt", "api", "x", "--at=2020-01-01T00:00")
    assert "Not before 02:00" in shop.run("prompt", "api", "tonight", "--at=2AM").stderr
    assert shop.run("prompt", "api", "soon", "--at=2s", "--wait").stdout == "re: soon\n"
    assert [each["text"] for each in shop.json("prompt", "api", "--list")] == ["tonight"]


def test_an_agent_keeps_its_id_and_its_turns_across_a_resume_and_a_new_name(shop):
    shop.start("api", worktree=False)
    shop.turn("api", "touch one")
    id = shop.agent("api")["id"]
    shop.run("stop", "api")
    shop.start("api", worktree=False)
    shop.run("resume", "api-old", "-d")
    assert (shop.agent("api-old")["id"], shop.agent("api")["id"] == id) == (id, False)
    assert (shop.changed(id), shop.changed("api")) == ({"one": "added"}, {})


def test_a_fork_has_the_files_and_goes_its_own_way(shop):
    folder = shop.start("api")
    shop.turn("api", "echo one > new")
    write(folder, {"kept.log": "ignored"})
    shop.run("fork", "api")
    assert shop.claude.launches()[-1]["flags"][::2] == ["--resume", "--fork-session"]
    assert shop.changed("api-fork") == shop.changed("api") == {"new": "added"}
    assert shop.agent("api-fork")["workspace"] != str(folder)


def test_with_then_stop_a_cut_agent_goes_on_only_when_released(machine, claude):
    shop = Shop(machine, claude, '[limits]\nthen = "stop"')
    shop.start("api")
    for text in ("hold", "behind"):
        behind = shop.prompt("api", text)
    shop.shows("api", state="working")
    (limit := machine.home / "limit").write_text(str(int(time.time()) + 12))
    claude.release()
    wait_until(lambda: shop.agent("api")["held"].startswith("an earlier turn of api"))
    limit.unlink()
    assert claude.prompts() == ["hold"]
    shop.run("prompt", "api", "--release")
    assert shop.outcome("api", behind)["reply"] == "re: behind"


def test_a_turn_from_before_a_limit_does_not_keep_its_account_held(shop, machine):
    for name in ("api", "web"):
        shop.start(name)
    shop.prompt("web", "hold")
    shop.shows("web", state="working")
    limit = reach_the_limit(machine)
    shop.prompt("api", "cut")
    behind = shop.prompt("api", "behind")
    wait_for_the_limit(shop, "api")
    limit.unlink()
    shop.run("prompt", "api", "--release")
    assert shop.outcome("api", behind)["reply"] == "re: behind"


def test_the_end_of_a_limit_is_probed_and_lifts_no_other_hold(machine, claude):
    shop = Shop(machine, claude, '[limits]\nthen = "stop"')
    for name in ("api", "docs", "web"):
        shop.start(name, worktree=False)
    for text in ("hold", "FAIL", "behind"):
        behind = shop.prompt("api", text)
    claude.release()
    assert shop.outcome("api", behind)["outcome"] == "error"
    limit = reach_the_limit(machine)
    shop.prompt("docs", "cut")
    wait_for_the_limit(shop, "docs")
    held = shop.prompt("web", "held")
    wait_until(lambda: "5-hour limit" in shop.agent("web")["held"])
    shop.hub = pass_the_reset(shop.hub, machine)
    wait_until(lambda: len(claude.prompts()) == 4)
    assert "checking whether" in claude.prompts()[3]
    wait_until(lambda: "hit the 5-hour limit" in shop.agent("web")["message"])
    limit.unlink()
    shop.run("prompt", "web", "--release")
    assert shop.outcome("web", held)["reply"] == "re: held"
    shop.shows("api", held="an earlier turn of api got an error from its model's server")
    assert [text[:4] for text in claude.prompts()[2:]] == ["cut", "petb", "petb", "held"]


def test_claude_code_goes_on_by_itself_unprompted_and_that_turn_is_checked(shop, machine):
    shop.run("project", "--check", "true")
    shop.start("api")
    limit = reach_the_limit(machine)
    shop.run("prompt", "api", "cut", "--check")
    wait_for_the_limit(shop, "api")
    limit.unlink()
    shop.hub = pass_the_reset(shop.hub, machine)
    wait_until(lambda: shop.agent("api")["channel"] == "mod")
    behind = shop.prompt("api", "behind")
    wait_until(lambda: "5-hour limit" in shop.agent("api")["held"])
    shop.run("pty", "send", "api", "--seq", "by itself", "--seq", "key:return")
    assert shop.outcome("api", behind)["reply"] == "re: behind"
    assert shop.claude.prompts() == ["cut", "by itself", "behind"]
    assert "the check passed" in json.dumps(shop.hub.get("/events"))


def test_a_limit_that_a_task_meets_holds_the_others_and_it_goes_on_once(machine):
    tasks = Delegation(machine).fake("codex", max_tasks=3).start()
    tasks.open_gate("limit")
    tasks.submit("cut", "report", workspace=tasks.folder("cut"))
    wait_until(lambda: "hit a usage limit" in (tasks.status("cut").get("waits_for") or ""))
    tasks.submit("other", "report", workspace=tasks.folder("other"))
    tasks.hub = pass_the_reset(tasks.hub, machine)
    wait_until(lambda: tasks.status("cut")["attempt"] == 3)
    assert "hit a usage limit" in tasks.status("other")["waits_for"]
    assert tasks.hub.get("/agents/cut/wait")["outcome"] == "pending"
    held = [each["heldBecause"] for each in tasks.hub.get("/glance")["agents"]]
    assert held == ["its account hit a usage limit"] * 2
    assert [each["message"] for each in tasks.hub.unread()] == [
        "cut hit a usage limit. Work goes on after that."
    ]
    (tasks.scratch / "limit").unlink()
    tasks.hub = pass_the_reset(tasks.hub, machine)
    assert [tasks.result(id)["status"] for id in ("cut", "other")] == ["completed"] * 2
    assert len(tasks.heard("turn/start")) == 4
    tasks.mail(2)
    assert [turn["outcome"] for turn in machine.json("log", "cut")] == ["error", "error", "done"]
    log = machine.run("log").stdout
    assert re.search(r"\ncut +1 +2 *\nother +1 *\n", log), log


def test_a_hand_off_that_a_kill_cuts_short_is_taken_back_and_strands_nobody(shop, machine):
    for name in ("api", "web"):
        shop.start(name, worktree=False)
    shop.turn("api", "true")
    id = shop.agent("api")["id"]
    shop.run("prompt", "api", "tonight", "--at=9h")
    shop.prompt("web", "later", after="api")
    # The hub runs `codex --help` after it has stopped the first agent, and before the launch.
    script = f'#!/bin/sh\nrm "$0"\nkill -9 {shop.hub.process.pid}\n'
    write(machine.root / "bin", {"codex": script})
    (machine.root / "bin/codex").chmod(0o755)
    shop.run("handoff", "api", "codex", check=False)
    shop.restart_hub()
    wait_until(lambda: len(shop.claude.launches()) == 3)
    wait_until(lambda: ("api", id) in [(a["name"], a["id"]) for a in shop.hub.agents()])
    assert [each["text"] for each in shop.json("prompt", "api", "--list")] == ["tonight"]
    assert not any("was stopped" in words for words in shop.told())


def test_a_hand_off_is_refused_if_the_agent_is_denied_single_tools(shop, machine):
    write(machine.root / "bin", {"codex": "#!/bin/sh\nexit 1\n"})
    (machine.root / "bin/codex").chmod(0o755)
    shop.start("api", worktree=False, arguments=["--disallowedTools=Bash"])
    shop.turn("api", "true")
    assert "started with --disallowedTools" in shop.refusal("handoff", "api", "codex")
    assert len(shop.claude.launches()) == 1


def test_a_hand_off_that_fails_at_a_limit_changes_nothing_and_says_so(machine, claude):
    shop = Shop(machine, claude, '[limits]\nthen = "codex"')
    write(machine.root / "bin", {"codex": "#!/bin/sh\nexit 1\n"})
    (machine.root / "bin/codex").chmod(0o755)
    shop.start("api")
    id = shop.agent("api")["id"]
    (machine.home / "limit").write_text(str(int(time.time()) + 7200))
    shop.prompt("api", "cut")
    shop.prompt("api", "behind")
    wait_until(lambda: any("the hand-off failed" in words for words in shop.told()), shop.told)
    assert [(row["name"], row["id"]) for row in shop.json("ls", "--all")] == [("api", id)]
    assert "behind" in [each["text"] for each in shop.json("prompt", "api", "--list")]


def test_log_names_a_host_that_does_not_reply(machine):
    write(machine.root / "bin", {"ssh": "#!/bin/sh\nexit 255\n"})
    (machine.root / "bin/ssh").chmod(0o755)
    machine.env["PATH"] = f"{machine.root / 'bin'}:{machine.env['PATH']}"
    machine.start_hub('[[host]]\nname = "box"\nssh = "box.invalid"')
    said = machine.run("log").stderr
    assert ("box did not reply" in said, "newest" in said) == (True, False)


def test_a_limit_does_not_promise_a_hand_off_to_the_agents_own_vendor(machine, claude):
    shop = Shop(machine, claude, '[limits]\nthen = "claude"')
    shop.start("api")
    (machine.home / "limit").write_text(str(int(time.time()) + 7200))
    shop.prompt("api", "cut")
    [words] = wait_until(
        lambda: [each for each in shop.told() if "api hit the" in each and ". " in each]
    )
    assert words.endswith("Work goes on after that.")


def test_a_task_waits_for_an_agent_and_for_its_time_and_says_what_was_not_run(machine, claude):
    shop = Shop(machine, claude, Delegation(machine).fake().config)
    shop.start("api")
    shop.prompt("api", "hold")
    shop.run("task", "submit", "--id=t", "--after=api", "--at=1s", "--test=false", "report")
    assert "it waits for api" in shop.json("task", "status", "t")["waits_for"]
    assert shop.run("wait", "t", "--timeout=1s", check=False).returncode == 124
    claude.release()
    assert shop.run("wait", "t").stdout == "t is done.\n"
    assert "petbridge did not run: false" in shop.run("task", "wait", "t").stdout
    assert shop.run("prompt", "t", "report", "--wait").stdout == "Did it.\n"
    assert [turn["outcome"] for turn in shop.json("log", "t")] == ["done", "done"]

"""`land`, `merge --fix`, `prompt --check` and the early warning, from the shell."""

import json
import subprocess

import pytest

from tests.support.delegation import git
from tests.support.machine import PETBRIDGE
from tests.support.waiting import PATIENCE, wait_until
from tests.support.worktrees import commit, edited, write

pytestmark = pytest.mark.slow

KEEP_BOTH = r"sed -i '/^[<=>]\{7\}/d' a"


def test_work_lands_with_its_commits_beside_the_users_edits_and_then_lands_again(shop):
    hook = shop.top / ".git/hooks/commit-msg"
    write(hook.parent, {hook.name: '#!/bin/sh\necho "Hooked" >> "$1"\n'})
    hook.chmod(0o755)
    shop.run("project", "--check", "echo checking; test -e own")
    api, web = shop.start("api"), shop.start("web")
    write(api, {"own": "1\n"})
    commit(api)
    own = git(api, "rev-parse", "HEAD").strip()
    write(api, {"a": edited(1)})
    write(web, {"web": "1\n"})
    write(shop.top, {"a": edited(28), "staged": "s\n"})
    shop.git("add", "staged")

    landed = shop.run("land", "api", "web", "-m", "Finish it")
    assert ("Landed web on main" in landed.stdout, "api  checking" in landed.stderr) == (True, True)
    assert own in shop.git("rev-list", "main")
    assert "Tester: Finish it\nHooked" in shop.git("log", "--format=%an: %B")
    assert (shop.top / "a").read_text() == edited(1, 28)
    assert shop.git("status", "--short").split("\n") == ["M a", "A  staged"]
    assert len(shop.git("worktree", "list").splitlines()) == 3
    assert "Nothing to land" in shop.run("land", "api").stdout
    shop.shows("api", changes={"files": 0, "added": 0, "removed": 0})

    shop.turn("api", "echo 2 >> own")
    shop.run("stop", "api")
    shop.run("land", "api")
    assert (shop.git("show", "main:own"), api.exists()) == ("1\n2", False)


def test_one_that_fails_lands_nothing_and_holds_up_no_other(shop):
    shop.run("project", "--check", "! test -e bad")
    folders = {name: shop.start(name) for name in ("bad", "clash", "marked", "good", "edits")}
    write(folders["bad"], {"bad": ""})
    write(folders["clash"], {"b": "theirs\n"})
    write(folders["marked"], {"m": "<<<<<<< x\n1\n=======\n2\n>>>>>>> y\n"})
    write(folders["good"], {"good": ""})
    write(folders["edits"], {"a": edited(3)})
    write(shop.top, {"b": "ours\n"})
    commit(shop.top)
    write(shop.top, {"a": edited(3).replace("edit", "mine")})

    results = shop.json("land", "nobody", *folders, check=False)
    assert [each["ok"] for each in results] == [False, False, False, False, True, False]
    causes = (
        "No agent",
        "failed with status 1",
        "conflicts with main in b",
        "markers in m",
        "Landed",
        "uncommitted edits to a",
    )
    assert all(cause in each["outcome"] for cause, each in zip(causes, results, strict=True)), (
        results
    )
    assert shop.git("ls-tree", "--name-only", "main").split() == [".gitignore", "a", "b", "good"]
    assert shop.git("status", "--short") == "M a"
    both_sides = shop.refusal("land", "clash")
    assert both_sides.index("+<<<<<<<") < both_sides.index("+theirs") < both_sides.index("+>>>>>>>")
    assert "no branch nowhere" in shop.refusal("land", "bad", "--into=nowhere")
    assert "an agent is running" in shop.refusal("land", "bad", env={"CODEX_THREAD_ID": "1"})
    assert "Not checked" in shop.run("land", "bad", "--no-check").stderr


def test_a_conflict_and_a_failed_check_go_back_to_the_agent_three_times_at_most(shop):
    shop.run("project", "--check", "if test -e one -a -e two; then echo clash; exit 1; fi")
    for name, command in {
        "api": "echo x >> a; touch one",
        "docs": "echo y >> a",
        "web": "touch two",
    }.items():
        shop.start(name)
        shop.turn(name, command)
    shop.shows("docs", conflicts=[{"name": "api", "files": ["a"]}])
    assert "conflicts with docs: a" in shop.run("ls").stdout
    assert shop.agent("web")["conflicts"] == []
    shop.claude.on_prompt(
        f'case "$1" in *conflicts*) {KEEP_BOTH};; *clash*) test -e one && mv two three;; esac'
    )

    shop.run("land", "api", "docs", "web", "--fix")
    assert (shop.top / "a").read_text().endswith("x\ny\n")
    assert (shop.git("status", "--short"), (shop.top / "three").exists()) == ("", True)
    shop.shows("docs", conflicts=[])

    shop.claude.on_prompt("true")
    shop.turn("web", "touch two")
    tip, asked = shop.git("rev-parse", "main"), len(shop.claude.prompts())
    assert "Nothing has moved" in shop.refusal("land", "web", "--fix")
    assert (shop.git("rev-parse", "main"), len(shop.claude.prompts())) == (tip, asked + 3)


def test_land_fix_lands_only_the_agents_work_and_leaves_the_users_edits_resolved(shop):
    shop.run("project", "--check", "! grep mine a")
    write(shop.start("api"), {"a": edited() + "theirs\n", "new": "1\n"})
    write(shop.top, {"a": edited() + "mine\n", "b": "also mine\n"})
    assert "With --fix" in shop.refusal("land", "api")
    # The branch moves while the agent is at it, as when another agent lands.
    meanwhile = f"cd {shop.top} && touch other && git add other && git commit -m other other"
    shop.claude.on_prompt(f"{KEEP_BOTH}; {meanwhile}")
    landed = shop.run("land", "api", "--fix")
    assert ("Landed api" in landed.stdout, landed.stderr.count("check passed")) == (True, 2)
    assert shop.git("ls-tree", "--name-only", "main", "new", "other").split() == ["new", "other"]
    assert shop.git("show", "main:a") == edited() + "theirs"
    assert (shop.top / "a").read_text() == edited() + "mine\ntheirs\n"
    assert (shop.git("status", "--short"), shop.changed("api")) == ("M a\n M b", {})

    shop.turn("api", "echo 2 >> new")
    shop.run("land", "api")
    assert (shop.git("show", "main:new"), shop.git("show", "main:b")) == ("1\n2", "b")
    assert shop.git("status", "--short") == "M a\n M b"


def test_merge_fix_resolves_a_conflict_with_uncommitted_work(shop):
    write(shop.start("api"), {"a": edited() + "theirs\n"})
    write(shop.top, {"a": edited() + "mine\n", "b": "also mine\n"})
    assert "merge api --fix" in shop.refusal("merge", "api")
    shop.claude.on_prompt(KEEP_BOTH)
    assert "Merged api" in shop.run("merge", "api", "--fix").stdout
    assert (shop.top / "a").read_text().endswith("mine\ntheirs\n")
    assert (shop.git("rev-list", "--count", "main"), shop.changed("api")) == ("1", {})


def test_after_its_target_was_rewritten_only_its_own_commits_land(shop):
    write(shop.top, {"secret": "dropped later"})
    commit(shop.top)
    folder = shop.start("api")
    shop.git("reset", "--hard", "HEAD^")
    for round in "12":
        write(folder, {"own": round})
        commit(folder)
        write(folder, {"loose": round})
        shop.run("land", "api", "-m", f"rest {round}")
    assert shop.git("log", "--format=%s").split("\n") == [
        "rest 2",
        "more",
        "rest 1",
        "more",
        "first",
    ]
    assert not (shop.top / "secret").exists()


def test_a_landing_survives_a_kill_checks_again_when_main_moves_and_can_be_cancelled(shop, machine):
    log, go = machine.root / "checked", machine.root / "go"
    check = f"git rev-parse HEAD^{{tree}} >> {log}; until test -e {go}; do sleep 0.05; done"
    shop.run("project", "--check", check)
    write(folder := shop.start("api"), {"new": "1"})

    def runs(count):
        wait_until(lambda: log.exists() and len(log.read_text().split()) == count)

    landing = machine.spawn(PETBRIDGE, "land", "api", stdout=subprocess.PIPE)
    runs(1)
    assert "being landed" in shop.refusal("discard", "api", "--force")
    shop.restart_hub()
    runs(2)
    write(shop.top, {"meanwhile": ""})
    commit(shop.top)
    go.touch()
    assert landing.wait(PATIENCE) == 0
    assert log.read_text().split()[2:] == [shop.git("rev-parse", "main^{tree}")]

    go.unlink()
    write(folder, {"new": "2"})
    machine.spawn(PETBRIDGE, "land", "api")
    runs(4)
    assert "was cancelled" in shop.run("land", "api", "--cancel").stdout
    assert (shop.git("show", "main:new"), len(shop.git("worktree", "list").splitlines())) == (
        "1",
        2,
    )


def test_a_checked_prompt_is_done_only_once_the_check_passes(shop):
    shop.start("api")
    assert "has no check" in shop.refusal("prompt", "api", "go", "--check")
    shop.run("project", "--check", "echo missing; test -e ok")
    shop.claude.on_prompt('case "$1" in *missing*) touch ok;; esac')
    assert "missing" in shop.run("prompt", "api", "go", "--check", "--wait").stdout
    assert shop.told() == ["api is done, and the check passed"]

    shop.claude.on_prompt("true")
    first, behind = shop.prompt("api", "RUN: rm ok", check=True), shop.prompt("api", "behind")
    assert "failed the project's check" in shop.outcome("api", first)["message"]
    assert (len(shop.claude.prompts()), shop.told()) == (6, ["api failed the project's check"])
    assert shop.outcome("api", behind)["outcome"] == "error"

    unchecked = shop.prompt("api", "hold", check=True)
    shop.run("project", "--check", "")
    shop.claude.release()
    assert "could not be checked" in shop.outcome("api", unchecked)["message"]


def test_only_edits_to_the_same_lines_are_warned_of_in_the_listing_and_over_mcp(shop, machine):
    folders = {name: shop.start(name) for name in ("api", "web", "docs")}
    for name, line in {"api": 3, "web": 3, "docs": 25}.items():
        shop.turn(name, f"sed -i '{line}s/line/{name}/' a")
    expected = [{"name": "web", "files": ["a"]}]
    shop.shows("api", conflicts=expected)
    shop.shows("docs", conflicts=[], changes={"files": 1, "added": 1, "removed": 1})
    call = {"name": "work_conflicts", "arguments": {"folder": str(folders["api"])}}
    asked = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    server = machine.spawn(PETBRIDGE, "mcp", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    server.stdin.write(f"{asked}\n".encode())
    server.stdin.flush()
    answer = json.loads(server.stdout.readline())["result"]["structuredContent"]
    assert answer == {"you": "api", "conflicts": expected}
    shop.run("land", "web")
    shop.shows("api", conflicts=[{"name": "main", "files": ["a"]}])


def test_half_a_conflicts_markers_do_not_land(shop):
    write(shop.start("api"), {"m": "1\n=======\n2\n>>>>>>> main\n"})
    assert "markers in m" in shop.refusal("land", "api")


def test_a_turn_that_ends_during_the_check_is_neither_landed_nor_reviewed(shop, machine):
    shop.run("project", "--check", "touch ~/checking; until test -e ~/go; do sleep 0.05; done")
    shop.start("api")
    shop.turn("api", "echo 1 > first")
    landing = machine.spawn(PETBRIDGE, "land", "api")
    wait_until((machine.home / "checking").exists)
    shop.turn("api", "echo 2 > second")
    (machine.home / "go").touch()
    assert landing.wait(PATIENCE) == 0
    assert shop.changed("api", new=True) == shop.changed("api") == {"second": "added"}
    # What has landed is in a pack, which git flushes to the disk.
    [index] = shop.top.glob(".git/objects/pack/*.idx")
    assert shop.git("rev-parse", "main") in shop.git("verify-pack", "-v", index)


def begin_a_slow_fix(shop, machine):
    """Returns the running `land`, and a file whose creation lets the agent end its fix."""
    fixing, go = machine.home / "fixing", machine.home / "go"
    write(shop.start("api"), {"a": edited() + "theirs\n"})
    write(shop.top, {"a": edited() + "mine\n"})
    commit(shop.top)
    # The markers go first, so a hub that did not wait for the turn would land half of the fix.
    shop.claude.on_prompt(
        f"{KEEP_BOTH}; touch {fixing}; until test -e {go}; do sleep 0.05; done; touch late"
    )
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    landing = machine.spawn(PETBRIDGE, "land", "api", "--fix", **output)
    wait_until(fixing.exists, "the fix to begin")
    return landing, go


def test_a_landing_survives_a_kill_during_its_fix_and_asks_only_once(shop, machine):
    landing, go = begin_a_slow_fix(shop, machine)
    shop.restart_hub()
    assert "being landed" in shop.refusal("discard", "api", "--force")
    go.touch()
    assert b"Landed api on main" in landing.communicate(timeout=PATIENCE)[0]
    assert len(shop.claude.prompts()) == 1
    assert shop.git("show", "main:a") == edited() + "mine\ntheirs"
    assert shop.git("ls-tree", "--name-only", "main", "late") == "late"


def test_the_work_of_a_prompt_that_was_queued_behind_a_fix_does_not_land(shop, machine):
    landing, go = begin_a_slow_fix(shop, machine)
    shop.prompt("api", "RUN: touch unread")
    go.touch()
    landing.communicate(timeout=PATIENCE)
    assert shop.git("ls-tree", "--name-only", "main", "unread") == ""


def test_a_cancel_outlasts_a_kill_of_the_hub(shop, machine):
    go = machine.home / "go"
    shop.run("project", "--check", f"until test -e {go}; do sleep 0.05; done")
    for name in ("api", "web"):
        write(shop.start(name), {name: "1"})
        shop.hub.post(f"/agents/{name}/land", {})
    shop.hub.post("/agents/web/landing/cancel")
    shop.restart_hub()
    go.touch()
    wait_until(lambda: shop.hub.get("/agents/web/landing")["step"] in ("cancelled", "landed"))
    assert not (shop.top / "web").exists()

"""`diff --turn`, `undo` and `review`, from the shell."""

import pytest

from tests.support.inner_hub import files_with
from tests.support.waiting import wait_until
from tests.support.worktrees import commit, files_in, write

pytestmark = pytest.mark.slow


def test_a_turn_in_your_own_folder_is_shown_alone_undone_and_redone(shop):
    write(shop.top, {"untracked": "mine\r\n"})
    shop.start("api", worktree=False)
    shop.turn("api", "echo one > first")
    write(shop.top, {"between": "yours\n"})
    before, repository = files_in(shop.top), files_in(shop.top / ".git")
    index = (shop.top / ".git/index").read_bytes()
    shop.turn("api", "mv a moved; rm untracked; chmod +x b; ln -s b link")
    after = files_in(shop.top)
    write(shop.top, {"later": "yours\n"})

    assert shop.changed("api", turn=1) == {"first": "added"}
    assert {*shop.changed("api")} == {"first", "a", "moved", "untracked", "b", "link"}
    shown = shop.run("diff", "api", "--turn", "LAST")
    assert ("rename to moved" in shown.stdout, "first" in shown.stdout) == (True, False)
    assert "edits of yours" in shown.stderr
    shop.shows("api", changes={"files": 5, "added": 2, "removed": 1})
    assert "Undid turn 2 of api" in shop.run("undo", "api").stdout
    assert files_in(shop.top) == before | {"later": (b"yours\n", False)}
    shop.restart_hub()
    shop.run("undo", "api", "--redo")
    assert files_in(shop.top) == after | {"later": (b"yours\n", False)}
    assert shop.json("undo", "api", "--to=0")["turns"] == [1, 2]
    assert "nothing to undo" in shop.refusal("undo", "api")
    assert (files_in(shop.top / ".git"), (shop.top / ".git/index").read_bytes()) == (
        repository,
        index,
    )
    shop.turn("api", "true")
    assert "The user undid your changes in" in shop.claude.prompts()[-1]
    shop.turn("api", "true")
    assert shop.claude.prompts()[-1] == "RUN: true"


@pytest.mark.parametrize(
    "first", ["true", "echo own > b; git commit -am own"], ids=["clean", "not"]
)
def test_undo_refuses_a_turn_that_merged_and_would_so_revert_the_branch(shop, first):
    folder = shop.start("api")
    write(shop.top, {"yours": "1", "b": "yours"})
    commit(shop.top)
    shop.turn("api", f"{first}; git merge main; touch own")
    assert "moved to another branch in turn 1" in shop.refusal("undo", "api")
    assert (folder / "yours").exists()


def test_undo_keeps_a_file_that_was_ignored_before_the_turn(shop):
    write(shop.top, {"keys.log": "mine\n", "notes.log": "mine too\n"})
    before = files_in(shop.top)
    shop.start("api", worktree=False)
    shop.turn("api", "echo build/ > .gitignore; mv notes.log notes; mv a moved; echo 1 > new")
    shop.turn("api", "mv notes later; mv new newer")
    # keys.log is listed too, unless the turn's first checkpoint was read after the new rules.
    assert shop.json("undo", "api", "--to=0")["left"] in (["keys.log", "later"], ["later"])
    before["later"] = before.pop("notes.log")
    assert files_in(shop.top) == before


def test_undo_keeps_an_ignored_file_that_the_turn_brought_into_view_and_wrote_to(shop):
    write(shop.top, {"keys.log": "mine\n", "deep/.gitignore": "out/\n", "deep/out/:x": "mine\n"})
    before = files_in(shop.top)
    shop.start("api", worktree=False)
    shop.turn("api", "true")
    shop.turn("api", "rm .gitignore deep/.gitignore; echo 1 | tee -a keys.log deep/out/:x new")
    shop.turn("api", "echo 2 >> keys.log")
    assert shop.json("undo", "api", "--to=0")["left"] == ["deep/out/:x", "keys.log"]
    assert (shop.top / "keys.log").read_text() == "mine\n1\n2\n"
    assert files_in(shop.top).keys() == before.keys()


def test_what_cannot_be_shown_or_undone_is_refused_with_its_cause(shop, machine):
    folder = shop.start("api")
    assert "no turn" in shop.refusal("undo", "api")
    shop.turn("api", "echo one >> a; echo one >> b")
    write(folder, {"b": "mine\n"})
    files = files_in(folder)
    assert "b has been edited since" in shop.refusal("undo", "api")
    assert "Its last is 1" in shop.refusal("diff", "api", "--turn=7")
    assert "nothing to redo" in shop.refusal("undo", "api", "--redo")
    assert "an agent is running" in shop.refusal("undo", "api", env={"CODEX_THREAD_ID": "1"})
    shop.prompt("api", "hold")
    shop.shows("api", state="working")
    assert "in the middle of a turn" in shop.refusal("undo", "api")
    assert files_in(folder) == files
    (machine.home / "plain").mkdir()
    shop.start("loose", worktree=False, cwd=str(machine.home / "plain"))
    shop.turn("loose", "touch x")
    for command in ("diff", "undo"):
        assert "in no git repository" in shop.refusal(command, "loose")
    assert machine.json("diff", "nobody", check=False)["ok"] is False


def test_a_typed_turn_has_a_diff_that_names_who_shared_the_folder(shop):
    shop.start("api", worktree=False)
    shop.start("web", worktree=False)
    shop.prompt("web", "hold")
    shop.shows("web", state="working")
    wait_until(lambda: shop.hub.get("/agents/web/diff", turn=1)["diff"]["after"])
    shop.run("pty", "send", "api", "RUN: echo typed > t\r")
    shop.shows("api", state="done")
    shop.run("wait", "api")
    diff = shop.json("diff", "api", "--turn=1")
    assert [file["path"] for file in diff["files"]] == ["t"]
    assert any("web worked in the same folder" in note for note in diff["notes"])


def test_comments_are_kept_until_sent_and_quote_their_lines_as_they_were(shop, machine):
    folder = shop.start("api")
    shop.turn("api", r"printf 'alpha\r\nbeta\r\n' > new; rm b")
    assert "has 2 lines" in shop.refusal(
        "review", "api", "--on", "new:1", "x", "--on", "new:3", "y"
    )
    assert "no file nowhere" in shop.refusal("review", "api", "--on", "nowhere:1", "x")
    assert "FILE:LINE" in shop.refusal("review", "api", "--on", "new", "x")
    assert "no comment" in shop.refusal("review", "api")
    kept = shop.json(
        "review", "api", "--keep", "--on", "./new:2", "zebra", "--on", "a:1", "drop me"
    )
    shop.run("review", "api", "--drop", kept["comments"][1]["id"])
    write(folder, {"new": "moved on\n"})
    shop.restart_hub()
    assert "> beta" in shop.run("review", "api", "--list").stdout
    assert {*shop.changed("api", new=True)} == {"new", "b"}

    shop.claude.on_prompt("echo fixed > second")
    assert "Queued 2 comments" in shop.run("review", "api", "--on", "b:1", "why?").stdout
    shop.run("wait", "api")
    sent = shop.claude.prompts()[-1]
    assert "new:2\n> beta\nzebra\n\nb:1 (a line that you removed)\n> b\nwhy?" in sent
    assert shop.changed("api", new=True) == {"second": "added"}
    wait_until(lambda: files_with(machine.state, "zebra") == [])
    assert "has no turn 9" in shop.refusal("review", "api", "--ok", "--turn=9")
    shop.run("review", "api", "--ok", "--turn=1")
    assert shop.changed("api", new=True) == {"second": "added"}
    shop.run("review", "api", "--ok")
    assert shop.changed("api", new=True) == {}

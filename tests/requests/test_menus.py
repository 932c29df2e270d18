"""Reading the real agents' dialogs, and what each is offered as."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding.terminal.menu import read_menu
from petbridge.core.requests import Content, Kind
from petbridge.sessions.offers import offer_of


def screen(name):
    return (Path(__file__).parent / f"screens/{name}.txt").read_text()


def offer(text, kind, told=""):
    return offer_of(read_menu(text.split("\n")), kind, Content(told))


@pytest.mark.parametrize(
    ("name", "question", "options"),
    [
        ("claude-code.trust", "Trust this folder?", ("No, exit", "Yes, I trust this folder")),
        ("claude-code.question", "Which colour?", ("Red", "Blue", "Type something else")),
        ("claude-code.resume", "Resume session", ("ESCALATE: touch a",)),
        ("codex.trust", "Folder access", ("Trust and continue", "Back to Agent Command Center")),
        ("codex.resume", "Resume a previous session", ("Mock task",)),
    ],
)
def test_a_menu_is_one_question_that_takes_only_its_options(name, question, options):
    [asked] = offer(screen(name), Kind.MENU).content.questions
    assert (asked.text, asked.options, asked.free_text) == (question, options, False)


@pytest.mark.parametrize("vendor", ["claude-code", "codex", "gemini"])
def test_allow_is_the_option_that_saves_no_rule(vendor):
    offered = offer(screen(f"{vendor}.permission"), Kind.PERMISSION)
    assert (offered.kind, offered.indexes) == (Kind.PERMISSION, {"allow": 0, "deny": 2})
    assert "touch a" in offered.content.detail


@pytest.mark.parametrize(
    "options",
    [
        "❯ 1. Yes, always\n  2. No",
        "❯ 1. Yes\n     and do not ask again\n  2. No",
        "❯ 1. Yes\n  2. No, and never ask again",
    ],
)
def test_a_permission_with_no_plain_yes_and_no_is_offered_as_a_menu(options):
    assert offer(f"Run it?\n{options}", Kind.PERMISSION).kind is Kind.MENU


def test_a_hooks_words_are_shown_only_if_the_dialog_has_that_very_command():
    dialog, told = screen("codex.permission"), "touch a\ndescription: May I?"
    assert offer(dialog, Kind.PERMISSION, told).content.detail == told
    longer = dialog.replace("$ touch a", "$ touch a; rm b")
    assert "rm b" in offer(longer, Kind.PERMISSION, told).content.detail


def test_a_plans_own_numbers_are_no_options():
    offered = offer(screen("codex.plan"), Kind.PLAN, "the whole plan")
    assert (offered.content.detail, offered.indexes) == ("the whole plan", {"allow": 0, "deny": 2})


def test_conversations_with_one_title_can_be_told_apart_and_their_ages_change_nothing():
    def picker(age, marks):
        rows = (f"  {mark} Fix it\n    {age} ago · main · 2KB\n" for mark in marks)
        return read_menu(
            f"Resume ({marks.index('❯') + 1} of 2)\n\n{chr(10).join(rows)}".split("\n")
        )

    first, later = picker("1 second", "❯ "), picker("2 minutes", " ❯")
    assert [option.label for option in first.options] == ["Fix it (1)", "Fix it (2)"]
    assert (first.marked, later.marked, first.wording) == (0, 1, later.wording)


def test_an_earlier_prompt_is_no_menu():
    assert read_menu(["❯ fix the tests", "  and the docs", "", "esc to close"]) is None


ROWS = st.lists(st.sampled_from(["❯ ", "› ", "  ", "1. ", "2. ", "3s ago", "a", " · ", "│"]))


@given(st.lists(ROWS.map("".join), max_size=8))
def test_any_screen_gives_no_menu_or_one_whose_every_option_can_be_named(rows):
    if menu := read_menu(rows):
        indexes = offer_of(menu, Kind.MENU, Content()).indexes
        assert menu.marked in indexes.values()
        assert len(indexes) == len(menu.options)


def test_a_scroll_bar_that_comes_and_goes_leaves_the_menu_the_same():
    rows = ["   touch a", "", " › 1. Yes, allow once", "   2. No, suggest changes (esc)"]
    barred = [row.ljust(40) + bar for row, bar in zip(rows, "│███", strict=True)]
    assert read_menu(barred) == read_menu(rows) is not None

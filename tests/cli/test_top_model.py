"""`top`'s decisions, with no terminal and no hub."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from petbridge.cli.cells import text_width
from petbridge.cli.top import actions, view
from petbridge.cli.top.actions import Prompt, SendAnswer
from petbridge.cli.top.choice import HubSnapshot
from petbridge.cli.top.keys import Keyboard
from petbridge.cli.top.model import Top
from petbridge.cli.top.preview import Content
from petbridge.core.times import iso

ENTER, ESC, DOWN, LEFT, END = "\r", "\x1b", "\x1b[B", "\x1b[D", "\x1b[F"


def agent(name, state="waiting", **more):
    blank = dict.fromkeys(("message", "tool", "title", "seen", "moment", "sessionId"), "")
    nothing = dict.fromkeys(("mail", "usage", "action", "channel"))
    about = {"key": f"session:{name}", "name": name, "session": name, "state": state}
    usual = {"host": "here", "source": "claude-code", "workspace": "/src/shop", "since": iso(0)}
    return blank | nothing | about | usual | {"unread": 0, "approvals": []} | more


def request(id, name="api", kind="permission", **more):
    about = {"id": id, "kind": kind, "name": name, "agent": f"session:{name}", "tool": "Bash"}
    content = {"cwd": "", "detail": f"run {id}", "questions": []}
    return about | content | {"answerable": True, "where": ""} | more


def question(text, *options, multiple=False, free=True):
    choices = {"options": list(options), "descriptions": []}
    return {"text": text, "multiple": multiple, "freeText": free} | choices


class Person:
    """Each key, and each piece of news, is followed by a frame."""

    def __init__(self, width=80, height=24):
        ids = itertools.count()
        self.top, self.keyboard = Top(lambda: f"id{next(ids)}"), Keyboard()
        self.size, self.now = (width, height), 100.0

    def hear(self, *requests, agents=None, unread=()):
        agents = [agent("api"), agent("web")] if agents is None else agents
        self.top.hear(HubSnapshot(agents, list(unread), list(requests)), self.now)
        return self.look()

    def look(self, after=0):
        self.now += after
        frame = view.draw(self.top, *self.size, self.now)
        return "\n".join("".join(piece.text for piece in line) for line in frame)

    def press(self, *pieces, pause=0):
        done = []
        for piece in pieces:
            for key in self.keyboard.feed(piece.encode()) + self.keyboard.flush():
                done.append(self.top.press(key, self.now))
            self.look()
            self.look(pause)
        return list(filter(None, done))


@pytest.fixture
def me():
    return Person()


def test_a_request_is_answered_only_after_time_to_read_it(me):
    assert "y allow" not in me.hear(request("a"))
    assert me.press("y") == []
    assert "Nothing was decided" in me.look()
    assert "y allow" in me.look(after=1)
    assert me.press("y") == [SendAnswer("a", ("allow",))]


def test_a_key_meant_for_a_request_that_has_gone_misses_the_next(me):
    me.hear(request("a"), request("b", "web"))
    me.look(after=5)
    me.hear(request("b", "web"))
    me.look(after=1)
    assert me.press("y") == []


def test_news_that_is_not_yet_drawn_cannot_be_answered(me):
    me.hear(request("a"))
    me.look(after=5)
    me.top.hear(HubSnapshot([agent("api")], [], [request("a", detail="rm -rf /")]), me.now)
    assert me.press("y") == []


def test_a_held_key_a_paste_and_a_burst_never_answer(me):
    me.hear(request("a"))
    assert me.press(*"y" * 200, pause=0.05) == []
    me.look(after=5)
    assert me.press("\x1b[200~y\x1b[201~", "yy", "xy") == []


def test_a_newcomer_does_not_take_the_place_of_the_request_being_read(me):
    me.hear(request("a"))
    me.look(after=1)
    me.hear(request("a"), request("b", "web"), agents=[agent("web"), agent("api")])
    assert me.press("n") == [SendAnswer("a", ("deny",))]


def test_a_plan_is_approved_only_once_its_end_was_shown(me):
    plan = request("p", kind="plan", detail="\n".join(f"step {n}." for n in range(100)))
    seen = me.hear(plan)
    assert "space read on" in me.look(after=1)
    assert me.press("y") == []
    while "y approve" not in me.look():
        me.press(" ")
        seen += me.look()
    assert all(f"| step {n}." in seen for n in range(100))
    assert me.press("y") == [SendAnswer("p", ("allow",))]


def test_a_reason_goes_to_its_own_request_or_nowhere(me):
    me.hear(request("a"))
    me.look(after=1)
    assert me.press("N", *"not now", ENTER) == [SendAnswer("a", ("deny",), "not now")]
    me.press("N")
    me.hear(request("b"))
    me.look(after=5)
    assert me.press(*"yq", ENTER) == []
    assert "has closed" in me.look()


def test_several_questions_with_multiple_choice_and_free_text(me):
    questions = [
        question("Colour?", "Red", "Blue"),
        question("Parts?", "Door", "Roof", "Wall", multiple=True),
        question("Name?"),
    ]
    me.hear(request("q", kind="question", detail="", questions=questions))
    me.look(after=1)
    assert me.press("y", "1", ENTER, ENTER) == []
    assert "(2 of 3) Parts?" in me.look(after=1)
    keys = (LEFT, DOWN, ENTER, "3", "1", "4", *"gate", ENTER, *"jk 9", ENTER)
    wanted = (("Blue",), ("Door", "Wall", "gate"), ("jk 9",))
    assert me.press(*keys, pause=1) == [SendAnswer("q", wanted)]


def test_a_menu_takes_only_its_options_and_a_closed_way_says_where(me):
    trust = question("Trust?", "Yes", "No", free=False)
    me.hear(request("m", kind="menu", questions=[trust]))
    me.look(after=1)
    assert me.press("N", "2", "3", ENTER) == [SendAnswer("m", (("No",),))]
    assert "Go to it." in me.hear(request("x", answerable=False, where="Go to it."))
    assert me.press("y", "y", pause=2) == []


def test_a_prompt_keeps_its_agent_its_lines_and_its_text_when_it_fails(me):
    me.hear()
    me.press("p", "q", "\x1b[200~é\r\n猫\x1b[201~")
    me.hear(agents=[agent("web"), agent("api")])
    (prompt,) = me.press(ESC, "p", LEFT, "!", ENTER)
    assert prompt == Prompt("api", "qé\n!猫", "id0")
    me.top.fail(prompt, "No hub.", me.now)
    assert me.top.unsent() == [prompt.text]
    assert me.press("p", ENTER) == [prompt]


def test_stop_asks_first_and_keeps_to_the_agent_that_it_named(me):
    me.hear()
    assert me.press("x", "n") == []
    me.press("x")
    assert "Stop api?" in me.hear(agents=[agent("web")])
    assert me.press("y") == [actions.Stop("api")]


def test_keys_show_the_diff_send_a_comment_and_undo_after_asking(me):
    me.hear()
    assert me.press("d") == [actions.Command(("diff", "--", "api"))]
    comment = actions.Command(("review", "--on", "a.py:3", "why so?", "--", "api"))
    assert me.press("c", *"a.py:3 why so?", ENTER) == [comment]
    assert me.press("u", "n") == []
    assert me.press("u", "y") == [actions.Command(("undo", "--", "api"))]


def test_the_filter_narrows_the_list(me):
    me.hear(agents=[agent("api"), agent("web", title="Fix the LOGIN page")])
    assert me.press("/", *"login", ENTER, ENTER) == [actions.Attach("web")]
    assert " api " not in me.look()
    me.press(ESC)
    assert " api " in me.look()


def test_the_bell_rings_once_for_a_new_wait_that_lasts(me):
    def rings(*agents):
        me.hear(agents=list(agents))
        me.now += 1
        return me.top.bell.rings(me.now)

    assert not rings(agent("api"))
    assert rings(agent("api"), agent("web"))
    assert not rings(agent("api"), agent("web"))
    me.hear(agents=[agent("brief")])
    assert not rings()


def test_a_remark_goes_by_itself_and_before_the_next_request(me):
    me.hear()
    me.top.say("Allowed Bash", me.now)
    assert "Allowed" in me.look(after=1)
    assert "Allowed" not in me.look(after=5)
    me.top.say("Allowed Bash", me.now)
    assert "Allowed" not in me.hear(request("a"))


def test_the_headline_counts_listed_agents_and_a_lost_hub_is_no_all_clear(me):
    headline = me.hear(agents=[agent("api", "done", unread=1)], unread=[{}] * 3).split("\n")[0]
    assert headline == "petbridge  1 done  1 unread  +2 from agents that left"
    me.top.lose_hub("")
    assert "Lost the hub" in me.look()
    assert "No agents" not in me.look()


def test_the_state_and_the_chosen_row_show_at_45_columns():
    me = Person(45, 20)
    me.hear(agents=[agent(f"{'小' * 20}{n}", "unreachable", message="hm") for n in range(30)])
    for _ in range(30):
        (row,) = (line for line in me.look().split("\n") if line.startswith("> "))
        assert "unreachable" in row
        me.press("j")


HOSTILE = "猫\x1b[2J\u202e\n\t" + "long " * 40
KEYS = st.sampled_from([*"jkpyNn12 /?vsrx]\t猫", ENTER, ESC, LEFT, END, "\x17", "\n", "\x7f"])
ASKED = [question(HOSTILE, HOSTILE, "b", multiple=True), question("more")]
REQUESTS = [
    request("a", detail=HOSTILE * 9, cwd=HOSTILE, tool=HOSTILE),
    request("b", kind="question", questions=ASKED),
    request("c", "web", "plan", detail=HOSTILE),
]
STEPS = st.one_of(KEYS, KEYS, st.lists(st.sampled_from(REQUESTS), unique_by=lambda r: r["id"]))


@given(st.integers(1, 300), st.integers(1, 60), st.lists(st.tuples(STEPS, st.sampled_from([0, 2]))))
def test_any_keys_and_news_give_a_whole_frame_and_answer_only_what_was_on_it(width, height, steps):
    me = Person(width, height)
    agents = [agent("api", title=HOSTILE, message=HOSTILE), agent("web", workspace=HOSTILE)]
    turn = {"id": "t", "prompt": HOSTILE, "reply": HOSTILE, "actions": [], "outcome": "done"}
    me.top.preview.hear(Content("session:api", turn))
    me.hear(agents=agents)
    for step, pause in steps:
        me.look(after=pause)
        shown = me.top.request
        if isinstance(step, list):
            me.hear(*step, agents=agents)
        else:
            assert all(a.id == shown["id"] for a in me.press(step) if isinstance(a, SendAnswer))
        lines = me.look().split("\n")
        assert len(lines) == height
        assert all(line.isprintable() and text_width(line) <= width for line in lines)

"""What the hub tells a page: undoing a read, gaps, causes, screens, and telling browsers apart."""

from contextlib import closing

import httpx
import pytest

from petbridge.core.causes import cause_of
from petbridge.web.browsers import token_name
from tests.support.hooks import bash_call, fire, payload
from tests.support.staged_hub import StagedHub

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) AppleWebKit/605.1.15 Safari/604.1"
EDGE = "Mozilla/5.0 (Windows NT 10.0) AppleWebKit/537.36 Chrome/130.0 Safari/537.36 Edg/130.0"


@pytest.fixture
def staged(machine):
    config = '[[sink]]\nkind = "webhook"\nurl = "http://127.0.0.1:9/never-sent"'
    with (
        closing(StagedHub(machine.state, config)) as hub,
        httpx.Client(base_url=hub.url, trust_env=False, timeout=None) as hub.client,
    ):
        yield hub


def test_a_read_is_undone_once_with_no_second_alert_unless_the_agent_has_moved_on(staged):
    def count(action):
        return staged.client.post(f"/notifications/{action}", json={"ids": ids}).json()["count"]

    def queued():
        return staged.client.get("/health").json()["outboxDepth"]

    for name in ("stays", "moves"):
        staged.observe(name, "done")
    ids = list(staged.context.board.unread)
    staged.observe("later", "error")
    assert count("ack") == 2
    staged.observe("moves", "working")
    before = queued()
    assert (count("restore"), count("restore")) == (1, 0)
    assert [n.agent for n in staged.context.board.unread.values()] == ["hook:later", "hook:stays"]
    assert queued() == before > 0


def test_the_timeline_has_a_gap_where_an_agent_was_away(staged):
    staged.leave(staged.observe("api", "working", minutes_ago=90), minutes_ago=70)
    staged.observe("api", "idle", minutes_ago=10)
    for query, states in (("?gaps=1", ["working", None, "idle"]), ("", ["working", "idle"])):
        entries = staged.client.get(f"/timeline{query}").json()["timeline"]["hook:api"]
        assert [state for _, state in entries] == states


def test_each_browser_gets_a_name_of_its_own():
    names = []
    for agent in (IPHONE, EDGE, IPHONE):
        names.append(token_name(agent, names))
    assert names == [
        "dashboard (Safari on iPhone)",
        "dashboard (Edge on Windows)",
        "dashboard (Safari on iPhone, 2)",
    ]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("authentication_failed", "could not sign in to its model"),
        ("ProviderAuthError", "could not sign in to its model"),
        ({"codex_error_info": "usage_limit_exceeded", "message": "secret"}, "hit a usage limit"),
        ("a secret prompt", ""),
    ],
)
def test_a_cause_is_a_fixed_phrase(error, cause):
    assert cause_of(error) == cause


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (["failed"], "--status error would have notified"),
        (["done"], "--status completed would have notified"),
        (["done", "--no-notify"], ""),
        (["error"], ""),
    ],
)
def test_notify_names_the_status_that_would_have_notified(machine, flags, hint):
    said = machine.run("notify", "--source", "ci", "--message", "m", "--status", *flags).stderr
    assert hint in said
    assert ("would have" in said) == bool(hint)


def test_a_failed_agent_has_its_cause_and_last_tool_until_its_next_turn(machine, hub):
    def fails(error, *before):
        for body in (payload("UserPromptSubmit"), *before, payload("StopFailure", error=error)):
            fire(machine, "claude-code", body)
        (agent,) = hub.agents()
        return agent["message"], agent["tool"]

    work = (bash_call("PreToolUse"), bash_call("PostToolUse"))
    assert fails("rate_limit", *work) == ("shop hit a usage limit", "Bash")
    assert fails("unknown") == ("shop stopped with an error", "")

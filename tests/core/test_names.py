import pytest

from petbridge.core.agents import Agent, State
from petbridge.core.names import called

AGENTS = [
    Agent(key=key, id=id, name=name, session_id=session, host="box", source="x", state=State.IDLE)
    for key, id, name, session in [("k1", "id1", "api", "abcdef"), ("k2", "", "API", "abcxyz")]
]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        *((name, ["k1"]) for name in ("api", "api@box", "k1", "id1", "abcd")),
        ("Api", ["k1", "k2"]),
        *((name, []) for name in ("", "abc", "other")),
    ],
)
def test_an_exact_name_wins_and_a_short_prefix_of_a_conversation_means_nobody(name, keys):
    assert [agent.key for agent in called(name, AGENTS)] == keys

import pytest

from petbridge.core.access import SHARED_TOKEN, Credentials, Policy, Refusal, Scope, Token, admit

LOCAL = Policy(exposed=False, open=True, public_origins=frozenset(), allowed_origins=frozenset())
GUARDED = Policy(False, False, frozenset(), frozenset({"https://pet.example"}))
EXPOSED = Policy(True, False, frozenset({"https://hub.example"}), frozenset())
OPERATOR = Token("o", "", (Scope.OPERATOR,), "")
EMITTER = Token("e", "", (Scope.EMIT,), "")
HOME = "127.0.0.1:17366"


def rights(policy, **credentials):
    usual = {"host": HOME, "token_in_header": True, "from_owner": True}
    try:
        caller = admit(policy, Credentials(**usual | credentials))
    except Refusal as refusal:
        return refusal.status
    return " ".join(scope for scope in Scope if scope in caller.scopes - {Scope.ANYONE})


@pytest.mark.parametrize(
    ("policy", "credentials", "expected"),
    [
        (LOCAL, {}, "emit read"),
        (LOCAL, {"host": "[::1]:1"}, "emit read"),
        (LOCAL, {"host": "LocalHost"}, "emit read"),
        (LOCAL, {"on_socket": True}, "emit read operator socket"),
        (LOCAL, {"on_socket": True, "origin": "http://localhost:3000"}, "emit read"),
        (LOCAL, {"origin": "http://localhost:3000"}, "emit read"),
        (LOCAL, {"origin": "https://other.example"}, 403),
        (LOCAL, {"origin": "http://127.0.0.1.other.example"}, 403),
        (LOCAL, {"origin": "null"}, 403),
        (LOCAL, {"origin": ""}, 403),
        (LOCAL, {"host": "rebound.example", "origin": "http://rebound.example"}, 403),
        (LOCAL, {"host": "[broken"}, 403),
        (LOCAL, {"host": "tunnel.example", "token": EMITTER}, "emit read"),
        (LOCAL, {"token": OPERATOR}, "emit read operator"),
        (LOCAL, {"token": OPERATOR, "origin": f"http://{HOME}"}, "emit read operator"),
        (LOCAL, {"token": OPERATOR, "origin": "http://127.0.0.1:3000"}, "emit read"),
        (LOCAL, {"token": OPERATOR, "token_in_header": False}, "emit read"),
        (LOCAL, {"from_owner": False}, ""),
        (LOCAL, {"from_owner": False, "token": EMITTER}, "emit"),
        (GUARDED, {}, ""),
        (GUARDED, {"token": SHARED_TOKEN}, "emit read"),
        (GUARDED, {"token": EMITTER}, "emit"),
        (GUARDED, {"token": OPERATOR, "origin": "https://pet.example"}, "emit read"),
        (EXPOSED, {}, ""),
        (EXPOSED, {"host": "hub.example"}, ""),
        (EXPOSED, {"token": OPERATOR, "origin": "https://hub.example"}, "emit read operator"),
    ],
)
def test_who_may_do_what(policy, credentials, expected):
    assert rights(policy, **credentials) == expected

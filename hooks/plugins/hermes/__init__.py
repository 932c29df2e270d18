"""Written by `petbridge agent add hermes`. Reports ids and states, never a prompt or a command."""

import contextlib
import functools
import json
import os
import subprocess
import threading

SCRIPT = "@SCRIPT@"
# One shell reads the events, one per line, so they stay in order and the last is sent even after
# the agent exits.
LOOP = """while read -r name payload; do
  [ ! -r "$0" ] || printf %s "$payload" | /bin/sh "$0" hermes "$name"
done"""
EVENTS = (
    "pre_llm_call",
    "post_tool_call",
    "pre_approval_request",
    "post_approval_response",
    "api_request_error",
    "on_session_end",
    "on_session_reset",
    "on_session_finalize",
)
FIELDS = ("turn_id", "tool_name", "surface", "completed", "interrupted", "reason")

_lock = threading.Lock()
_shell = None
# Maps each running subagent's session to the top-level session that it works for.
_parents = {}


def register(ctx):
    ctx.register_hook("subagent_start", _adopt)
    for name in EVENTS:
        ctx.register_hook(name, functools.partial(_report, name))


def _adopt(child_session_id=None, parent_session_id=None, **_):
    _parents[child_session_id] = _parents.get(parent_session_id, parent_session_id)


def _report(name, /, **facts):
    """Reports one event. Returns None, since Hermes could add any other result to the prompt."""
    with contextlib.suppress(Exception), _lock:
        # An approval event has no session id, but its turn id starts with the session id.
        turn = str(facts.get("turn_id") or "")
        session = facts.get("session_id") or turn.partition(":")[0] or facts.get("session_key")
        payload = {key: facts[key] for key in FIELDS if key in facts}
        payload.update(session_id=_parents.get(session, session), cwd=os.getcwd())
        if session in _parents:
            payload["agent_id"] = session
        if name == "on_session_end":
            _parents.pop(session, None)
        if name == "api_request_error":
            tries_left = (facts.get("retry_count") or 0) + 1 < (facts.get("max_retries") or 0)
            payload["will_retry"] = tries_left and facts.get("retryable") is not False
        _send(f"{name} {json.dumps(payload, default=str)}\n".encode())


def _send(line):
    global _shell
    if _shell is None or _shell.poll() is not None:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = ["/bin/sh", "-c", LOOP, SCRIPT]
        _shell = subprocess.Popen(
            command, cwd="/", stdin=subprocess.PIPE, start_new_session=True, **quiet
        )
        # A full pipe loses the event, and never holds Hermes up.
        os.set_blocking(_shell.stdin.fileno(), False)
    os.write(_shell.stdin.fileno(), line)

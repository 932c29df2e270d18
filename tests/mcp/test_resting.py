"""An MCP server that nobody calls gives back its memory, and still answers."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from ding.mail.inbox import Inbox
from tests.support.waiting import PATIENCE, wait_until

RESTS_AT_ONCE = """
from petbridge.cli import main
from petbridge.mcp import server
server.IDLE_SECONDS = 0.01
main()
"""


def resting_server(machine, *flags):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = (sys.executable, "-c", RESTS_AT_ONCE, "mcp", *flags)
    server = machine.spawn(*command, env={"ST_AGENT": "bob"}, **pipes)
    process = psutil.Process(server.pid)
    wait_until(lambda: "petbridge.mcp.resting" in process.cmdline())
    wait_until(lambda: process.status() == psutil.STATUS_SLEEPING)
    return server


def ask(server, method, **params):
    request = json.dumps({"id": 1, "method": method, "params": params}).encode() + b"\n"
    output, errors = server.communicate(request, PATIENCE)
    assert (errors, server.returncode) == (b"", 0)
    return json.loads(output)["result"]


def test_a_resting_server_carries_out_the_next_call_as_the_same_agent(machine):
    server = resting_server(machine)
    ask(server, "tools/call", name="st_msg_send", arguments={"to": "ana", "body": "hello"})
    inbox = Inbox(machine.mail, "ana")
    [name] = inbox.unread()
    assert "from: bob" in (inbox.unread_folder / name).read_text()


@pytest.mark.parametrize(("flag", "prefix"), [("--tasks", "task_"), ("--zcode", "zcode_")])
def test_a_resting_server_comes_back_with_the_tools_that_it_had(machine, flag, prefix):
    tools = ask(resting_server(machine, flag), "tools/list")["tools"]
    assert {tool["name"].startswith(prefix) for tool in tools} == {True}


def test_a_resting_server_is_stopped_without_a_traceback(machine):
    server = resting_server(machine)
    server.send_signal(signal.SIGINT)
    assert server.communicate(timeout=PATIENCE) == (b"", b"")


@pytest.mark.parametrize("when", ["before it rests", "as it rests"])
def test_a_server_whose_program_an_upgrade_removed_still_answers(machine, when):
    gone = "import sys; sys.executable = '/gone'\n"
    wakes = "import runpy; runpy.run_module('petbridge.mcp.resting', run_name='__main__')"
    tells = "import os; real = os.execv; os.execv = lambda *a: (print(flush=True), real(*a))\n"
    program = gone + (wakes if when == "as it rests" else tells + RESTS_AT_ONCE)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    server = machine.spawn(sys.executable, "-c", program, "mcp", **pipes)
    if when == "before it rests":
        server.stdout.readline()
    assert ask(server, "ping") == {}

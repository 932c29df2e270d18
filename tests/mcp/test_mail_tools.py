"""`petbridge mcp`, mostly through the official client."""

import contextlib
import json
import subprocess

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from ding.mail.inbox import Inbox
from ding.mail.message import Message
from tests.support.machine import PETBRIDGE
from tests.support.waiting import PATIENCE


@contextlib.asynccontextmanager
async def connected(machine, **env):
    server = StdioServerParameters(command=PETBRIDGE, args=["mcp"], env=machine.env | env)
    with (machine.root / "mcp.err").open("w") as errors:
        async with stdio_client(server, errors) as streams, ClientSession(*streams) as session:
            await session.initialize()
            yield session


async def call(session, tool, arguments):
    result = await session.call_tool(tool, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refusal(session, tool, arguments):
    result = await session.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def test_an_agent_reads_answers_and_archives_only_as_itself(machine):
    ana, bob = Inbox(machine.mail, "ana"), Inbox(machine.mail, "bob")
    ana.create()
    asked = bob.send(Message("Ready?", "ana", "Release"))
    async with connected(machine, ST_AGENT="bob") as session:
        tools = {tool.name: tool for tool in (await session.list_tools()).tools}
        assert set(tools) == {
            *(f"st_msg_{verb}" for verb in ("send", "ls", "read", "archive", "thread")),
            *("st_agents", "pet_emit_event", "work_conflicts"),
        }
        assert tools["st_msg_send"].input_schema["required"] == ["to", "body"]

        members = (await call(session, "st_agents", {}))["members"]
        assert [(each["identity"], each["inbox"]) for each in members] == [("ana", 0), ("bob", 1)]
        assert (await call(session, "st_msg_ls", {"since": None}))["matches"] == [asked]
        assert (await call(session, "st_msg_ls", {"fromFilter": "cy"}))["matches"] == []
        read = await call(session, "st_msg_read", {"filename": asked})
        assert read["message"] == {"from": "ana", "subject": "Release", "body": "Ready?\n"}

        answer = {"to": "ana", "body": "Yes.", "inReplyTo": asked}
        sent = await call(session, "st_msg_send", answer)
        assert "held" in sent["note"]
        thread = (await call(session, "st_msg_thread", {"filename": asked}))["messages"]
        assert [each["message"]["from"] for each in thread] == ["ana", "bob"]

        theirs = {"filename": sent["filename"], "identity": "ana"}
        assert "only as bob" in await refusal(session, "st_msg_archive", theirs)
        assert "only as bob" in await refusal(session, "st_msg_send", answer | {"from": "ana"})
        assert "`body`" in await refusal(session, "st_msg_send", {"to": "ana"})
        assert "file name" in await refusal(session, "st_msg_read", {"filename": "../status"})
        assert ana.unread() == [sent["filename"]]

        for outcome in ("moved", "idempotent"):
            archived = await call(session, "st_msg_archive", {"filename": asked})
            assert archived["outcome"] == outcome
    assert bob.archived() == [asked]


async def test_with_no_identity_events_still_go_and_mail_says_what_is_missing(machine, hub):
    async with connected(machine) as session:
        assert "ST_AGENT" in await refusal(session, "st_msg_send", {"to": "ana", "body": "hi"})
        event = {"message": "Built", "status": "completed", "sessionId": "s1", "progress": 1}
        receipt = await call(session, "pet_emit_event", event)
        [notification] = hub.unread()
        assert (notification["eventId"], notification["source"]) == (receipt["id"], "mcp-client")
        assert event.items() <= notification.items()
        hub.stop()
        assert (await call(session, "pet_emit_event", {"message": "Later"}))["queued"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("./codex serve", None),
        ("./codex app-server", "shared daemon"),
        ("./claude -c './codex serve; :'", "started you"),
        ("./claude -c 'ST_AGENT=cy ./codex serve; :'", None),
    ],
)
def test_an_inherited_name_is_not_the_agents_own(machine, line, cause):
    for program in ("codex", "claude"):
        (machine.project / program).symlink_to("/bin/sh")
    for script in ("serve", "app-server"):
        (machine.project / script).write_text("petbridge mcp; :")
    params = {"name": "st_msg_send", "arguments": {"to": "ana", "body": "hi"}}
    request = json.dumps({"id": 1, "method": "tools/call", "params": params}).encode()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    agent = machine.spawn("sh", "-c", line, env={"ST_AGENT": "bob"}, **pipes)
    result = json.loads(agent.communicate(request)[0])["result"]
    assert len(Inbox(machine.mail, "ana").unread()) == (0 if cause else 1)
    assert (cause or "filename") in result["content"][0]["text"]


def test_a_client_that_writes_and_closes_at_once_gets_every_answer(machine):
    requests = [
        '{"jsonrpc": "2.0", "id": 0, "method": "server/discover"}',
        '{"id": 1, "method": "initialize", "params": {"protocolVersion": "2024-11-05"}}',
        '{"id": 2, "method": "initialize", "params": {"protocolVersion": "1999"}}',
        '{"id": 3, "method": "tools/call", "params": {"name": "nothing"}}',
        '{"id": 4, "method": "tools/call", "params": []}',
        '{"method": "notifications/cancelled", "params": {"requestId": []}}',
        "not json",
    ]
    server = machine.spawn(PETBRIDGE, "mcp", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    output = server.communicate("\r\n".join(requests).encode(), PATIENCE)[0]
    assert server.returncode == 0
    replies = {reply["id"]: reply for reply in map(json.loads, output.splitlines())}
    versions = [replies.pop(id)["result"]["protocolVersion"] for id in (1, 2)]
    assert versions == ["2024-11-05", "2025-11-25"]
    codes = {id: reply["error"]["code"] for id, reply in replies.items()}
    assert codes == {0: -32601, 3: -32602, 4: -32602, None: -32700}

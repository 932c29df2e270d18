"""`petbridge mcp --tasks` and `--zcode`, through the official client."""

import contextlib
import hashlib
import json

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.support.delegation import Delegation, repository
from tests.support.fake_worker import QUESTION, REPORT
from tests.support.machine import PETBRIDGE

pytestmark = pytest.mark.slow

LISTS = ("requirements", "allowed_paths", "forbidden_paths", "acceptance_criteria", "test_commands")
# Each tool's required arguments, then its optional ones.
ZCODE_TOOLS = {
    "task": (
        f"task_id workspace objective {' '.join(LISTS)}",
        "context worktree_path model timeout_ms",
    ),
    "continue": ("task_id feedback", "additional_requirements operation_id"),
    "result": ("task_id", "view expected_attempt offset_bytes max_bytes"),
    "events": (
        "task_id",
        "after_seq limit wait_ms view wait_for max_bytes scan_cursor include_attempt",
    ),
    "interaction_reply": ("task_id request_id decision", "answers reason"),
    "model_catalog": ("workspace", ""),
    "set_default_model": ("provider_id model_id", "reasoning_level"),
    **dict.fromkeys(("status", "cancel", "feedback"), ("task_id", "")),
    **dict.fromkeys(("doctor", "default_model", "clear_default_model"), ("", "")),
}


class Tools:
    def __init__(self, session, prefix):
        self.session, self.prefix = session, prefix

    async def listed(self):
        tools = (await self.session.list_tools()).tools
        return {tool.name.removeprefix(self.prefix): tool.input_schema for tool in tools}

    async def __call__(self, tool, **arguments):
        result = await self.session.call_tool(self.prefix + tool, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def error(self, tool, **arguments):
        result = await self.session.call_tool(self.prefix + tool, arguments)
        error = result.structured_content["error"]
        assert result.is_error
        assert result.content[0].text == f"{error['code']}: {error['message']}"
        return error["code"]


@contextlib.asynccontextmanager
async def connected(machine, flag, prefix):
    env = machine.env | {"ST_AGENT": "boss"}
    server = StdioServerParameters(
        command=PETBRIDGE, args=["mcp", flag], env=env, cwd=machine.project
    )
    with (machine.root / "mcp.err").open("w") as errors:
        async with stdio_client(server, errors) as streams, ClientSession(*streams) as session:
            await session.initialize()
            yield Tools(session, prefix)


async def test_the_task_tools(machine):
    tasks = Delegation(machine).fake()
    async with connected(machine, "--tasks", "task_") as tool:
        verbs = "submit ls status events result diff reply continue cancel models abandon"
        assert list(await tool.listed()) == verbs.split()
        assert await tool.error("ls") == "BRIDGE_BUSY"
        tasks.start()
        assert (await tool("ls"))["workers"][0]["name"] == "acp"
        assert await tool.error("submit", objective="x", workspace="..") == "TASK_INVALID"
        assert await tool.error("models", workspace="..") == "TASK_INVALID"
        assert await tool.error("status", task_id="../agents") == "TASK_NOT_FOUND"
        await tool("models", set_default="p/large")
        assert (await tool("models"))["default"]["model"] == "p/large"

        receipt = await tool("submit", objective=f"permit ls; say {'x' * 9000}; report")
        assert receipt["inbox"] == "boss"
        which = {"task_id": receipt["task_id"]}
        tasks.request(receipt["task_id"])
        [request] = (await tool("status", **which, wait_ms=25_000))["requests"]
        answer = which | {"request_id": request["request_id"]}
        assert await tool.error("reply", **answer, decision="allow") == "TASK_STATE"
        assert (await tool("reply", **answer, decision="deny"))["state"] == "answered"
        assert await tool.error("reply", **answer, decision="deny") == "TASK_STATE"
        assert (await tool("status", **which, wait_ms=25_000))["status"] == "completed"
        result = await tool("result", **which)
        assert (result["report"], result["truncated"], result["git"]) == (REPORT, ["output"], None)
        assert (await tool("events", **which))["events"][-1]["type"] == "task_finished"
        assert await tool.error("abandon", **which, reason="why") == "TASK_STATE"
        assert (await tool("continue", **which, feedback="gate never"))["attempt"] == 2
        assert (await tool("cancel", **which))["status"] == "cancelled"
        tasks.mail(2)


async def test_the_zcode_tools_keep_their_arguments_results_and_codes(machine):
    repository(machine.project)
    tasks = Delegation(machine).fake().fake("zcode", permissions="delegator").start()
    workspace, which = str(machine.project), {"task_id": "t"}
    package = which | {"workspace": workspace} | {name: [] for name in LISTS}
    async with connected(machine, "--zcode", "zcode_") as tool:
        listed = await tool.listed()
        assert listed.keys() == ZCODE_TOOLS.keys()
        for name, (required, optional) in ZCODE_TOOLS.items():
            assert set(listed[name]["required"]) == set(required.split())
            assert set(listed[name]["properties"]) == {*required.split(), *optional.split()}
            assert listed[name]["additionalProperties"] is False
        assert {check["status"] for check in (await tool("doctor"))["checks"]} == {"ok", "unknown"}

        catalogue = await tool("model_catalog", workspace=workspace)
        small, large = ({"provider_id": "zai", "model_id": name} for name in ("small", "large"))
        assert catalogue["current_model"] == small
        assert catalogue["models"][0] == small | {"label": "small", "context_window": 9}
        assert await tool("set_default_model", **small) == {"configured": True, "model": small}
        assert await tool("default_model") == {"configured": True, "model": small}
        assert await tool("clear_default_model") == {"configured": False, "model": None}

        words = "é" * 30_000
        package |= {"model": large, "allowed_paths": ["src"]}
        package["objective"] = f"permit ls; ask; plan; sh touch stray; say {words}; report"
        for wrong in ({"timeout_ms": 59_999}, {"task_id": "-t"}, {"extra": 1}, {"workspace": "."}):
            assert await tool.error("task", **package | wrong) == "TASK_INVALID"
        receipt = await tool("task", **package)
        assert list(receipt) == ["task_id", "status", "created_at"]
        assert await tool("task", **package) == receipt
        assert await tool.error("task", **package, context="other") == "TASK_ID_CONFLICT"
        assert await tool.error("result", **which) == "TASK_NOT_FINISHED"
        assert await tool.error("continue", **which, feedback="x") == "TASK_STATE"
        assert await tool.error("status", task_id="other") == "TASK_NOT_FOUND"

        replies = {
            "interaction/requestPermission": {"decision": "allow"},
            QUESTION: {"decision": "accept", "answers": {QUESTION: "red"}},
            "The plan": {"decision": "accept"},
        }
        for sign, reply in replies.items():
            page = await tool("events", **which, wait_for="attention", wait_ms=25_000)
            [id] = page["attention"]["pending_requests"]
            assert page["events"][-1]["details"]["request_id"] == id
            assert sign in json.dumps(page["events"][-1]["details"])
            assert (await tool("feedback", **which))["interaction"]["state"] == "pending"
            answered = await tool("interaction_reply", **which, request_id=id, **reply)
            assert answered == which | {"request_id": id, "state": "answered"}

        tasks.result("t")
        status, result = await tool("status", **which), await tool("result", **which)
        times = "created_at updated_at started_at finished_at"
        assert set(status) == set(
            f"task_id status attempt {times} worker_pid zcode_session_id exit_code".split()
        )
        stray = ["git: stray was changed, outside the allowed paths"]
        assert {key: result[key] for key in REPORT} == REPORT | {"issues": stray}
        assert (result["status"], result["session_id"]) == ("completed", status["zcode_session_id"])
        assert '"answer_0": "approve"' in result["zcode_output"]
        assert (result["usage"]["output_tokens"], result["usage"]["reasoning_tokens"]) == (0, None)
        feedback = await tool("feedback", **which)
        assert feedback["model"] == large | {"reasoning_level": "high", "source": "runtime"}
        assert (feedback["activity"]["kind"], feedback["result"]["summary"]) == (
            "tool_call",
            "Did it.",
        )
        summary = await tool("result", **which, view="summary", expected_attempt=1)
        assert "zcode_output" in summary["projection"]["omitted_fields"]
        assert await tool.error("result", **which, expected_attempt=2) == "TASK_STATE"
        assert await tool.error("result", **which, offset_bytes=0) == "TASK_INVALID"

        data, piece = "", {"next_offset": 0, "has_more": True}
        while piece["has_more"]:
            piece = await tool(
                "result", **which, offset_bytes=piece["next_offset"], max_bytes=20_001
            )
            data += piece["data"]
        assert json.loads(data) == result
        assert hashlib.sha256(data.encode()).hexdigest() == piece["result_content_digest"]
        events, page = [], {"scan_cursor": "0"}
        while "scan_cursor" in page:
            page = await tool("events", **which, scan_cursor=page["scan_cursor"], view="summary")
            events += page["events"]
        assert (
            "".join(e["summary"] for e in events if e["type"] == "model_output")
            == result["zcode_output"]
        )

        failures = {
            'say {"summary": "half"}': "invalid_agent_report",
            "exit 2": "zcode_nonzero_exit",
        }
        for script, code in failures.items():
            await tool("continue", **which, feedback=script, operation_id=code)
            tasks.result("t")
            failed = await tool("result", **which)
            assert (failed["error_code"], failed["needs_master_decision"]) == (code, True)
            assert failed.get("report_candidate") == (
                {"summary": "half"} if "say" in script else None
            )
        conflict = await tool.error("continue", **which, feedback="other", operation_id=code)
        assert conflict == "CONTINUE_OPERATION_CONFLICT"
        assert await tool.error("cancel", **which) == "TASK_STATE"
        await tool("continue", **which, feedback="gate never")
        assert (await tool("cancel", **which))["status"] == "cancelled"


async def test_a_long_diff_comes_in_pages(machine):
    repository(machine.project)
    tasks = Delegation(machine).fake().start()
    tasks.submit("t", "sh seq 8000 >numbers", worktree=True)
    tasks.result("t")
    async with connected(machine, "--tasks", "task_") as tool:
        first = await tool("diff", task_id="t")
        last = await tool("diff", task_id="t", offset=first["next_offset"])
    assert (first["files"], last["next_offset"]) == ([{"path": "numbers", "change": "added"}], None)
    assert first["patch"] + last["patch"] == tasks.hub.get("/tasks/t/diff")["diff"]["patch"]

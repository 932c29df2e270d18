"""When Claude Code's mod tells the hub its news, in orders that the real program seldom takes."""

import json
import subprocess
from pathlib import Path

from tests.support.programs import need
from tests.support.waiting import PATIENCE

ENGINE = Path(__file__).with_name("mod_engine.mjs").as_uri()
BEGIN = """
    await raise("session.state", { status: "busy" });
    await raise("classic.UserPromptSubmit", { prompt: "hello", prompt_id: "p" });
"""
DELIVER = 'await command({ id: 1, do: "deliver", delivery: "d", text: "hello" });'


def calls_after(script):
    """The news of each call to the hub."""
    program = f"""
        import {{ command, passTime, raise, settle, steps, told }} from "{ENGINE}";
        {script}
        await settle();
        console.log(JSON.stringify(told));
    """
    node = [need("node"), "--input-type=module", "-e", program]
    return json.loads(subprocess.check_output(node, timeout=PATIENCE))


def words_after(script):
    return [
        [news.get("state") or news.get("event") or news["outcome"] for news in call]
        for call in calls_after(script)
    ]


def test_a_typed_prompts_hook_runs_only_once_the_hub_has_the_idle_before_it():
    script = """
        steps.tell = settle;
        await raise("session.state", { status: "idle" });
        const runHook = async () => told.push([{ event: "the hook itself" }]);
        await raise("classic.UserPromptSubmit", { prompt: "hello" }, runHook);
    """
    assert words_after(script) == [["idle"], ["the hook itself"]]


def test_a_delivered_prompts_start_and_result_go_in_one_call():
    script = f"steps.submit = async () => {{ {BEGIN} }}; {DELIVER}"
    assert words_after(script) == [["working", "UserPromptSubmit", "taken"]]


def test_a_slow_prompt_hook_of_the_users_does_not_hide_that_the_turn_began():
    never = "await new Promise(() => {});"
    script = f"steps.submit = async () => {{ {BEGIN} {never} }}; {DELIVER} await passTime();"
    assert words_after(script) == [["working", "UserPromptSubmit"]]


def test_a_call_that_asked_nothing_is_told_without_its_input():
    script = """
        const call = { tool: "Write", tool_use_id: "t", content: "a large file" };
        await raise("tool.call", call, (e) => raise("tool.run", e));
        await passTime();
    """
    [[start, end]] = calls_after(script)
    assert (start["event"], end["event"]) == ("PreToolUse", "PostToolUse")
    assert start["payload"] == end["payload"] == {"tool_name": "Write"}

"""Taking the prompt out of a launch, and turning a launch into a resume."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from petbridge.connectors.registry import find

# A launch; the same with no prompt; and what resumes ID, or None.
LAUNCHES = [
    ("claude", "", "--resume ID"),
    ("claude 'do it' --model opus", "--model opus", "--resume ID --model opus"),
    ("claude --verbose fix", "--verbose", "--resume ID --verbose"),
    ("claude '- one\n- two' --bare", "--bare", "--resume ID --bare"),
    ("claude --add-dir a b -- --fix", "--add-dir a b", "--resume ID --add-dir a b"),
    ("claude --add-dir a -c fix", "--add-dir a -c", "--resume ID --add-dir a"),
    ("claude -r old --fork-session go", "-r old --fork-session", "--resume ID"),
    ("claude --resume=old --prefill x", "--resume=old", "--resume ID"),
    ("claude -w --session-id 1 -n -c", "-w --session-id 1 -n -c", "--resume ID -n -c"),
    ("claude -cd", "-c -d", "--resume ID -d"),
    ("claude --new x --newer 'do it'", "--new x --newer", "--resume ID --new x --newer"),
    ("claude -p fix", "-p", None),
    ("claude mcp add x", "mcp add x", None),
    ("codex -c a=b -mo3 fix", "-c a=b -mo3", "resume ID -c a=b -mo3"),
    ("codex -p exec fix", "-p exec", "resume ID -p exec"),
    ("codex -- exec", "", "resume ID"),
    ("codex fix -i a.png b.png --worktree", "--worktree", "resume ID"),
    ("codex --oss resume old fix", "--oss resume old", "resume ID --oss"),
    ("codex resume --last fix -a never", "resume --last -a never", "resume ID -a never"),
    ("codex fork old", "fork old", "resume ID"),
    ("codex exec --json fix", "exec --json", None),
    ("opencode src --prompt 'do it' -m a/b", "src -m a/b", "--session ID src -m a/b"),
    ("opencode --prompt=fix -s old --fork", "-s old --fork", "--session ID"),
    ("opencode run fix it", "run", None),
    ("gemini -y 'do it' -m pro", "-y -m pro", "--resume ID -y -m pro"),
    ("gemini -i fix --session-id 1 -w", "--session-id 1 -w", "--resume ID"),
    ("gemini -p fix", "-p", None),
    ("copilot -i fix --allow-tool a b", "--allow-tool a b", "--resume ID --allow-tool a b"),
    ("copilot --resume=old -n x --plan", "--resume=old -n x --plan", "--resume ID --plan"),
    ("copilot mcp list", "mcp list", None),
    ("pi -nt -xt bash -n old fix", "-nt -xt bash -n old", "--session ID -nt -xt bash"),
]


@pytest.mark.parametrize(("launch", "stored", "resumed"), LAUNCHES)
def test_a_launch_keeps_its_flags_and_loses_its_prompt(launch, stored, resumed):
    program, *arguments = shlex.split(launch)
    line = find(program).command_line()
    assert shlex.join(line.without_prompt(arguments)) == stored
    assert line.resuming(arguments, "ID") == (resumed and tuple(resumed.split()))


@pytest.mark.parametrize("conversation", ["", "--dangerously-skip-permissions", "a b"])
def test_an_id_that_is_no_id_resumes_nothing(conversation):
    assert find("claude").command_line().resuming([], conversation) is None


@given(st.sampled_from(LAUNCHES), st.data())
def test_no_order_of_arguments_leaves_a_prompt_behind(row, data):
    program, *arguments = shlex.split(row[0])
    line = find(program).command_line()
    prompt = "--prompt=my secret" if program == "opencode" else "my secret"
    shuffled = data.draw(st.permutations([word for word in arguments if word != "--"]))
    if resumed := line.resuming([prompt, *shuffled], "ID"):
        assert prompt not in resumed
        assert line.resuming(resumed, "ID") == resumed

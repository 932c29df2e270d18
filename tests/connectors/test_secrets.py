"""A stored launch has a digest in place of each value that may hold a secret."""

import shlex

import pytest

from petbridge.agents.accounts import with_secrets, without_secrets


@pytest.mark.parametrize(
    "launch",
    [
        "qwen --openai-api-key hunter2",
        "pi --api-key=hunter2== --model a",
        "pi --api-key hunter2==",
        "qwen --proxy me:hunter2@proxy:80",
        "qwen --openai-base-url https://me:hunter2@work/v1",
        "claude --plugin-url=https://work/plugin.zip?sig=hunter2",
        """claude --settings '{"env": {"A": "hunter2"}}'""",
        """claude --mcp-config a.json ' {"a": "hunter2"}'""",
        """copilot '--additional-mcp-config={"a": "hunter2"}'""",
        "codex -c mcp_servers.a.env.PAT=hunter2",
        "codex -cmodel_providers.a.http_headers.X-Id=hunter2",
        """codex '--config=mcp_servers."a b".url = "https://work/hunter2"'""",
        """codex -c 'notify=["curl", "hunter2"]'""",
        "codex -c experimental_bearer_token=hunter2",
        "env ANTHROPIC_API_KEY=hunter2 claude",
    ],
)
def test_a_secret_is_left_out_and_only_the_same_secret_brings_it_back(launch):
    command = tuple(shlex.split(launch))
    stored = without_secrets(command)
    assert "hunter2" not in "".join(stored)
    assert with_secrets(stored, command) == command
    assert with_secrets(stored, shlex.split(launch.replace("hunter2", "other"))) == stored


@pytest.mark.parametrize(
    "launch",
    [
        "claude --model sonnet[1m] --settings ./work.json --allowedTools 'Bash(git *)'",
        "codex -c model_reasoning_effort=high -c features.a=true --remote-auth-token-env NAME",
        """codex '--config=approval_policy={"granular"={"rules"=true}}'""",
        "copilot --additional-mcp-config @mcp.json --allow-url https://example.com/a",
        "env CLAUDE_CONFIG_DIR=/home/a/.work npx -y @anthropic-ai/claude-code@latest",
    ],
)
def test_other_flags_are_stored_as_given(launch):
    assert without_secrets(shlex.split(launch)) == tuple(shlex.split(launch))

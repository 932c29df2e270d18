"""Codex's command line."""

import json
from collections.abc import Mapping

from petbridge.connectors.arguments import CommandLine

COMMAND_LINE = CommandLine(
    resume="resume",
    # With no folder given, it asks whether to use the conversation's or this one.
    fork="fork {} --cd .",
    folder="-C --cd",
    switches="""
        --all --approve-for-me --cloud --dangerously-bypass-approvals-and-sandbox
        --dangerously-bypass-hook-trust --ephemeral --full-auto -h --help --include-non-interactive
        --json --last --no-alt-screen --no-daemon --oss --search --skip-git-repo-check
        --strict-config -V --version --worktree --yolo
    """,
    valued="""
        -a --ask-for-approval --add-dir -c --config -C --cd --disable --enable --env
        --local-provider -m --model -p --profile --remote --remote-auth-token-env -s --sandbox
    """,
    variadic="-i --image",
    prompt_options="-i --image",
    once="--last --all --include-non-interactive --worktree",
    reopening="resume fork",
    latest="--last",
    headless="exec e review",
    subcommands="""
        agents app-server archive completion debug delete doctor exec-server features help login
        logout mcp migrate-nfs-db migrate-rollouts plugin queue remote-control sandbox unarchive
        update
    """,
)


def config_flag(key: str, value: object) -> str:
    return f"--config={key}={_inline_toml(value)}"


def _inline_toml(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_inline_toml(key)}={_inline_toml(each)}" for key, each in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_inline_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)

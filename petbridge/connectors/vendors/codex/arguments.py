"""Codex's command line."""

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

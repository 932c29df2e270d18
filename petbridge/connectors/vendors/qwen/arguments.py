"""Qwen Code's command line."""

from petbridge.connectors.arguments import CommandLine

COMMAND_LINE = CommandLine(
    resume="--resume",
    switches="""
        --acp --bare --chat-recording -c --continue -d --debug --experimental-lsp --fork-session -h
        --help --include-partial-messages --insecure -l --list-extensions --openai-logging
        --restore-ask-user-question --safe-mode -s --sandbox --screen-reader --telemetry
        --telemetry-log-prompts -v --version -y --yolo
    """,
    valued="""
        --append-system-prompt --approval-mode --auth-type --channel --input-file --input-format
        --json-fd --json-file --json-schema --max-session-turns --max-subagent-depth
        --max-tool-calls --max-wall-time --mcp-config -m --model --openai-api-key --openai-base-url
        --openai-logging-dir -o --output-format --output-style -p --prompt -i --prompt-interactive
        --proxy --sandbox-image --session-id --system-prompt
    """,
    optional="-r --resume --worktree",
    variadic="""
        --add-dir --allowed-mcp-server-names --allowed-tools --core-tools --disabled-slash-commands
        --exclude-tools -e --extensions --fallback-model --include-directories
    """,
    prompt_options="-i --prompt-interactive",
    once="-c --continue --fork-session -r --resume --session-id --worktree",
    headless="-p --prompt --acp -l --list-extensions",
    subcommands="auth board channel extensions hooks mcp review sandbox serve sessions update",
    modes={
        mode: {"-y": None, "--yolo": None, "--approval-mode": mode}
        for mode in ("plan", "default", "auto-edit", "auto", "yolo")
    },
)

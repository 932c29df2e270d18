"""Gemini CLI's command line."""

from petbridge.connectors.arguments import CommandLine

COMMAND_LINE = CommandLine(
    resume="--resume",
    switches="""
        --accept-raw-output-risk --acp -d --debug --experimental-acp -h --help -l --list-extensions
        --list-models --list-sessions --raw-output -s --sandbox --screen-reader --skip-trust -v
        --version -y --yolo -p --prompt
    """,
    valued="""
        --admin-policy --allowed-mcp-server-names --allowed-tools --approval-mode --delete-session
        -e --extensions --include-directories -m --model -o --output-format --policy -i
        --prompt-interactive --session-file --session-id
    """,
    optional="-r --resume -w --worktree",
    prompt_options="-i --prompt-interactive",
    once="-r --resume --session-file --session-id -w --worktree",
    headless="""
        -p --prompt --acp --experimental-acp --delete-session -l --list-extensions --list-models
        --list-sessions
    """,
    subcommands="extension extensions gemma hook hooks mcp models skill skills",
    modes={
        mode: {"-y": None, "--yolo": None, "--approval-mode": mode}
        for mode in ("plan", "default", "auto_edit", "yolo")
    },
)

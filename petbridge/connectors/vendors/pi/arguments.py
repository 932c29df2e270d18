"""Pi's command line."""

from petbridge.connectors.arguments import CommandLine

COMMAND_LINE = CommandLine(
    resume="--session",
    switches="""
        -a --approve -na --no-approve -c --continue -h --help -nbt --no-builtin-tools -nc
        --no-context-files -ne --no-extensions --no-mcp -np --no-prompt-templates --no-session -ns
        --no-skills --no-themes -nt --no-tools --offline -p --print -r --resume --verbose -v
        --version
    """,
    valued="""
        --agent-dir --api-key --append-system-prompt -xt --exclude-tools --export -e --extension
        --fork --mode --model --models -n --name --prompt-template --provider --session
        --session-dir --session-id --skill --system-prompt --theme --thinking -t --tools --tui-mode
        --use-theme
    """,
    optional="--list-models",
    once="-c --continue --fork -n --name -r --resume --session --session-id",
    headless="-p --print --mode --export --list-models",
    subcommands="auth config install list mcp remove uninstall update",
)

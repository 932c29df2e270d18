"""Claude Code's command line, with the hidden options that take a value."""

from petbridge.connectors.arguments import CommandLine

COMMAND_LINE = CommandLine(
    resume="--resume",
    fork="--resume {} --fork-session",
    switches="""
        --allow-account-switch --allow-dangerously-skip-permissions --ax-screen-reader --bg
        --background --bare --brief --chrome -c --continue --dangerously-skip-permissions --desktop
        --disable-slash-commands --exclude-dynamic-system-prompt-sections --fork-session
        --forward-subagent-text -h --help --ide --include-hook-events --include-partial-messages
        --no-chrome --no-session-persistence -p --print --replay-user-messages --restricted
        --safe-mode --strict-mcp-config --tmux --verbose -v --version
    """,
    valued="""
        --agent --agents --append-system-prompt --append-system-prompt-file --autocompact
        --debug-file --effort --environment --fallback-model --input-format --json-schema
        --max-budget-usd --max-turns --model -n --name --output-format --permission-mode
        --permission-prompt-tool --permission-prompts --plugin-dir --plugin-url --prefill
        --remote-control-session-name-prefix --session-id --setting-sources --settings
        --system-prompt --system-prompt-file --system-prompt-snapshot
    """,
    optional="""
        --cloud -d --debug --from-pr --prompt-suggestions --remote-control -r --resume --teleport
        -w --worktree
    """,
    variadic="""
        --add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools --file
        --mcp-config --tools
    """,
    prompt_options="--prefill",
    once="""
        -c --continue -r --resume --fork-session --session-id --from-pr --teleport -w --worktree
        --tmux
    """,
    headless="-p --print",
    subcommands="""
        accept-program agents attach auth auto-mode doctor gateway import install kill logs mcp
        plugin plugins purge respawn rm setup-token stop ultrareview update upgrade
    """,
    # Without the flag, the settings' default mode would apply, and that may allow more.
    modes={
        mode: {"--permission-mode": mode}
        for mode in ("plan", "default", "acceptEdits", "auto", "dontAsk", "bypassPermissions")
    },
)

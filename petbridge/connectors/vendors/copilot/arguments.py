"""Copilot CLI's command line."""

from petbridge.connectors.arguments import CommandLine

_ALLOW_SOME = "--allow-all-tools --allow-all-paths --allow-all-urls --allow-tool --allow-url"
_NO_MODE = dict.fromkeys(("--autopilot", "--plan", "--mode"))

COMMAND_LINE = CommandLine(
    resume="--resume",
    switches="""
        --acp --allow-all --allow-all-mcp-server-instructions --allow-all-paths --allow-all-tools
        --allow-all-urls --assisted-approval --autopilot --banner --continue --disable-builtin-mcps
        --disable-client-telemetry --disallow-temp-dir --enable-all-github-mcp-tools
        --enable-memory --experimental --fleet -h --help --no-ask-user --no-auto-update
        --no-bash-env --no-color --no-custom-instructions --no-experimental --no-mouse --no-remote
        --no-remote-export --plain-diff --plan --remote --remote-export --screen-reader
        --share-gist -s --silent --trust-folder -v --version --yolo -p --prompt
    """,
    valued="""
        --add-dir --add-github-mcp-tool --add-github-mcp-toolset --additional-mcp-config --agent
        --attachment --auto-tier -C --context --disable-mcp-server --dynamic-retrieval
        --enable-mcp-server -i --interactive --log-dir --log-level --max-ai-credits
        --max-autopilot-continues --mode --model -n --name --output-format --plugin-dir
        --reasoning-effort --session-id --stream --usage-output-file
    """,
    optional="--bash-env --connect --mouse -r --resume --share -w --worktree",
    variadic="""
        --allow-tool --allow-url --available-tools --deny-tool --deny-url --excluded-tools
        --secret-env-vars
    """,
    prompt_options="-i --interactive --attachment --fleet",
    once="--connect --continue -n --name -r --resume --session-id -w --worktree",
    headless="-p --prompt --acp --server --headless",
    subcommands="""
        app completion config help init instruction login lsp mcp memories plugin sandbox sessions
        skill update version workflow
    """,
    # No entry adds an --allow flag, since a reply above the box could imitate these words.
    modes={
        "interactive": _NO_MODE,
        "plan": _NO_MODE | {"--mode": "plan"},
        "manual": dict.fromkeys(("--allow-all", "--yolo")),
        "revoked": dict.fromkeys(_ALLOW_SOME.split()),
    },
)

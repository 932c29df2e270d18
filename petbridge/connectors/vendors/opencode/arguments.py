"""OpenCode's command line."""

from petbridge.connectors.arguments import CommandLine

BUILT_IN_AGENTS = ("build", "code", "plan", "ask")

COMMAND_LINE = CommandLine(
    resume="--session",
    switches="""
        --auto -c --continue --fork -h --help --mdns --mini --no-replay --print-logs --pure -v
        --version
    """,
    valued="""
        --agent --hostname --log-level --mdns-domain -m --model --port --prompt --replay-limit -s
        --session
    """,
    variadic="--cors",
    prompt_options="--prompt",
    bare_prompt=False,
    once="-c --continue -s --session --fork",
    headless="run",
    subcommands="""
        acp agent attach auth completion db debug export github import mcp models plug plugin pr
        providers serve session stats uninstall upgrade web
    """,
    # Kilo has all three flags, and calls the first agent Code.
    modes={
        "asks": dict.fromkeys(("--auto", "--yolo", "--dangerously-skip-permissions")),
        **{agent: {"--agent": agent} for agent in BUILT_IN_AGENTS},
    },
)

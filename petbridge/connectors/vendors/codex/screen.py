"""How Codex looks in a terminal, and which key sends its input box."""

from ding.profiles import Box, Flag, Profile

# Subcommands that open no interface, and ways of asking for the shared daemon.
_NOT_A_CODEX_OF_ITS_OWN = """
    agents exec e review login logout mcp plugin app-server remote-control completion update doctor
    sandbox debug queue archive delete migrate-rollouts migrate-nfs-db unarchive exec-server
    features help --remote --cloud
"""
PROFILE = Profile(
    name="codex",
    programs=("codex",),
    box=Box("› ", shows_cursor=True),
    working=r".*esc to interrupt",
    dialog=r"(?i).*(enter (to )?(confirm|continue|resume)|esc (to )?(cancel|(go )?back))",
    submit="tab",  # Enter would approve a dialog that came up in the same instant
    reports_ready=True,  # the box that it draws while it loads keeps a paste, and drops the Tab
    own_flag=Flag(
        "--no-daemon",
        "its hooks belong to this session",
        unless=frozenset(_NOT_A_CODEX_OF_ITS_OWN.split()),
        valued=frozenset(["-p", "--profile", "-C", "--cd", "--add-dir", "--enable", "--disable"]),
    ),
)

"""OpenCode's channel: the plugin in hooks/plugins/opencode-tui, which calls in."""

from petbridge.connectors.channel import Ability, CallsIn


class Plugin(CallsIn):
    name = "plugin"
    can = frozenset(Ability)
    # OpenCode draws its input box before it has loaded, and can drop what is typed meanwhile.
    launch_seconds = 20.0
    fix = "Run `petbridge agent add opencode`, and restart OpenCode without --mini."

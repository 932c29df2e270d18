"""OpenCode's channel: the plugin in hooks/plugins/opencode-tui, which calls in."""

from petbridge.connectors.channel import Ability, CallsIn


class Plugin(CallsIn):
    name = "plugin"
    can = frozenset(Ability)
    fix = "Run `petbridge agent add opencode`, and restart OpenCode without --mini."

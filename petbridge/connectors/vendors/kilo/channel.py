"""Kilo's channel: OpenCode's plugin, loaded by Kilo."""

from petbridge.connectors.vendors.opencode.channel import Plugin


class KiloPlugin(Plugin):
    fix = "Run `petbridge agent add kilo`, and restart Kilo without --mini."

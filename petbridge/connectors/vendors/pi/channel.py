"""Pi's channel: the extension in hooks/plugins/pi, which calls in."""

from petbridge.connectors.channel import Ability, CallsIn


class Extension(CallsIn):
    name = "extension"
    can = frozenset({Ability.DELIVER, Ability.INTERRUPT})
    fix = "Run `petbridge agent add pi`, and restart Pi."

"""How a session runs a Gemini CLI that has no hooks installed.

It takes further settings only from a file that root owns, so none can be added for one launch. It
is told what to call its conversation instead, and `channel.py` follows the record of that.
"""

import uuid

from ding.session.info import Launch
from petbridge.connectors.install.parts import Feature
from petbridge.connectors.launching import Plan, Wish
from petbridge.connectors.vendors.gemini.arguments import COMMAND_LINE

_CHOOSING = {"-r", "--resume", "--session-file", "--session-id"}


def plan(wish: Wish) -> Plan | None:
    if Feature.HOOKS not in wish.connect or not COMMAND_LINE.opens_a_terminal(wish.arguments):
        return None
    own = (*wish.program, *wish.arguments)
    options = {argument.option for argument in COMMAND_LINE.split(wish.arguments)}
    if options & _CHOOSING:
        return Plan(Launch(own))
    named = (*wish.program, f"--session-id={uuid.uuid4()}", *wish.arguments)
    return Plan(Launch(named, on_restart=own))  # It refuses an id that has been used.

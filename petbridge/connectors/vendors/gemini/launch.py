"""How a session runs a Gemini CLI that has no hooks installed.

Gemini CLI takes extra settings only from a file that root owns, so hooks cannot be added for one
launch. Instead it is given a conversation id, and `channel.py` follows that transcript.
"""

import uuid

from ding.session.info import Launch
from petbridge.connectors.install.parts import Feature
from petbridge.connectors.launching import LaunchRequest, Plan
from petbridge.connectors.vendors.gemini.arguments import COMMAND_LINE

_CHOOSING = {"-r", "--resume", "--session-file", "--session-id"}


def plan(wish: LaunchRequest) -> Plan | None:
    if Feature.HOOKS not in wish.connect or not COMMAND_LINE.opens_a_terminal(wish.arguments):
        return None
    own = (*wish.program, *wish.arguments)
    options = {argument.option for argument in COMMAND_LINE.split(wish.arguments)}
    if options & _CHOOSING:
        return Plan(Launch(own))
    named = (*wish.program, f"--session-id={uuid.uuid4()}", *wish.arguments)
    return Plan(Launch(named, on_restart=own))  # Gemini CLI refuses an id that has been used.

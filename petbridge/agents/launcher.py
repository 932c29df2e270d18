"""Starts one session for the hub, as a process that has the caller's environment.

That environment decides which program runs and which of the vendor's settings apply, and the hub's
own may be a service manager's. This process reads an `Order` and writes a `Launched`, both as JSON.
"""

import sys
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ding.errors import UserError
from ding.session.info import SessionSpec
from ding.session.start import start
from petbridge.connectors import registry
from petbridge.connectors.planning import plan_launch
from petbridge.mail.reached import require_unreserved


class Resumed(Struct):
    source: str
    conversation: str
    transcript: str


class Order(Struct):
    home: str
    spec: SessionSpec
    # The conversation that must still exist, if the command resumes one.
    resumed: Resumed | None = None


class Launched(Struct):
    # The pid of the session's program. 0 after an error.
    pid: int = 0
    note: str = ""
    error: str = ""


def require_conversation(resumed: Resumed) -> None:
    connector = registry.find(resumed.source)
    history = connector and connector.history(resumed.conversation, resumed.transcript)
    if connector and not (history and history.exists()):
        raise UserError(f"{connector.title} no longer has conversation {resumed.conversation}.")


def launch(order: Order) -> Launched:
    home = Path(order.home)
    try:
        if order.resumed:
            require_conversation(order.resumed)
        require_unreserved(order.spec.inbox)
        spec = replace(order.spec, profiles=registry.profiles())
        spec, note = plan_launch(home, spec, connect=True)
        return Launched(start(home, spec).pid, note)
    except (UserError, OSError) as error:
        return Launched(error=str(error))


if __name__ == "__main__":
    given = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)
    sys.stdout.buffer.write(msgspec.json.encode(launch(given)))

"""The hubs that have linked to this one."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from ding.errors import UserError
from ding.mail.inbox import HOST
from ding.paths import private_folder
from petbridge.core.access import Refusal
from petbridge.flow.context import Context
from petbridge.mail.outbound import NEAR, Outbound
from petbridge.peers.ssh.reporting import report_lines


class Visitors:
    def __init__(self, context: Context) -> None:
        self._context = context
        # The id of the hub that last used each name, and one name for each open stream of reports.
        self._ids: dict[str, str] = {}
        self.present: list[str] = []

    def outbound(self, name: str) -> Outbound:
        if not HOST.fullmatch(name):
            raise UserError("That cannot name a host.")
        return Outbound(self._context.home, NEAR, name)

    def admit(self, name: str, id: str) -> None:
        """Register a hub. Refuses a name that another is using: they would share their mail."""
        if name in self.present and self._ids.get(name) != id:
            message = f"another machine called {name} is linked. Change [bridge] name on one."
            raise Refusal(409, "name_taken", message)
        private_folder(self.outbound(name).folder)
        self._ids[name] = id

    async def reports(self, name: str, after: int | None) -> AsyncGenerator[bytes, None]:
        self.present.append(name)
        try:
            async with aclosing(report_lines(self._context, after)) as lines:
                async for line in lines:
                    yield line
        finally:
            self.present.remove(name)

"""One `[[device]]`: keeps its port open, shows it the published state, and takes its answers."""

import logging
from contextlib import ExitStack, suppress

import trio

from petbridge.core.access import Refusal
from petbridge.core.requests import Answer
from petbridge.device.buddy import Buddy
from petbridge.device.conversation import Conversation
from petbridge.device.dialect import Dialect, Press
from petbridge.device.native import Native
from petbridge.device.port import MISSING, Port, PortError, open_port
from petbridge.device.view import view_of
from petbridge.flow.backoff import Backoff
from petbridge.flow.context import Context
from petbridge.flow.requests import Way
from petbridge.settings.device import Device
from petbridge.store.database import StorageError

SURFACE = "device"
DIALECTS: dict[str, Dialect] = {"petbridge": Native(), "buddy": Buddy()}
FIRST_DELAY, LONGEST_DELAY = 0.25, 300.0
# Opening a port can reset a board, so retries are rare. A missing port is safe to try often.
LONGEST_DELAY_IF_MISSING = 4.0
FAREWELL_DEADLINE = 0.1

log = logging.getLogger("petbridge")


class DeviceService:
    """Keeps one device's port open, and sends it the hub's current state."""

    def __init__(self, context: Context, settings: Device) -> None:
        self._context = context
        self._settings = settings
        self._connected = False
        self._problem = ""
        self._backoff = Backoff(FIRST_DELAY, LONGEST_DELAY)
        self._approver = ExitStack()

    def report(self) -> dict[str, object]:
        port, problem = self._settings.port, self._problem
        device = {
            "port": port,
            "protocol": self._settings.protocol,
            "connected": self._connected,
            "problem": problem or None,
        }
        return {"devices": [device], "problems": [f"Device {port}: {problem}."] if problem else []}

    async def run(self) -> None:
        with self._approver:
            async with trio.open_nursery() as receipts:
                await self._keep_connected(receipts)

    async def _keep_connected(self, receipts: trio.Nursery) -> None:
        while True:
            try:
                async with open_port(self._settings.port) as port:
                    await self._converse(port, receipts)
            except PortError as error:
                self._become(connected=False, problem=str(error))
            longest = LONGEST_DELAY_IF_MISSING if self._problem == MISSING else LONGEST_DELAY
            await trio.sleep(self._backoff.next(at_most=longest))

    async def _converse(self, port: Port, receipts: trio.Nursery) -> None:
        board = self._context.board
        conversation = Conversation(DIALECTS[self._settings.protocol])
        try:
            while True:
                changed = board.changed.next() if conversation.ready else trio.Event()
                approvals = list(board.approvals.values())
                view = view_of(board.agents.values(), approvals, board.unread.values())
                outgoing = conversation.speak(view, trio.current_time())
                self._become(conversation.connected, conversation.problem)
                if outgoing:
                    await port.write(outgoing)
                heard = await _read_unless(port, changed, conversation.due)
                for answer in conversation.hear(heard, trio.current_time()):
                    self._decide(answer, receipts)
        except* trio.Cancelled:
            with trio.move_on_after(FAREWELL_DEADLINE, shield=True), suppress(PortError):
                await port.write(conversation.farewell())
            raise

    def _decide(self, answer: Press, receipts: trio.Nursery) -> None:
        try:
            if way := self._context.requests.approve(
                answer.approval, Answer(answer.verdict, SURFACE)
            ):
                receipts.start_soon(_log_unless_confirmed, way)
        except StorageError as error:
            log.error("A device's answer was not taken, since it cannot be recorded: %s", error)

    def _become(self, connected: bool, problem: str) -> None:
        """Update the connection's status. A repeated problem is logged once between connections."""
        if connected and not self._connected:
            self._approver.enter_context(self._context.requests.approver(SURFACE))
            self._problem = ""
            self._backoff.reset()
            log.info("Device %s: connected.", self._settings.port)
        if not connected:
            self._approver.close()
        if problem not in ("", self._problem):
            self._problem = problem
            log.warning("Device %s: %s.", self._settings.port, problem)
        self._connected = connected


async def _log_unless_confirmed(way: Way) -> None:
    """A device cannot show an error. A request that is still open comes up on it again."""
    try:
        await way.confirmed()
    except Refusal as refusal:
        log.warning("A device's answer may have had no effect. %s", refusal.message)


async def _read_unless(port: Port, event: trio.Event, deadline: float) -> bytes:
    """Returns the device's next bytes, or b"" if `event` or `deadline` comes first."""

    async def cancel_on_event() -> None:
        await event.wait()
        nursery.cancel_scope.cancel()

    heard, failure = b"", None
    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.deadline = deadline
        nursery.start_soon(cancel_on_event)
        try:
            heard = await port.read()
        except PortError as error:
            failure = error
        nursery.cancel_scope.cancel()
    # Raised outside the nursery, so that it is not wrapped in an ExceptionGroup.
    if failure:
        raise failure
    return heard

"""The sessions that the config file declares: started with the hub, and again after a crash."""

import contextlib
import logging
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio

from ding.errors import UserError
from ding.mail.inbox import check_name, default_root, name_from
from ding.paths import private_folder
from ding.session.control import find_session
from ding.session.folder import sessions_folder
from ding.session.info import SessionInfo, SessionSpec
from ding.session.link import open_link
from ding.session.start import start
from ding.watch import Watcher
from petbridge.connectors import registry
from petbridge.connectors.planning import plan_launch
from petbridge.flow.backoff import Backoff
from petbridge.flow.context import Context
from petbridge.flow.signals import Signal
from petbridge.settings.hub import Session

FIRST_DELAY = 1.0
LONGEST_DELAY = 60.0

# Takes a session's name and command, and returns the command that resumes it. Raises UserError.
ResumeCommand = Callable[[str, tuple[str, ...]], Awaitable[tuple[str, ...]]]

log = logging.getLogger("petbridge")


class DeclaredSessions:
    def __init__(self, context: Context, resume_command: ResumeCommand) -> None:
        self._home = context.home
        self._keepers = [Keeper(context, each, resume_command) for each in context.settings.session]

    def report(self) -> dict[str, object]:
        return {"problems": [keeper.problem for keeper in self._keepers if keeper.problem]}

    async def run(self) -> None:
        """Start and watch the declared sessions. They outlive this service and the hub."""
        if not self._keepers:
            return
        changed = Signal()
        watcher = Watcher(lambda _: changed.fire())
        watcher.watch([private_folder(sessions_folder(self._home))])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watcher.run)
            for keeper in self._keepers:
                nursery.start_soon(keeper.run, changed)


class Keeper:
    """Starts one declared session, and restarts it if its table says so."""

    def __init__(self, context: Context, declared: Session, resume_command: ResumeCommand) -> None:
        self.problem = ""
        self._home = context.home
        self._root = default_root(context.settings.ding.root)
        self._declared, self._resume_command = declared, resume_command

    async def run(self, changed: Signal) -> None:
        if not self._declared.restart:
            await self._start()
            return
        backoff = Backoff(FIRST_DELAY, LONGEST_DELAY)
        while True:
            began = trio.current_time()
            if await self._start():
                await self._until_it_crashes(changed)
            await trio.sleep(backoff.next(ran_for=trio.current_time() - began))

    async def _start(self) -> bool:
        self.problem = ""
        try:
            info = await self._find()
            if not info or info.exit:
                command = await self._command()
                await trio.to_thread.run_sync(self._launch, command, abandon_on_cancel=True)
        except (UserError, OSError) as error:
            self._complain(f"could not be started: {error}")
            return False
        return True

    async def _find(self) -> SessionInfo | None:
        name = self._declared.name
        return await trio.to_thread.run_sync(find_session, self._home, name, abandon_on_cancel=True)

    async def _command(self) -> tuple[str, ...]:
        declared = self._declared
        try:
            if declared.resume:
                return await self._resume_command(declared.name, declared.command)
        except UserError as error:
            self._complain(f"began a new conversation. {error}")
        return declared.command

    def _launch(self, command: tuple[str, ...]) -> None:
        declared = self._declared
        spec = SessionSpec(
            name=declared.name,
            command=command,
            cwd=os.path.abspath(declared.cwd or Path.cwd()),
            inbox=check_name(declared.agent or name_from(declared.name)),
            root=str(self._root),
            profile=declared.profile,
            profiles=registry.profiles(),
            channel=declared.channel,
        )
        start(self._home, plan_launch(self._home, spec)[0])

    async def _until_it_crashes(self, changed: Signal) -> None:
        """Wait until the session crashes. After a deliberate exit, wait for a manual restart."""
        name = self._declared.name
        async for _ in changed:
            with contextlib.suppress(UserError):
                async with open_link(self._home, name) as link:
                    async for _ in link:
                        pass
            info = await self._find()
            if info and info.exit and info.exit.crashed:
                self._complain(f"{info.exit.describe()}, and will be started again.")
                return

    def _complain(self, what: str) -> None:
        self.problem = f"Session {self._declared.name} {what}"
        log.warning("%s", self.problem)

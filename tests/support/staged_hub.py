"""A hub's routes on a thread of this process, so that a test can put it in any state directly."""

import contextlib
import threading
from functools import partial

import trio

from petbridge.core.agents import Agent, State
from petbridge.core.requests import Content, Kind
from petbridge.core.times import iso
from petbridge.flow import upkeep
from petbridge.flow.context import open_context
from petbridge.hub.wiring import wire
from petbridge.settings.config import parse_settings
from petbridge.web import server
from petbridge.web.dispatch import Dispatcher
from petbridge.web.phone import PhoneListener
from tests.support.waiting import PATIENCE


class StagedHub:
    def __init__(self, home, config=""):
        self._listener = server.listen_tcp("127.0.0.1", 0, "the port")
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._asking = contextlib.ExitStack()
        self._ready = threading.Event()
        self._thread = threading.Thread(target=trio.run, args=(self._run, home, config))
        self._thread.start()
        assert self._ready.wait(PATIENCE)

    async def _run(self, home, config):
        self.context = open_context(parse_settings(config), home)
        self._routes, _ = wire(self.context, PhoneListener(self.context))
        self._trio = trio.lowlevel.current_trio_token()
        with contextlib.closing(self.context.db), self._listener, self._asking:
            async with trio.open_nursery() as self._nursery:
                self._nursery.start_soon(
                    server.serve, Dispatcher(self.context, self._routes), self._listener
                )
                self._nursery.start_soon(upkeep.raise_deferred, self.context)
                self._ready.set()

    def do(self, function, *arguments):
        """Call `function` on the hub's own thread."""
        return trio.from_thread.run_sync(function, *arguments, trio_token=self._trio)

    def close(self):
        self.do(self._nursery.cancel_scope.cancel)
        self._thread.join()

    def sign_in_link(self):
        (route,) = (route for route in self._routes if route.path == "/sign-in/links")
        return f"{self.url}/#code={trio.from_thread.run(route.handler, trio_token=self._trio).code}"

    def observe(self, name, state, *, minutes_ago=0, quiet=False, **fields):
        """An agent as a witness would report it, at a time in the past."""
        intake = self.context.intake

        def commit():
            clock = intake.clock
            at = clock() - minutes_ago * 60
            given = {"key": f"hook:{name}", "source": "codex", "seen": iso(at)} | fields
            agent = Agent(name=name, state=State(state), **given)
            intake.clock = lambda: at
            with intake.change() as change:
                if agent.state is State.UNREACHABLE:
                    change.put(agent)
                else:
                    change.observe(agent, "test", quiet=quiet)
            intake.clock = clock
            return agent

        return self.do(commit)

    def leave(self, agent, *, minutes_ago=0):
        intake = self.context.intake

        def commit():
            with intake.change(intake.clock() - minutes_ago * 60) as change:
                change.remove(agent.key)

        self.do(commit)

    def ask(self, agent, tool, detail="", kind=Kind.PERMISSION, **content):
        """Open a request. Its `answer` is set once it is answered."""
        asking = self.context.requests.ask(agent, tool, Content(detail, **content), kind)
        way = self.do(partial(self._asking.enter_context, asking))
        self.do(self._nursery.start_soon, self._take_answer, way)
        return way

    async def _take_answer(self, way):
        if await way.wait():
            self.context.requests.withdraw(way.id)
            self.context.requests.detach(way)

    def withdraw(self, request):
        self.do(self.context.requests.withdraw, request.id)

"""A whole hub on a thread of this process, for a test that calls its deliveries directly.

Closing it cancels every task where it stands and writes nothing, so it leaves what a kill would.
"""

import contextlib
import threading
from functools import partial

import trio

from petbridge.flow.context import open_context
from petbridge.hub.wiring import wire
from petbridge.settings.config import parse_settings
from petbridge.web import server
from petbridge.web.dispatch import Dispatcher
from petbridge.web.phone import PhoneListener
from tests.support.waiting import PATIENCE, wait_until


class InnerHub:
    def __init__(self, machine, config=""):
        self._machine = machine
        self._ready = threading.Event()
        config = f'[ding]\nroot = "{machine.mail}"\n{config}'
        self._thread = threading.Thread(target=trio.run, args=(self._run, config), daemon=True)
        self._thread.start()
        assert self._ready.wait(PATIENCE)

    async def _run(self, config):
        self.context = open_context(parse_settings(config), self._machine.state)
        routes, services = wire(self.context, PhoneListener(self.context))
        self.deliveries = services["delivery"].__self__
        self._trio = trio.lowlevel.current_trio_token()
        path = self._machine.state / "hub.sock"
        with contextlib.closing(self.context.db), server.listen_unix(path) as listener:
            async with trio.open_nursery() as self._nursery:
                self._nursery.start_soon(server.serve, Dispatcher(self.context, routes), listener)
                for service in services.values():
                    self._nursery.start_soon(service)
                self._ready.set()

    def close(self):
        if self._thread.is_alive():
            self.do(self._nursery.cancel_scope.cancel)
            self._thread.join()

    def do(self, function, *arguments):
        return trio.from_thread.run_sync(function, *arguments, trio_token=self._trio)

    def agent(self, name):
        agents = self.do(self.context.board.ranked_agents)
        return next((agent for agent in agents if agent.name == name), None)

    def wait_for(self, name, **fields):
        def found():
            agent = self.agent(name)
            return agent and all(getattr(agent, k) == v for k, v in fields.items()) and agent

        return wait_until(found, lambda: f"{fields} in {self.agent(name)}")

    def unread(self):
        return self.do(lambda: list(self.context.board.unread.values()))

    def prompt(self, name, text, **options):
        accept = partial(self.deliveries.prompt, self.agent(name).key, text, **options)
        return trio.from_thread.run(accept, trio_token=self._trio)

    def interrupt(self, name):
        key = self.agent(name).key
        return trio.from_thread.run(self.deliveries.interrupt, key, trio_token=self._trio)[0]

    def find(self, prompt):
        return self.do(self.context.turns.get, prompt.id)

    def delivered(self, prompt):
        def why():
            return f"{self.find(prompt)}: {self.held(prompt)}"

        wait_until(lambda: self.find(prompt).stage not in ("queued", "sent"), why)
        return self.find(prompt)

    def held(self, prompt):
        return self.do(self.deliveries.why_held, prompt).cause


@contextlib.contextmanager
def inner_hubs(machine, monkeypatch):
    """Gives a function that starts one, after closing the last. It sees the machine's home."""
    for name in ("ST_ROOT", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "PETBRIDGE_HOME"):
        monkeypatch.setenv(name, machine.env[name])
    with contextlib.ExitStack() as last:

        def start(config=""):
            last.close()
            return last.enter_context(contextlib.closing(InnerHub(machine, config)))

        yield start


def files_with(folder, text):
    def has_it(file):
        with contextlib.suppress(FileNotFoundError):  # A running hub has deleted it meanwhile.
            return file.is_file() and text.encode() in file.read_bytes()

    return list(filter(has_it, folder.rglob("*")))

"""Everything that the fault campaign runs, and the ways to break each part."""

import contextlib
import glob
import os
import resource
import signal
import time

import psutil

from tests.support.broker import Broker
from tests.support.delegation import Delegation
from tests.support.device import Simulator
from tests.support.machine import Machine
from tests.support.programs import free_port, missing
from tests.support.receiver import Receiver
from tests.support.stand_in import StandIn
from tests.support.waiting import wait_until

MAX_HISTORY = 2000


class Rig:
    def __init__(self, stack, sessions, random):
        self.random = random
        self.machine = stack.enter_context(contextlib.closing(Machine()))
        self.receiver = stack.enter_context(contextlib.closing(Receiver()))
        self.broker = Broker(self.machine)
        self.tasks = Delegation(self.machine).fake(max_tasks=2)
        self.agents = [StandIn(self.machine, f"agent{number}") for number in range(sessions)]
        # Only these lose their host, so the others must get every notice.
        self.mortal = self.agents[: max(1, sessions // 4)]
        fleet = f'[fleet]\nbroker = "mqtt://127.0.0.1:{self.broker.port}"\n'
        far_machine = stack.enter_context(contextlib.closing(Machine()))
        self.far_hub = far_machine.start_hub(f'[bridge]\nname = "far"\n{fleet}')
        self._config = f"""
            [bridge]
            name = "near"
            max_history = {MAX_HISTORY}
            [ding]
            max_per_hour = 100000
            [approvals]
            hold = "2s"
            [[sink]]
            kind = "webhook"
            url = "{self.receiver.url}"
            sources = ["soak"]
            {fleet}
            {Simulator(self.machine).config}
            {self.tasks.config}
        """
        self._clock = self.machine.root / "clock"
        self._set_clock(0)
        self._env = {
            "PET_BRIDGE_PORT": str(free_port()),
            "LD_PRELOAD": _faketime(),
            "FAKETIME_TIMESTAMP_FILE": str(self._clock),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }
        self.logs = []
        self._start_hub()

    def kill_hub(self):
        self.hub.kill()
        self.logs.append(self.hub.output())
        self._pause()
        self._start_hub()

    def stall_hub(self):
        self._stall(self.hub.process.pid)

    def fill_disk(self):
        hub = psutil.Process(self.hub.process.pid)
        hub.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        self._pause()
        hub.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def jump_clock(self):
        """The hub's alone, by up to an hour either way, and then back."""
        self._set_clock(self.random.randint(-3600, 3600))
        time.sleep(2)
        self._set_clock(0)

    def kill_host(self):
        agent = self.random.choice(self.mortal)
        os.kill(agent.info().host_pid, signal.SIGKILL)
        wait_until(lambda: agent.info().exit)
        self.machine.run("pty", "restart", agent.name)

    def stall_host(self):
        self._stall(self.random.choice(self.agents).info().host_pid)

    def fail_sink(self):
        self.receiver.answer = lambda body: 503
        self._pause()
        self.receiver.answer = lambda body: 200

    def stall_sink(self):
        self.receiver.answer = lambda body: time.sleep(2) or 503
        self._pause()
        self.receiver.answer = lambda body: 200

    def kill_broker(self):
        self.broker.kill()
        self._pause()
        self.broker.start()

    def stall_broker(self):
        self._stall(self.broker.process.pid)

    def _start_hub(self):
        self.hub = self.tasks.hub = self.machine.start_hub(self._config, self._env)

    def _stall(self, pid):
        os.kill(pid, signal.SIGSTOP)
        self._pause()
        os.kill(pid, signal.SIGCONT)

    def _pause(self):
        time.sleep(self.random.choice((0.05, 0.3, 1.5)))

    def _set_clock(self, seconds):
        draft = self._clock.with_suffix(".new")
        draft.write_text(f"{seconds:+}\n")
        draft.replace(self._clock)


def _faketime():
    found = glob.glob("/usr/lib*/**/faketime/libfaketimeMT.so.1") + glob.glob(
        "/usr/lib*/faketime/libfaketimeMT.so.1"
    )
    return found[0] if found else missing("libfaketime is not installed.")

"""Other machines, and a stand-in for `ssh` that reaches them, which a test can cut or stall."""

import contextlib
import json
import os
import shlex
import signal

import psutil

from tests.support.machine import Machine
from tests.support.waiting import wait_until

# The last two arguments are the destination and the command. As with `ssh`, the command gets
# none of the caller's environment.
_SSH = """#!/bin/sh
printf '%s\\n' "$@" >{folder}/arguments
while [ $# -gt 2 ]; do shift; done
if [ -e {folder}/"$1".cut ] || [ ! -e {folder}/"$1".sh ]; then
    echo "ssh: connect to host $1 port 22: Network is unreachable" >&2
    exit 255
fi
echo $$ >>{folder}/"$1".pids
exec sh {folder}/"$1".sh "$2"
"""


class Network:
    """What one machine's `ssh` can reach."""

    def __init__(self, machine):
        self.folder = machine.root / "network"
        self.folder.mkdir()
        (self.folder / "ssh").write_text(_SSH.format(folder=self.folder))
        (self.folder / "ssh").chmod(0o755)
        machine.env["PATH"] = f"{self.folder}:{machine.env['PATH']}"

    def reach(self, destination, far):
        variables = shlex.join(f"{k}={v}" for k, v in (far.env | {"PET_BRIDGE_PORT": "0"}).items())
        self.serve(destination, f'cd {far.home} && exec env -i {variables} sh -c "exec $1"')

    def serve(self, destination, script):
        """Answer with any shell script."""
        (self.folder / f"{destination}.sh").write_text(script)

    def cut(self, destination):
        (self.folder / f"{destination}.cut").touch()
        self._signal(destination, signal.SIGKILL)

    def stall(self, destination):
        """Nothing passes and nothing closes, as when a laptop leaves a network."""
        (self.folder / f"{destination}.cut").touch()
        self._signal(destination, signal.SIGSTOP)

    def mend(self, destination):
        (self.folder / f"{destination}.cut").unlink(missing_ok=True)
        self._signal(destination, signal.SIGCONT)

    def _signal(self, destination, number):
        pids = self.folder / f"{destination}.pids"
        for pid in map(int, pids.read_text().split() if pids.exists() else ()):
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                # An id may have passed to another process since.
                if psutil.Process(pid).create_time() <= pids.stat().st_mtime + 1:
                    os.kill(pid, number)


def host_table(name, ssh=None):
    return f"[[host]]\nname = {json.dumps(name)}\nssh = {json.dumps(ssh or name)}\n"


def standing(hub, name):
    return next(host for host in hub.get("/hosts")["hosts"] if host["name"] == name)


def wait_for_link(hub, name, state="connected"):
    wait_until(lambda: standing(hub, name)["state"] == state, lambda: f"{standing(hub, name)}")
    return standing(hub, name)


def listed(hub):
    """Each agent's state by NAME@HOST. Fails if one is listed twice."""
    agents = hub.agents()
    states = {f"{agent['name']}@{agent['host']}": agent["state"] for agent in agents}
    assert len(states) == len(agents), agents
    return states


def wait_for_listing(hub, states):
    wait_until(lambda: listed(hub) == states, lambda: f"{states} in {listed(hub)}")


class Pair:
    """A laptop that links to a box, each with a real hub."""

    def __init__(self, machine, stack, near_config="", far_config=""):
        self.laptop, self.box = machine, stack.enter_context(contextlib.closing(Machine()))
        self.network = Network(machine)
        self.network.reach("box", self.box)
        self._far_config = f'[bridge]\nname = "devbox"\n{far_config}'
        self.start_far()
        self._config = f'[bridge]\nname = "Laptop"\n{near_config}\n{host_table("box")}'
        self.start_near()
        wait_for_link(self.near, "box")

    def start_far(self):
        self.far = self.box.start_hub(self._far_config)

    def start_near(self):
        self.near = self.laptop.start_hub(self._config)

    def cut(self):
        self.network.cut("box")
        wait_for_link(self.near, "box", "unreachable")

    def mend(self):
        self.network.mend("box")
        wait_for_link(self.near, "box")

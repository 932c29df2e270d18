"""A throwaway user account on which a test runs the real commands and a real hub."""

import contextlib
import fcntl
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx
import psutil

from tests.support.forking import OWN_PETBRIDGE
from tests.support.waiting import PATIENCE, wait_until

# CI points this at an installed wheel, or at the one-file binary.
PETBRIDGE = os.environ.get("PETBRIDGE_UNDER_TEST") or OWN_PETBRIDGE
SYSTEM_PATH = os.environ.get("PETBRIDGE_TEST_PATH") or os.defpath


class Machine:
    # Under pytest, a `Forker`, which starts the commands of `run`, and the hubs.
    forker = None

    def __init__(self):
        # Not pytest's tmp_path, which is too long for a socket's name.
        self.root = Path(tempfile.mkdtemp(prefix="pb", dir="/tmp")).resolve()
        self.home = self.root / "home"
        self.project = self.home / "project"
        self.state = self.root / "state"
        self.mail = self.home / ".local/state/smalltalk"
        self.project.mkdir(parents=True)
        (self.root / "tmp").mkdir()
        self.env = {
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "LOGNAME": "tester",
            "PATH": f"{Path(PETBRIDGE).parent}:{SYSTEM_PATH}",
            "PETBRIDGE_HOME": str(self.state),
            "TERM": "xterm-256color",
            "TMPDIR": str(self.root / "tmp"),
        }
        self._started = []
        self._hubs = []
        self._launcher = []

    def cap_memory(self, megabytes):
        self.limit(f"-d {megabytes * 1024}")

    def limit(self, option):
        """Apply `ulimit OPTION` to each program that is started from now on, and its children."""
        self._launcher = ["/bin/sh", "-c", f'ulimit {option} && exec "$@"', "sh"]

    def run(self, *arguments, input="", check=True, env=None):
        """Run `petbridge ARGUMENTS` to its end."""
        command, env = [PETBRIDGE, *map(str, arguments)], self.env | (env or {})
        if self._can_fork(env):
            result = self.forker.run(command, self.project, env, input, PATIENCE)
        else:
            options = {"cwd": self.project, "env": env, "timeout": PATIENCE, "encoding": "utf-8"}
            command = [*self._launcher, *command]
            result = subprocess.run(command, input=input, capture_output=True, **options)
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def _can_fork(self, env):
        return self.forker and self.forker.can_run(PETBRIDGE, env) and not self._launcher

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def spawn(self, *command, env=None, **options):
        """Start any program here. It is killed when the test ends."""
        options = {"cwd": self.project, "stdin": subprocess.DEVNULL} | options
        command = [*self._launcher, *map(str, command)]
        process = subprocess.Popen(command, env=self.env | (env or {}), **options)
        self._started.append(process)
        return process

    def spawn_logged(self, *arguments, env, log):
        """Start `petbridge ARGUMENTS`, with all of its output going to the descriptor `log`."""
        if not self._can_fork(self.env | env):
            return self.spawn(PETBRIDGE, *arguments, env=env, stdout=log, stderr=log)
        with open(os.devnull) as nothing:
            command, streams = [PETBRIDGE, *map(str, arguments)], [nothing.fileno(), log, log]
            self._started.append(self.forker.start(command, self.project, self.env | env, streams))
        return self._started[-1]

    def start_hub(self, config="", env=None):
        """Start a hub with the TOML text `config`, on a free port unless `env` names one."""
        # A killed hub's lock can outlast it by a moment, in a thread or a half-started child.
        wait_until(self._has_no_hub, "the last hub's lock to be released")
        self._hubs.append(Hub(self, config, {"PET_BRIDGE_PORT": "0"} | (env or {})))
        return self._hubs[-1]

    def _has_no_hub(self):
        with contextlib.suppress(FileNotFoundError), open(self.state / "hub.lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def processes(self):
        """Those with this home, which includes detached session hosts and agents, but no fork."""
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("HOME") == str(self.home):
                    yield process

    def close(self):
        for hub in self._hubs:
            hub.tcp.close()
            hub.socket.close()
            if "PYTEST_CURRENT_TEST" in os.environ:
                print(hub.output())
        for process in self._started:
            process.kill()
            with process:
                pass
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        shutil.rmtree(self.root, ignore_errors=True)


class Hub:
    """`socket` is an HTTP client that the hub takes for the operator; `tcp` is anyone else."""

    def __init__(self, machine, config, env):
        config_file = machine.root / "bridge.toml"
        config_file.write_text(config)
        descriptor, log = tempfile.mkstemp(suffix=".log", dir=machine.root)
        self._log = Path(log)
        self.process = machine.spawn_logged("run", "--config", config_file, env=env, log=descriptor)
        os.close(descriptor)
        self.port = int(wait_until(self._announced_port, self.output))
        self.url = f"http://127.0.0.1:{self.port}"
        options = {"trust_env": False, "timeout": PATIENCE, "verify": False}
        self.tcp = httpx.Client(base_url=self.url, **options)
        transport = httpx.HTTPTransport(uds=str(machine.state / "hub.sock"), verify=False)
        self.socket = httpx.Client(base_url="http://localhost", transport=transport, **options)

    def _announced_port(self):
        assert self.process.poll() is None, self.output()
        match = re.search(r"listening on http://\S+:(\d+)\s", self.output())
        return match and match[1]

    def output(self):
        return self._log.read_text()

    def get(self, path, **query):
        return self.socket.get(path, params=query or None).raise_for_status().json()

    def post(self, path, body=None):
        return self.socket.post(path, json=body).raise_for_status().json()

    def agents(self):
        return self.get("/agents")["agents"]

    def unread(self):
        return self.get("/notifications")["notifications"]

    @contextlib.contextmanager
    def stream(self, path="/stream", *, client=None, headers=None):
        """An iterator of (event name, data, id), subscribed by the time it is handed over."""
        with (client or self.socket).stream("GET", path, headers=headers) as response:
            yield _frames(response.raise_for_status().iter_lines())

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()


def _frames(lines):
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            yield fields["event"], json.loads(fields["data"]), fields.get("id")
            fields = {}

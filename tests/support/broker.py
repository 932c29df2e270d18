"""A real Mosquitto on loopback, a client that watches it, and a link that can be cut."""

import contextlib
import getpass
import socket
import subprocess
import threading

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.programs import free_port, need
from tests.support.waiting import wait_until


class Broker:
    def __init__(self, machine, config="allow_anonymous true"):
        self.port = free_port()
        self._machine = machine
        self._config = machine.root / "mosquitto.conf"
        self._config.write_text(
            f"user {getpass.getuser()}\nset_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n"
            f"{config}\n"
        )
        self.start()

    def start(self):
        program = need("mosquitto")
        self.process = self._machine.spawn(program, "-c", self._config, stderr=subprocess.DEVNULL)
        wait_until(self._listening, "the broker")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listening(self):
        assert self.process.poll() is None, "the broker refused its config"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @contextlib.contextmanager
    def watch(self):
        """A client whose `latest` holds each topic's last payload."""
        client = Client(CallbackAPIVersion.VERSION2)
        client.latest = {}
        client.on_message = lambda _c, _d, m: client.latest.update({m.topic: m.payload})
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.loop_start()
        yield client
        client.disconnect()
        client.loop_stop()


class Relay:
    """Passes TCP on to a loopback port. While `open` is clear, nothing moves."""

    def __init__(self, target):
        self.open = threading.Event()
        self.open.set()
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._ends = []
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Also drop the connections, which both ends notice at once."""
        self.open.clear()
        ends, self._ends = self._ends, []
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.open.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self.open.wait()
                threading.Thread(target=self._join, args=[near], daemon=True).start()

    def _join(self, near):
        address = ("127.0.0.1", self._target)
        with near, contextlib.suppress(OSError), socket.create_connection(address) as far:
            self._ends += [near, far]
            back = threading.Thread(target=self._copy, args=[far, near], daemon=True)
            back.start()
            self._copy(near, far)
            back.join()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536), self.open.wait())[0]:
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

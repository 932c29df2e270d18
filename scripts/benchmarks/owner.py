"""What it adds to a new loopback TCP connection to ask whose it is.

    scripts/bench owner

A hub with `[bridge] token` does not ask, so it is the baseline. Both get the same request.
"""

import contextlib
import socket
import statistics
import time

from petbridge.web.owners import owner_by_kernel
from tests.support.machine import Machine

ROUNDS = 5000
REQUEST = b"GET /agents HTTP/1.1\r\nhost: localhost\r\nx-pet-bridge-token: t\r\n\r\n"


def milliseconds(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def call(port):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(REQUEST)
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")


def question_alone():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as caller,
    ):
        ends = (socket.AF_INET, caller.getsockname(), caller.getpeername())
        return [milliseconds(lambda: owner_by_kernel(*ends)) for _ in range(ROUNDS)]


if __name__ == "__main__":
    with contextlib.closing(Machine()) as one, contextlib.closing(Machine()) as other:
        asking, baseline = one.start_hub().port, other.start_hub('[bridge]\ntoken = "t"').port
        pairs = [
            (milliseconds(lambda: call(asking)), milliseconds(lambda: call(baseline)))
            for _ in range(ROUNDS)
        ]
    rows = dict(
        zip(("A call that asks", "A call that does not"), zip(*pairs, strict=True), strict=True)
    )
    print("| What | Median, ms |\n| --- | --- |")
    for name, times in (rows | {"The question alone": question_alone()}).items():
        print(f"| {name} | {statistics.median(times):.3f} |")

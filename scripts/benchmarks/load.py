"""A load generator and a webhook receiver, both light enough not to be what is measured."""

import json
import re
import selectors
import socket
import threading
import time

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def request(body):
    data = json.dumps(body).encode()
    head = "POST /events HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data


def connect(port):
    connection = socket.create_connection(("127.0.0.1", port), timeout=30)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def is_whole(message):
    head, gap, body = message.partition(b"\r\n\r\n")
    length = _LENGTH.search(head)
    return gap and (len(body) >= int(length[1]) if length else body.endswith(b"0\r\n\r\n"))


def receive(connection):
    data = connection.recv(1 << 18)
    assert data, "the server hung up"
    return data


def read_reply(connection):
    reply = b""
    while not is_whole(reply):
        reply += receive(connection)
    assert reply.startswith(b"HTTP/1.1 202"), reply[:300]


def flood(port, bodies, seconds, connections=32):
    """Keep each connection busy with one request at a time. Returns (replies, seconds taken)."""
    with selectors.DefaultSelector() as selector:
        for _ in range(connections):
            selector.register(connect(port), selectors.EVENT_READ, bytearray())
        started, replies = time.perf_counter(), 0
        for key in selector.get_map().values():
            key.fileobj.sendall(request(next(bodies)))
        while selector.get_map():
            ready = selector.select(60)
            assert ready, "the server stopped answering"
            for key, _ in ready:
                key.data.extend(receive(key.fileobj))
                if not is_whole(key.data):
                    continue
                assert key.data.startswith(b"HTTP/1.1 202"), key.data[:300]
                key.data.clear()
                replies += 1
                if time.perf_counter() - started < seconds:
                    key.fileobj.sendall(request(next(bodies)))
                else:
                    selector.unregister(key.fileobj).fileobj.close()
        return replies, time.perf_counter() - started


class Webhook:
    """Answers 204 to everything."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.port = self._listener.getsockname()[1]
        self.received = 0
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        selector = selectors.DefaultSelector()
        selector.register(self._listener, selectors.EVENT_READ)
        while True:
            for key, _ in selector.select():
                if key.fileobj is self._listener:
                    selector.register(self._listener.accept()[0], selectors.EVENT_READ, bytearray())
                elif not self._answer(key.fileobj, key.data):
                    selector.unregister(key.fileobj).fileobj.close()

    def _answer(self, connection, pending):
        try:
            pending.extend(more := connection.recv(65536))
            if is_whole(pending):
                pending.clear()
                self.received += 1
                connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
        except OSError:
            return False
        return bool(more)

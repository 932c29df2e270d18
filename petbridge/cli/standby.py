"""The standby: a process with the quick commands loaded, which forks to run each.

The fork takes on the caller's streams, folder and environment, and runs the same command that the
caller would have. The hub starts it, and `handover.py` is the other end.
"""

import gc
import importlib
import marshal
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress

import click

from petbridge.cli.handover import QUICK, greeting, is_quick
from petbridge.cli.root import root

# Seconds with no command, after which the standby exits to free its memory.
IDLE_SECONDS = 900


def serve(listener: socket.socket) -> None:
    """Fork for each caller, until IDLE_SECONDS pass with none or the hub closes standard input."""
    own_greeting = greeting()
    for words in QUICK:
        _load(words)
    # These are imported on first use, which nearly every `ls` or `msg send` comes to.
    for name in ("wcwidth", "encodings.utf_8_sig"):
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while select.select([listener, sys.stdin], [], [], IDLE_SECONDS)[0] == [listener]:
        with listener.accept()[0] as caller:
            if os.fork() == 0:
                try:
                    listener.close()
                    _run_for(caller, own_greeting)
                finally:
                    os._exit(0)


def _load(words: list[str]) -> None:
    """Import a command and have click build its options, so that no fork has to."""
    context = root.make_context("petbridge", [], resilient_parsing=True)
    for word in words:
        assert isinstance(context.command, click.Group)
        command = context.command.get_command(context, word)
        assert command
        context = command.make_context(word, [], context, resilient_parsing=True)


def _run_for(caller: socket.socket, own_greeting: bytes) -> None:
    """Run the caller's command. If the caller has given up, this raises before anything runs."""
    os.setsid()  # `prompt --wait` outlasts the hub.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    caller.sendall(own_greeting)
    *streams, folder = socket.recv_fds(caller, 1, 4)[1]
    arguments, environment, umask, codecs = marshal.load(caller.makefile("rb"))
    if not is_quick(arguments):
        return
    os.fchdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    _take_streams(streams, codecs)
    threading.Thread(target=_follow, args=[caller], daemon=True).start()
    caller.sendall(bytes([_run(arguments)]))


def _take_streams(descriptors: list[int], codecs: list[tuple[str, str]]) -> None:
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(descriptors[number], number)
        os.close(descriptors[number])
        stream = open(number, "w" if number else "r", -1, *codecs[number], "\n", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)


def _follow(caller: socket.socket) -> None:
    """Pass on the caller's Ctrl-C, and end when the caller does."""
    with suppress(OSError):
        while caller.recv(1):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    os._exit(0)


def _run(arguments: list[str]) -> int:
    try:
        root(arguments, prog_name="petbridge")
    except SystemExit as ended:
        return int(ended.code or 0)
    except Exception:
        traceback.print_exc()
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
    return 1


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))

"""`petbridge hook`: the slow path, for when `hook.sh` cannot reach the hub or is not used."""

import contextlib
import json
import os
import signal
import sys
from typing import TYPE_CHECKING, Any

from petbridge.connectors.script import MAX_PAYLOAD
from petbridge.hooks.envelope import Envelope, Sender, seal

if TYPE_CHECKING:
    import click

# Seconds after which the hook exits, whatever it is waiting for. Agents allow a hook 10 seconds.
DEADLINE = 6


def run(arguments: list[str]) -> None:
    """Always exits 0: an agent reads other codes as a failure, or as "block this"."""
    for number in (signal.SIGALRM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    signal.alarm(DEADLINE)
    try:
        _run(arguments)
        sys.stdout.flush()
    except Exception as error:
        from ding.errors import UserError

        # Print only the type of any other error, since its text could quote the payload.
        cause = error if isinstance(error, UserError | OSError) else type(error).__name__
        with contextlib.suppress(Exception):
            print(f"petbridge hook: {cause}", file=sys.stderr, flush=True)
    os._exit(0)


def _run(arguments: list[str]) -> None:
    from petbridge.hooks.sending import check_source, send

    # Flags that `hook.sh` passes: `--script=PID,PARENT`, and `--tried` if the hub did not reply.
    flags = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    words = [word for word in arguments if not word.startswith("--")]
    payload = os.fsencode(words.pop()) if words and words[-1].lstrip().startswith("{") else None
    source, event, *_ = (*words, "", "")
    source = check_source(source)
    if payload is None:
        payload = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_PAYLOAD)
    pid, parent = map(int, flags.get("script", f"{os.getpid()},{os.getppid()}").split(","))
    envelope = Envelope(source, event, Sender.here(pid, parent), payload)
    reply = send(envelope, tried="tried" in flags, on_hold=lambda: signal.alarm(0))
    if "script" in flags:
        sys.stdout.buffer.write(seal(reply))
    elif reply:
        print(json.dumps(reply))


def __getattr__(name: str) -> Any:
    """Build `command` on first use, since a hook has no time to import click."""
    if name != "command":
        raise AttributeError(name)
    return _command()


def _command() -> "click.Command":
    import click

    @click.command()
    @click.argument("source")
    @click.argument("event", required=False)
    def command(source: str, event: str | None) -> None:
        """Take a hook's JSON payload from standard input, or as the last argument.

        SOURCE is a connector, such as codex or claude-code. EVENT is for payloads that do not name
        theirs. With no hub running, the hook is reduced and kept for the next one. Always exits 0.

        The hooks that `petbridge agent add` installs come here only when the hub does not answer.
        """
        run([source, event or ""])

    return command

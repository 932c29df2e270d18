"""Surveying an inbox from scratch, in this process or in one of its own.

A thread shares the interpreter's lock with the hub's loop, and sorting 100,000 names holds that
lock for too long. So a very large inbox is surveyed in another process.
"""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import msgspec

from ding.errors import UserError
from ding.launch import module_command
from ding.mail.inbox import Inbox
from ding.mail.ledger import Ledger
from ding.mail.survey import Survey, survey


def survey_here(home: Path, inbox: Inbox, max_per_hour: int) -> Survey:
    """An inbox or ledger that cannot be read gives a survey whose `fault` says why."""
    try:
        with contextlib.closing(Ledger(home)) as ledger:
            return survey(ledger, inbox, max_per_hour, time.time())
    except (UserError, OSError) as error:
        return Survey(held=str(error), fault=str(error))


def survey_in_subprocess(home: Path, inbox: Inbox, max_per_hour: int) -> Survey:
    """Surveys in a child process. If that fails, surveys in this one, which is slow but works."""
    arguments = map(str, (home, inbox.root, inbox.agent, max_per_hour))
    command = [*module_command(__name__), *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return survey_here(home, inbox, max_per_hour)
    return msgspec.json.decode(done.stdout, type=Survey)


if __name__ == "__main__":
    home, root, agent, limit = sys.argv[1:]
    found = survey_here(Path(home), Inbox(Path(root), agent), int(limit))
    sys.stdout.buffer.write(msgspec.json.encode(found))

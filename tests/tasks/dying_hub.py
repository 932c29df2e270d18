"""`petbridge`, but it sends itself SIGKILL at the step that a task's id names, once.

`before-TYPE` and `after-TYPE` are the two sides of the commit that has an event of that type.
`written` is between writing the task's mail and recording that.
"""

import contextlib
import os
import signal
from pathlib import Path

from petbridge.cli import main
from petbridge.tasks.journal import Journal
from petbridge.tasks.store import Store

entry, drop_mail = Journal.entry, Store.drop_mail


def die_at(id, steps):
    if id in steps and not Path(f"died-{id}").exists():
        Path(f"died-{id}").touch()
        os.kill(os.getpid(), signal.SIGKILL)


@contextlib.contextmanager
def dying_entry(journal, task, attempt):
    seq = journal.store.last_seq(task.id)
    with entry(journal, task, attempt) as opened:
        yield opened
        types = [event.type for event in journal.store.events(task.id, seq, 100)]
        die_at(task.id, [f"before-{type}" for type in types])
    die_at(task.id, [f"after-{type}" for type in types])


def dying_drop(store, mail):
    die_at(mail.task, ["written"])
    drop_mail(store, mail)


if __name__ == "__main__":
    Journal.entry, Store.drop_mail = dying_entry, dying_drop
    main()

"""The part of the hub's wiring that joins hooks, witnesses and sessions. Calls go one way:

hooks -> holding -> supervision -> backlog -> posting -> witnesses -> the board
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ding.mail.inbox import default_root
from petbridge.core.events import Event
from petbridge.flow.context import Context
from petbridge.flow.health import Service
from petbridge.hooks.activity import Activity
from petbridge.hooks.holding import Holding
from petbridge.hooks.posting import Posting
from petbridge.hooks.reply import Replies
from petbridge.hooks.service import Hooks
from petbridge.hooks.spool import Backlog
from petbridge.sessions.supervision import Supervision
from petbridge.witness.service import Witnesses


class HookPath(NamedTuple):
    hooks: Hooks
    holding: Holding
    activity: Activity
    supervision: Supervision
    posting: Posting
    witnesses: Witnesses
    services: dict[str, Service]


def wire_hooks(context: Context, sift: Callable[[Event], Event | None]) -> HookPath:
    home, ding = context.home, context.settings.ding
    witnesses, activity = Witnesses(context), Activity(context.db, context.intake)
    posting = Posting(context.intake, witnesses, sift)
    backlog = Backlog(home, witnesses, note=activity.note, post=posting.post)
    supervision = Supervision(home, ding.max_per_hour, witnesses, after_spool=backlog.then)
    holding = Holding(context.settings.approvals, context.requests, witnesses, supervision.link)
    replies = Replies(home, default_root(ding.root), ding.max_per_hour)
    hooks = Hooks(
        home, witnesses, activity, backlog, holding, replies, ledger_used=supervision.refresh
    )
    services: dict[str, Service] = {
        "hook script": hooks.refresh_script,
        "spool": backlog.run,
        "supervisor": supervision.run,
        "witnesses": partial(witnesses.run, backlog.drain),
        "holding": holding.run,
    }
    return HookPath(hooks, holding, activity, supervision, posting, witnesses, services)

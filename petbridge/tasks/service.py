"""Delegation's parts, put together for the hub."""

from petbridge.flow.context import Context
from petbridge.flow.health import Service
from petbridge.tasks.actions import Actions
from petbridge.tasks.admission import Admission
from petbridge.tasks.journal import Journal
from petbridge.tasks.mail import MailWriter
from petbridge.tasks.queries import Queries
from petbridge.tasks.review import Review
from petbridge.tasks.scheduler import Holds, Scheduler
from petbridge.tasks.workers import Workers
from petbridge.work.service import Worktrees


class Tasks:
    def __init__(self, context: Context, worktrees: Worktrees, holds: Holds) -> None:
        self.workers = Workers(context.settings.worker)
        self.journal = Journal(context, self.workers)
        self.admission = Admission(self.journal, self.workers)
        scheduler = self.scheduler = Scheduler(self.journal, self.workers, worktrees, holds)
        mail_writer = MailWriter(self.journal)
        self.actions = Actions(self.journal, scheduler, self.admission)
        self.review = Review(self.journal, scheduler, self.admission, worktrees)
        self.queries = Queries(self.journal, scheduler)
        self.services: dict[str, Service] = {"tasks": scheduler.run, "task mail": mail_writer.run}
        self.reporters = [self.queries.report, mail_writer.report]

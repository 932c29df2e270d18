"""Delegation's parts, put together for the hub."""

from petbridge.flow.context import Context
from petbridge.flow.health import Service
from petbridge.tasks.admission import Admission
from petbridge.tasks.desk import Desk
from petbridge.tasks.journal import Journal
from petbridge.tasks.post import Post
from petbridge.tasks.reading import Reading
from petbridge.tasks.scheduler import Scheduler


class Tasks:
    def __init__(self, context: Context) -> None:
        self.journal = Journal(context)
        self.admission = Admission(self.journal)
        scheduler, post = Scheduler(self.journal), Post(self.journal)
        self.desk = Desk(self.journal, scheduler)
        self.reading = Reading(self.journal, scheduler)
        self.services: dict[str, Service] = {"tasks": scheduler.run, "task mail": post.run}
        context.health.reporters += [self.reading.report, post.report]

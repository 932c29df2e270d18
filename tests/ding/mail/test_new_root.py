import math

import trio
import trio.testing

from ding.mail import watching
from ding.mail.inbox import Inbox
from ding.mail.message import Message
from tests.support.waiting import eventually


async def test_the_first_mail_of_a_new_user_is_seen_without_the_regular_look(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "REFRESH_SECONDS", math.inf)
    inbox, surveys = Inbox(tmp_path / "no/root/yet", "bob"), []
    create = Inbox.create

    def create_once_the_watcher_has_looked(self):
        trio.from_thread.run(trio.testing.wait_all_tasks_blocked)
        create(self)

    monkeypatch.setattr(Inbox, "create", create_once_the_watcher_has_looked)
    watcher = watching.InboxWatcher(tmp_path, 60)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(watcher.run)
        nursery.start_soon(watching.WatchedInbox(watcher, inbox, surveys.append).run)
        await eventually(lambda: surveys)
        await trio.testing.wait_all_tasks_blocked(0.1)
        monkeypatch.setattr(Inbox, "create", create)
        filename = inbox.send(Message(body="hi", sender="ana"))
        await eventually(lambda: filename in surveys[-1].waiting)
        nursery.cancel_scope.cancel()

"""A conversation that petbridge never saw, found by its id so that it can be read and resumed."""

import secrets
from collections.abc import Collection, Iterator
from contextvars import copy_context

from ding.mail.inbox import name_from
from petbridge.agents.accounts import Account
from petbridge.agents.run import Run
from petbridge.connectors import registry, row_fields
from petbridge.connectors.archives import Archive
from petbridge.connectors.connector import Connector
from petbridge.connectors.install.setup import OVERRIDES
from petbridge.core.keys import project_of
from petbridge.witness.arrival import Origin

# A shorter name is no conversation's id, and not worth a look at every vendor's files.
SHORTEST_ID = 16


def archives(runs: Collection[Run]) -> Iterator[tuple[Connector, Account | None, Archive]]:
    """Each vendor's archive for this process's environment, then for each account in `runs`."""
    for connector in registry.every():
        own = (run.account for run in runs if run.source == connector.name)
        accounts = {tuple(account.folders.items()): account for account in own if account}
        for account in (None, *accounts.values()):
            context, unset = copy_context(), dict.fromkeys(connector.folder_variables, "")
            context.run(OVERRIDES.set, unset | account.folders if account else {})
            if archive := context.run(connector.archive):
                yield connector, account, archive


def find(conversation: str, runs: Collection[Run]) -> Run | None:
    """Search every vendor's files for the conversation with this id. Blocking."""
    if len(conversation) < SHORTEST_ID or not row_fields.is_id(conversation):
        return None
    for connector, account, archive in archives(runs):
        for saved in archive.saved():
            # Gemini's file has only the start of the id in its name.
            if conversation[:8] in saved.path + saved.part:
                about = archive.about(saved)
                if about.conversation == conversation and not about.is_subagent:
                    return Run(
                        key="",
                        agent=secrets.token_hex(6),
                        name=name_from(f"{project_of(about.folder)[:24]}-{conversation[-4:]}"),
                        source=connector.name,
                        first=saved.changed,
                        origin=Origin(),
                        conversation=conversation,
                        transcript=saved.path,
                        had_turn=True,
                        program=connector.programs[:1],
                        cwd=about.folder,
                        account=account,
                        ended=saved.changed,
                        ending="quit",
                    )
    return None

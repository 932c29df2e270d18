"""A conversation that petbridge never saw, found by its id so that it can be read and resumed."""

import secrets

from ding.mail.inbox import name_from
from petbridge.agents.run import Run
from petbridge.connectors import registry, row_fields
from petbridge.core.keys import project_of
from petbridge.witness.arrival import Origin

# A shorter name is no conversation's id, and not worth a look at every vendor's files.
SHORTEST_ID = 16


def find(conversation: str) -> Run | None:
    """Search every vendor's files for the conversation with this id. Blocking."""
    if len(conversation) < SHORTEST_ID or not row_fields.is_id(conversation):
        return None
    for connector in registry.every():
        archive = connector.archive()
        for saved in archive.saved() if archive else ():
            # Gemini's file has only the start of the id in its name.
            if archive and conversation[:8] in saved.path + saved.part:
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
                        transcript="" if saved.part else saved.path,
                        had_turn=True,
                        program=connector.programs[:1],
                        cwd=about.folder,
                        ended=saved.changed,
                        ending="quit",
                    )
    return None

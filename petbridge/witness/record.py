"""All that the hub keeps of one running agent, and how it is listed."""

import secrets

from msgspec import Struct, field
from msgspec.structs import replace

from petbridge.core import causes
from petbridge.core.agents import (
    HOOK_REPLIES,
    KEYS,
    Agent,
    Changes,
    Conflict,
    Mail,
    PullRequest,
    State,
    Usage,
)
from petbridge.core.requests import Request, identify
from petbridge.core.statuses import SILENCE
from petbridge.core.times import iso
from petbridge.core.witnesses import BUSY, Case, Evidence, Heard, weigh
from petbridge.witness.arrival import Origin


class AgentRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    key: str
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    name: str
    source: str
    # When the hub first and last heard from the agent.
    first: float
    seen: float
    case: Case = Case()
    # The case's requests, each with its id and time.
    requests: tuple[Request, ...] = ()
    origin: Origin = Origin()
    session_id: str = ""
    workspace: str = ""
    tool: str = ""
    # The last tool of its latest turn, and why that turn failed, if that is known.
    last_tool: str = ""
    cause: str = ""
    usage: Usage | None = None
    mail: Mail | None = None
    # The channel that its next notice would go by. None if it has none, or until that is chosen.
    channel: str | None = None
    held: str = ""
    holds_mail: bool = False
    changes: Changes | None = None
    conflicts: tuple[Conflict, ...] = ()
    pull_request: PullRequest | None = None
    # `stop` has told it to exit, and waits for that.
    is_being_stopped: bool = False
    # Its session is run with `--channel keys`.
    keys_only: bool = False
    # The transcript's path, how many bytes of it have been read, and the last turn id seen in it.
    transcript: str = ""
    offset: int = 0
    written_turn: str = ""
    # The marks of recent hooks, so that a hook which also arrives by the spool counts once.
    marks: tuple[int, ...] = ()
    # What the session host last sent: the counter of the program's report, and the screen's view.
    reported: int = 0
    view: str = ""

    def after(self, new_evidence: Evidence, at: float) -> "AgentRecord":
        record = self.with_case(weigh(self.case, new_evidence, at), at)
        if record.case.state in BUSY and self.case.state not in BUSY:
            record = replace(record, last_tool="", cause="")
        if not isinstance(new_evidence, Heard):
            return record
        hook = new_evidence.hook
        return replace(
            record, last_tool=hook.tool or record.last_tool, cause=hook.cause or record.cause
        )

    def with_case(self, case: Case, at: float) -> "AgentRecord":
        requests: tuple[Request, ...] = ()
        if case.requests:
            moved, seed = case.moment != self.case.moment, f"{self.key} {self.first} {case.order}"
            requests = identify(case.requests, self.requests, moved=moved, seed=seed, time=iso(at))
        return replace(self, case=case, requests=requests, seen=max(self.seen, at))

    def with_subject(self, old: Request, new: Request) -> "AgentRecord":
        """Gives the open request about `old` the subject `new`. It keeps its id and time."""
        turn = self.case.turn
        subjects = tuple(new if subject == old else subject for subject in turn.requests)
        requests = tuple(
            replace(new, id=request.id, time=request.time) if request.subject == old else request
            for request in self.requests
        )
        case = replace(self.case, turn=replace(turn, requests=subjects))
        return replace(self, case=case, requests=requests)

    @property
    def inbox(self) -> str:
        """The inbox that its session or ST_AGENT names, else its own name. Empty if remote."""
        return "" if self.origin.machine else self.origin.inbox or self.name

    @property
    def has_own_channel(self) -> bool:
        return self.channel not in (None, KEYS, HOOK_REPLIES)

    @property
    def expires(self) -> bool:
        """Whether the agent is unlisted after a long silence, as there is no exit to wait for."""
        origin = self.origin
        watched = origin.session or (origin.process and not origin.shared)
        return bool(self.case.exit) or not watched

    def listed_requests(self) -> list[Request]:
        asker = {"agent": self.key, "name": self.name, "source": self.source}
        return [replace(request, **asker) for request in self.requests]

    def as_agent(self) -> Agent:
        case, origin = self.case, self.origin
        asked = self.requests[-1] if self.requests and case.state is State.WAITING else None
        tools = {State.WORKING: self.tool, State.ERROR: self.last_tool}
        message = ""
        if case.exit:
            message = f"{self.name} died in the middle of a turn: {case.exit.evidence}"
        elif case.state is State.ERROR:
            message = f"{self.name} {self.cause or causes.UNKNOWN}"
        elif case.hides_outcome:
            message = f"{self.name} has ended its turn, with an unknown outcome"
        elif asked:
            message = asked.summary(self.name)
        elif self.tool and case.state is State.WORKING:
            message = f"{self.name} uses {self.tool}"
        return Agent(
            key=self.key,
            id=self.id,
            host=origin.machine,
            name=self.name,
            source=self.source,
            session_id=self.session_id,
            session=origin.session or None,
            workspace=self.workspace,
            state=case.state,
            moment=f"{self.first:.3f}-{case.moment}",
            message=message,
            tool=asked.tool if asked else tools.get(case.state, ""),
            seen=iso(self.seen),
            expires=iso(self.seen + SILENCE) if self.expires else None,
            usage=self.usage,
            mail=self.mail,
            channel=self.channel,
            held=self.held,
            changes=self.changes,
            conflicts=self.conflicts,
            pull_request=self.pull_request,
        )

"""Why an agent has its state, witness by witness."""

from msgspec import Struct

from ding.session.info import SessionInfo
from petbridge.core.agents import State
from petbridge.core.times import iso
from petbridge.core.witnesses import Claim, Witness, winning_claim
from petbridge.witness.record import AgentRecord

_VIEWS = {
    "empty": "an empty input box",
    "draft": "a draft in the input box",
    "unknown": "not recognised",
}


class Statement(Struct):
    witness: Witness
    # None if the witness claims no state.
    state: State | None
    evidence: str
    time: str | None = None
    won: bool = False


def statements(record: AgentRecord, session: SessionInfo | None) -> list[Statement]:
    case, origin = record.case, record.origin
    winner = winning_claim(case)

    def statement(witness: Witness, claim: Claim | None, silence: str) -> Statement:
        if claim is None:
            return Statement(witness, None, silence)
        return Statement(claim.witness, claim.state, claim.evidence, iso(claim.at), claim is winner)

    outside = "" if origin.session else "it is not in a session"
    view = _VIEWS.get(session.view if session else "", "")
    # A claim stands until the next one, but the screen may have moved on.
    screen = case.screen if case.winner is Witness.SCREEN or not view else None
    return [
        *([statement(Witness.CHANNEL, case.channel, "")] if case.channel else []),
        statement(Witness.HOOKS, case.hooks, "none has fired"),
        statement(
            Witness.REPORT, case.report, "the program makes none" if origin.session else outside
        ),
        statement(Witness.SCREEN, screen, outside or view or "the session has ended"),
        statement(Witness.PROCESS, case.exit, _process(record)),
    ]


def _process(record: AgentRecord) -> str:
    origin = record.origin
    if origin.shared and origin.process:
        return f"a shared daemon is running, pid {origin.process.pid}"
    pid = origin.process.pid if origin.process else origin.session_pid
    return f"running, pid {pid}" if pid else "no known program is among the hook's ancestors"

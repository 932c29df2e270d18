"""The status file of each running Claude Code: `sessions/PID.json`, beside `projects`."""

from collections.abc import Iterator
from pathlib import Path

from petbridge.connectors.payload import Payload, text
from petbridge.connectors.records import read_whole


def folder_of(transcript: str) -> Path:
    """The settings folder of the Claude Code that writes this transcript."""
    return Path(transcript).parent.parent.parent


def processes(transcript: str) -> Iterator[tuple[int, Payload]]:
    for file in folder_of(transcript).glob("sessions/*.json") if transcript else ():
        if file.stem.isdecimal():
            yield int(file.stem), read_whole(str(file))


def has_terminal(conversation: str, transcript: str) -> bool:
    """Whether the conversation runs only in terminals. A headless run has another `entrypoint`."""
    running = (
        about for _, about in processes(transcript) if about.get("sessionId") == conversation
    )
    return {about.get("entrypoint") for about in running} == {"cli"}


def parked_in(conversation: str, transcript: str) -> str:
    """Returns the old id of a conversation that has moved to a background job, or "".

    The left arrow key in an empty input box makes that move. The new id starts with the job's id.
    """
    for _, about in processes(transcript):
        if (job := text(about.get("parkedJobId"))) and conversation.startswith(job):
            return text(about.get("sessionId"))
    return ""

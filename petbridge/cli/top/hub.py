"""What `top` asks of the hub. Every call blocks, so the loop makes it in a thread."""

import shlex
import subprocess
from pathlib import Path

from ding.errors import UserError
from ding.launch import module_command
from ding.mail.inbox import Inbox
from ding.mail.status import read_status, set_status
from petbridge import client
from petbridge.cli import listing
from petbridge.cli.answering import answer_request
from petbridge.cli.listing import Json
from petbridge.cli.named import SLOW_SECONDS, agent_path, caller
from petbridge.cli.top import actions
from petbridge.cli.top.choice import HubSnapshot
from petbridge.cli.top.preview import Content
from petbridge.mail.reached import reached_by_hub


def read_news() -> HubSnapshot:
    agents, unread = listing.read_hub()
    return HubSnapshot(agents, unread, client.call("GET", "/requests")["requests"])


def read_resumable() -> list[Json]:
    return list(client.call("GET", "/resumable")["agents"])


def read_preview(agent: Json, name: str, prefers_screen: bool) -> Content:
    """Fetch the agent's last turn or its screen as preferred, or the other if it has only one."""
    key, has_screen = agent["key"], listing.has_session(agent)
    has_turns = agent["title"] or (agent["sessionId"] and has_screen)
    wants_turn = has_turns and not (prefers_screen and has_screen)
    note = agent["message"] or "It has had no turn yet."
    try:
        if wants_turn and (turns := client.call("GET", agent_path(name, "/turns"))["turns"]):
            return Content(key, turn=turns[-1])
        if has_screen:
            return Content(key, screen=client.call("GET", agent_path(name, "/screen"))["rows"])
    except UserError as error:
        note = str(error)
    return Content(key, note=note)


def carry_out(errand: actions.HubAction) -> str:
    """Perform the action. Returns a sentence that says what was done."""
    match errand:
        case actions.Prompt(name, text, id):
            return _prompt(name, text, id)
        case actions.SendAnswer(id, answers, reason, decline):
            lists = [each if isinstance(each, str) else list(each) for each in answers]
            return answer_request(id, lists, "top", reason, decline=decline)
        case actions.Interrupt(name):
            done = client.call("POST", agent_path(name, "/interrupt"), timeout=SLOW_SECONDS)
            return f"Interrupted {name}. {done['note']}".strip()
        case actions.Stop(name):
            client.call("POST", agent_path(name, "/stop"), timeout=SLOW_SECONDS)
            return f"Stopped {name}."
        case actions.Start(arguments):
            return _command("start", "-d", *_words(arguments))
        case actions.Resume(name):
            return _command("resume", "-d", "--", name)
        case actions.MarkRead(ids):
            return f"Marked {listing.mark_read(ids)} as read."
        case actions.ToggleBusy(name, key):
            return _toggle_busy(name, key)
    raise AssertionError(errand)


def _prompt(name: str, text: str, id: str) -> str:
    body = {"text": text, "id": id} | caller()
    prompt = client.call("POST", agent_path(name, "/prompts"), body)["prompt"]
    return f"Queued for {name}: {prompt['held']}." if prompt["held"] else f"Prompted {name}."


def _words(arguments: str) -> list[str]:
    try:
        words = shlex.split(arguments)
    except ValueError as error:
        raise UserError(f"{error}.") from None
    return [str(Path.home() / word[2:]) if word.startswith("~/") else word for word in words]


def _command(*arguments: str) -> str:
    """Run a petbridge command as a subprocess, so that all its options and checks apply here."""
    result = subprocess.run(
        [*module_command("petbridge"), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    )
    if result.returncode:
        raise UserError(result.stderr.rpartition("Error: ")[2].strip() or result.stdout)
    return result.stdout + result.stderr


def _toggle_busy(name: str, key: str) -> str:
    reached = next((each for each in reached_by_hub() if each["key"] == key), None)
    if reached is None:
        raise UserError(f"{name} has no inbox on this machine.")
    inbox = Inbox(Path(reached["root"]), reached["inbox"])
    word = "available" if read_status(inbox).holds_mail else "busy"
    set_status(inbox, word)
    return f"{inbox.agent} is {word}."

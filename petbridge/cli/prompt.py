"""`petbridge prompt`. It loads neither Trio, Rich nor msgspec on its way to the hub."""

import os
import sys
import time
from urllib.parse import quote

import click

from ding.errors import UserError
from ding.text import shorten
from petbridge import client
from petbridge.cli import prompt_options, waiting
from petbridge.cli.named import Json, agent_path, caller, complete_running, print_content, tell
from petbridge.cli.output import json_option, print_json, print_table
from petbridge.core.ids import new_id
from petbridge.core.times import epoch, format_span

# The hub enforces a limit of 256 KiB. Read twice that, since CRLF line endings can double a text.
_MOST_READ = 2 * 256 * 1024 + 4
# How long to keep resending if the hub stops answering after the prompt may have reached it.
_RESEND_SECONDS = 30


def _complete_id(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
    try:
        path = agent_path(context.params.get("name") or "".join(context.args[:1]), "/prompts")
        prompts = client.call("GET", path, timeout=1)["prompts"]
    except UserError:
        return []
    return [prompt["id"] for prompt in prompts if prompt["id"].startswith(begun)]


@click.command()
@click.argument("name", shell_complete=complete_running)
@click.argument("text", metavar="[TEXT|-]", required=False)
@click.option("--wait", is_flag=True, help="Print this prompt's reply, and nothing else.")
@waiting.timeout_option
@click.option("--list", "listing", is_flag=True, help="List the prompts that still wait.")
@click.option("--withdraw", metavar="ID", shell_complete=_complete_id, help="Erase one of those.")
@click.option("--release", is_flag=True, help="Send the prompts that a failure holds back.")
@prompt_options.waiting_options
@prompt_options.check_option
@prompt_options.file_option
@json_option
def command(
    name: str,
    text: str | None,
    wait: bool,
    timeout: float | None,
    listing: bool,
    withdraw: str | None,
    release: bool,
    as_json: bool,
    **wished: object,
) -> None:
    """Give an agent its next turn, as soon as it is free. `-` reads standard input.

    With --wait it exits 0 when done, 1 on an error, an interrupt or an exit, 3 when the agent
    waits for you, and 124 at the timeout.
    """
    if (text is not None) + listing + (withdraw is not None) + release != 1:
        raise click.UsageError("Give one of TEXT, `-`, --list, --withdraw and --release.")
    if (wait and text is None) or (timeout is not None and not wait):
        raise click.UsageError("--timeout goes with --wait, and --wait with a prompt.")
    if text is None and any(wished.values()):
        raise click.UsageError("--after, --at, --check and --file go with a prompt.")
    path = agent_path(name, "/prompts")
    if release:
        return _release(name, as_json)
    if text is None:
        return _withdraw(path, withdraw, as_json) if withdraw else _list(name, path, as_json)
    text, deadline = prompt_text(text), waiting.deadline_after(timeout)
    prompt = _send(path, {"text": text, **wished})
    if not wait:
        return print_json(prompt) if as_json else _tell_queued(prompt)
    result = waiting.wait_for_outcome(name, f"{path}/{prompt['id']}", deadline)
    if as_json:
        print_json(result | {"id": prompt["id"]})
    else:
        print_content(result["reply"])
        tell(result["message"])
        if result["outcome"] in ("pending", "waiting"):
            tell(f"The prompt is still queued or running. `petbridge wait {name}` waits again.")
    sys.exit(waiting.exit_status(result))


def prompt_text(given: str) -> str:
    """Returns `given`, or the text of standard input if `given` is `-`."""
    data = sys.stdin.buffer.read(_MOST_READ) if given == "-" else os.fsencode(given)
    if len(data) >= _MOST_READ:
        raise UserError(
            "The prompt is over 256 KiB. Put the text in a file, and name the file in the prompt."
        )
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise UserError("A prompt must be UTF-8 text. Nothing was sent.") from None


def _send(path: str, asked: Json) -> Json:
    """Queue the prompt. Every retry has the same id, so the hub queues it only once."""
    body = asked | caller() | {"id": new_id(time.time())}
    reached, deadline = False, time.monotonic() + _RESEND_SECONDS
    while True:
        try:
            prompt: Json = client.call("POST", path, body, timeout=60)["prompt"]
            return prompt
        except client.HubDown as error:
            if not (reached := reached or error.reached):
                raise
            if time.monotonic() > deadline:
                raise UserError(
                    "The hub went away, and may have kept the prompt. Start it with "
                    "`petbridge run`, and look with --list before you send it again."
                ) from None
        time.sleep(0.1)


def _tell_queued(prompt: Json) -> None:
    click.echo(prompt["id"])
    why = f" It is held: {prompt['held']}. {prompt['fix']}".rstrip() if prompt["isHeld"] else ""
    tell(f"Queued for {prompt['name']}.{why}")


def _release(name: str, as_json: bool) -> None:
    released = client.call("POST", agent_path(name, "/release"), caller())
    if as_json:
        return print_json(released)
    count = released["count"]
    return tell(f"Released {count} prompt{'s' * (count != 1)} of {released['name']}.")


def _list(name: str, path: str, as_json: bool) -> None:
    prompts = client.call("GET", path)["prompts"]
    if as_json:
        return print_json(prompts)
    if not prompts:
        return tell(f"No prompt waits for {name}.")
    rows = (
        (p["id"], format_span(time.time() - epoch(p["at"])), shorten(p["text"], 40), p["held"])
        for p in prompts
    )
    print_table(("id", "for", "prompt", "held"), rows)
    return tell(prompts[0]["fix"])


def _withdraw(path: str, id: str, as_json: bool) -> None:
    prompt = client.call("POST", f"{path}/{quote(id, safe='', errors='replace')}/withdraw")
    if as_json:
        return print_json(prompt["prompt"])
    return click.echo("Withdrawn.")

"""`petbridge answer`."""

import click

from petbridge.cli.answering import answer_request, id_argument, list_open
from petbridge.cli.output import json_option, print_json


def _complete(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
    """Complete an ANSWER from the options of the next unanswered question."""
    place = len(context.params.get("answers") or ())
    for asked in list_open("request"):
        if asked["id"] == context.params.get("id"):
            each = [question["options"] for question in asked["questions"]] or [["allow", "deny"]]
            options = each[place] if place < len(each) else []
            return [one for one in options if one.lower().startswith(begun.lower())]
    return []


@click.command()
@id_argument("request")
@click.argument("answers", metavar="ANSWER...", nargs=-1, shell_complete=_complete)
@click.option("--reason", default="", help="Why you deny or decline, up to 2000 characters.")
@click.option("--decline", is_flag=True, help="Leave a question unanswered.")
@json_option
def command(id: str, answers: tuple[str, ...], reason: str, decline: bool, as_json: bool) -> None:
    """Answer one request. ID is from `petbridge requests`, or the name of an agent with just one.

    A permission or a plan takes allow or deny. Otherwise give one ANSWER for each question: an
    option's label or number, or your own words. Where several may be chosen, join them: 1,3.
    """
    if bool(answers) == decline:
        raise click.UsageError("Give an ANSWER, or --decline, and not both.")
    done = answer_request(id, answers, "shell", reason, decline=decline)
    if as_json:
        print_json({"ok": True, "id": id.strip().lower()})
    else:
        click.echo(done)

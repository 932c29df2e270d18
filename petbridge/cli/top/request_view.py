"""Laying a request out as lines for the panel. No I/O."""

import functools

from ding.text import visible
from petbridge.cli.cells import Line, Styled, chop, wrap
from petbridge.cli.listing import Json
from petbridge.cli.top.form import Form
from petbridge.cli.top.preview import PROSE_WIDTH, prose

_TITLES = {"question": "has a question", "plan": "has a plan", "menu": "shows a menu"}
# Each quoted line starts with a bar, so that it cannot pass for one of ours.
_BAR = Styled("| ", "yellow")


def title(request: Json) -> str:
    asks = _TITLES.get(request["kind"], f"asks to use {request['tool'] or 'a tool'}")
    return visible(f"{request['name']} {asks}")


def lines(request: Json, form: Form | None, width: int) -> tuple[list[Line], range | None]:
    """Returns all the request's lines, and the range of those of the option under the cursor."""
    body: list[Line] = []
    if request["cwd"] and request["kind"] == "permission":
        body += [[Styled(piece, "dim")] for piece in chop(visible(f"in {request['cwd']}"), width)]
    if request["detail"]:
        body += _quoted(request["detail"], width - 2, is_prose=request["kind"] != "permission")
    cursor = None
    if request["questions"]:
        form = form or Form(request)
        width = min(width, PROSE_WIDTH)
        count = len(request["questions"])
        number = f"({form.place + 1} of {count}) " if count > 1 else ""
        body += prose(number + form.question["text"], width, "bold")
        for row, option in enumerate(_options(form, width)):
            if row == form.cursor:
                cursor = range(len(body), len(body) + len(option))
            body += option
    if not request["answerable"]:
        body += prose(request["where"], width, "red")
    return body, cursor


@functools.lru_cache(maxsize=2)
def _quoted(detail: str, width: int, is_prose: bool) -> list[Line]:
    """A command is never broken at its spaces, which would hide how many there are."""
    split, width = (wrap, min(width, PROSE_WIDTH)) if is_prose else (chop, width)
    shown = visible(detail, keep="\n").split("\n")
    return [[_BAR, Styled(piece)] for line in shown for piece in split(line, width)]


def _options(form: Form, width: int) -> list[list[Line]]:
    question = form.question
    labels = list(question["options"])
    if question["freeText"] and labels:
        labels.append("(your own words)")
    options = []
    for row, label in enumerate(labels):
        box = ""
        if question["multiple"]:
            is_own = row == len(question["options"]) and form.editor.text.strip()
            box = "[x] " if row in form.ticked or is_own else "[ ] "
        lead = f"{'>' if row == form.cursor else ' '} {row + 1}. {box}"
        room = max(2, width - len(lead))
        first, *rest = prose(label, room, "bold cyan" if row == form.cursor else "")
        for description in filter(None, question["descriptions"][row : row + 1]):
            rest += prose(description, room, "dim")
        options.append([[Styled(lead), *first], *([Styled(" " * len(lead)), *r] for r in rest)])
    return options


def hint(request: Json, form: Form | None) -> str:
    if not request["answerable"]:
        return "enter go there"
    if request["kind"] == "plan":
        return "y approve  n send back  N with a reason"
    if request["kind"] == "permission":
        return "y allow  n deny  N deny with a reason"
    if form is None:
        return "tab or 1-9 answer" + ("  N decline" if request["kind"] == "question" else "")
    hints = ["enter send" if form.is_last else "enter next", "esc back"]
    hints += ["space tick"] * (form.question["multiple"] and not form.is_typing)
    return "  ".join([*hints, "↑↓ choose", *["← previous"] * bool(form.place)])

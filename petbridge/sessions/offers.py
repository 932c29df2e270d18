"""Turning a dialog on a screen into a request's content, and an answer into one of its options."""

import re
from typing import NamedTuple

from ding.terminal.menu import Menu
from petbridge.core.requests import Answer, Content, Kind, Question

# Full labels of options that agree only once, so that `allow` can never grant a lasting rule.
_YES = {
    Kind.PERMISSION: re.compile(r"(?i)(yes|yes, proceed|(yes, )?allow once)( \(\w\))?"),
    Kind.PLAN: re.compile(r"Yes, implement this plan"),
}
_NO = re.compile(r"(?i)(no|deny)(,| \(|$)(?!.*(always|never|again|future|session))")


class Offer(NamedTuple):
    kind: Kind
    content: Content
    # The index of the option that each verdict or label stands for.
    indexes: dict[str, int]

    def index_for(self, answer: Answer) -> int:
        return self.indexes[answer.choices[0][0] if self.kind is Kind.MENU else answer.verdict]


def offer_of(menu: Menu, kind: Kind, told: Content) -> Offer:
    """Offer `menu` as `kind` if it has one clear yes and one clear no, and otherwise as a menu.

    `told` is the request's content according to a hook or the transcript. It may be empty.
    """
    numbered = list(enumerate(menu.options))
    # In a permission dialog, an option's description may really be the rest of a wrapped label.
    whole = [(n, one) for n, one in numbered if kind is Kind.PLAN or not one.description]
    yes = [n for n, one in whole if kind in _YES and _YES[kind].fullmatch(one.label)]
    no = [n for n, one in numbered if _NO.match(" ".join(one).strip())]
    if len(yes) == len(no) == 1:
        is_sure = told.detail and (kind is Kind.PLAN or _shows(menu, told.detail))
        content = told if is_sure else Content("\n".join(menu.lines))
        return Offer(kind, content, {"allow": yes[0], "deny": no[0]})
    plan = told.detail if kind is Kind.PLAN else ""
    lines = list(menu.lines) or ["Choose one."]
    text = lines.pop(-1 if lines[-1].endswith(("?", ":")) else 0).strip()
    labels, descriptions = zip(*menu.options, strict=True)
    question = Question(text, labels, False, descriptions if any(descriptions) else (), False)
    content = Content(plan or "\n".join(lines).strip("\n"), (question,))
    return Offer(Kind.MENU, content, {label: n for n, label in enumerate(labels)})


def _shows(menu: Menu, detail: str) -> bool:
    """Whether the dialog shows `detail`: its first line as whole rows, and the rest anywhere."""
    first, *rest = detail.split("\n")
    rows = [_squeezed(row).removeprefix("$") for row in menu.lines]
    runs = {"".join(rows[top:end]) for top in range(len(rows)) for end in range(len(rows) + 1)}
    values = (_squeezed(line.partition(": ")[2] or line) for line in rest)
    return bool(first) and _squeezed(first) in runs and all(one in menu.wording for one in values)


def _squeezed(text: str) -> str:
    return "".join(text.split())

"""Builds an `Answer` from what a person typed or chose, and checks that it fits the request."""

from collections.abc import Sequence

from ding.text import shorten, visible
from petbridge.core.requests import Answer, Content, Kind, Question, Verdict
from petbridge.core.untrusted import BadInput

# For one question: a list of labels or texts, taken as they are; an option's number, from 1; or
# text as a person types it, which may be a label, a number, or several of those with commas.
Given = list[str] | int | str

_VERDICTS: dict[str, Verdict] = {"allow": "allow", "deny": "deny"}


def fit(kind: Kind, content: Content, given: Sequence[Given], surface: str, reason: str) -> Answer:
    """Returns `given` as an Answer, or raises BadInput that says which answers are valid."""
    if kind in (Kind.PERMISSION, Kind.PLAN):
        word = given[0] if len(given) == 1 else ""
        if verdict := _VERDICTS.get(str(word).strip().lower()):
            return Answer(verdict, surface, reason)
        raise BadInput(f"This is a {kind}: answer allow or deny.")
    if len(given) != len(content.questions):
        asked = len(content.questions)
        raise BadInput(
            f"It asks {asked} question{'s' * (asked != 1)}, and {len(given)} answers were given. "
            "Give one for each, in order, with quotes around one that has spaces."
        )
    if reason:
        raise BadInput(f"A reason goes with a permission, a plan or a refusal, not a {kind}.")
    return Answer("allow", surface, choices=tuple(map(_choose, content.questions, given)))


def _choose(question: Question, given: Given) -> tuple[str, ...]:
    if isinstance(given, list):
        # Labels are shown with control characters escaped, so they come back in that form.
        labels = {visible(option): option for option in question.options}
        chosen = [labels.get(one, one) for one in given]
    else:
        chosen = _as_typed(question, str(given).strip(), is_number=isinstance(given, int))
    chosen = list(dict.fromkeys(chosen))
    about = repr(shorten(question.text, 60))
    if not chosen or not all(one.strip() for one in chosen):
        raise BadInput(f"The answer to {about} is empty.")
    if len(chosen) > 1 and not question.multiple:
        raise BadInput(f"{about} takes one answer, not {len(chosen)}.")
    if not question.free_text and any(one not in question.options for one in chosen):
        raise BadInput(f"{about} takes only its options: {_numbered(question)}.")
    return tuple(chosen)


def _as_typed(question: Question, typed: str, *, is_number: bool) -> list[str]:
    if not is_number and (label := _labelled(question, typed)):
        return [label]
    parts = [part.strip() for part in typed.split(",")]
    if is_number or (question.options and all(part.isdecimal() for part in parts)):
        named = [None if is_number else _labelled(question, part) for part in parts]
        return [label or _at(question, part) for label, part in zip(named, parts, strict=True)]
    found = [_labelled(question, part) or _number_of(question, part) for part in parts]
    return [one for one in found if one] if all(found) else [typed]


def _labelled(question: Question, typed: str) -> str | None:
    if typed in question.options:
        return typed
    alike = [one for one in question.options if visible(one).casefold() == typed.casefold()]
    return alike[0] if len(alike) == 1 else None


def _number_of(question: Question, typed: str) -> str | None:
    return {str(n): option for n, option in enumerate(question.options, 1)}.get(typed)


def _at(question: Question, typed: str) -> str:
    """Returns the option with this number. An unknown number is taken as a typo, not free text."""
    if (option := _number_of(question, typed)) is None:
        about = repr(shorten(question.text, 60))
        raise BadInput(f"{about} has no option {typed[:20]}. It has {_numbered(question)}.")
    return option


def _numbered(question: Question) -> str:
    options = enumerate(question.options, 1)
    return ", ".join(f"{n} ({shorten(option, 40)})" for n, option in options) or "none"

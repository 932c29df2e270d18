"""Finding text in the prompts, replies and commands of all conversations. It keeps no copy."""

import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

import stringzilla

from ding.errors import UserError
from petbridge.archive.known import Found, Known
from petbridge.connectors import history, records, registry
from petbridge.connectors.archives import is_called
from petbridge.core.times import iso
from petbridge.core.usage import Hit

MAX_QUERY = 1000
_BLOCK = 1 << 18
_AROUND = 60
_LOWER_CASE = bytes(range(256)).lower()


class Query:
    def __init__(self, text: str, *, is_regex: bool) -> None:
        if not text.strip() or len(text) > MAX_QUERY:
            raise UserError(f"The text to find must have 1 to {MAX_QUERY} characters.")
        text = unicodedata.normalize("NFC", text)
        try:
            self.pattern = re.compile(text if is_regex else re.escape(text), re.IGNORECASE)
        except (re.error, RecursionError, OverflowError) as error:
            raise UserError(f"That is no regular expression: {error}.") from None
        self._needles = () if is_regex else _needles(text)

    def may_be_in(self, path: str) -> bool:
        """A quick check of the file's raw bytes, which is far faster than parsing its turns."""
        if not self._needles:
            return True
        longest = max(map(len, self._needles))
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            offset = 0
            while block := os.pread(file.fileno(), _BLOCK + longest, offset):
                lowered = stringzilla.translate(block, _LOWER_CASE)
                if any(stringzilla.contains(lowered, needle) for needle in self._needles):
                    return True
                offset += _BLOCK
        return False


def _needles(text: str) -> tuple[bytes, ...]:
    """Returns lower-case byte strings, at least one of which is in any file that has `text`.

    That holds however the file's JSON escapes the text.
    """
    if len(plain := max(re.findall(r"[0-9A-Za-z_ .,:;()-]+", text), key=len, default="")) >= 3:
        return (plain.lower().encode(),)
    if not (letters := max(re.findall(r"[^\x00-\x7f]+", text), key=len, default="")[:2]):
        return ()
    cased = map("".join, product(*({c, c.lower(), c.upper()} for c in letters)))
    forms = {unicodedata.normalize(form, each) for each in cased for form in ("NFC", "NFD")}
    spellings = {s for each in forms for s in (each, json.dumps(each)[1:-1])}
    return tuple(each.encode(errors="replace").lower() for each in spellings)


def search(
    home: Path,
    query: Query,
    since: float,
    project: str,
    advance: Callable[[int, int], None],
    skipped: Counter[str],
) -> Iterator[Hit]:
    """Yields a hit for each matching turn: newest conversation first, then newest turn first."""
    known, seen = Known(home), set[object]()
    found = [each for each in known.conversations() if each.saved.changed >= since]
    wanted = known.project_of(project) if os.path.isabs(project) else project
    for place, each in enumerate(found):
        advance(place, len(found))
        if not (each.saved.part or query.may_be_in(each.saved.path)):
            continue
        about = each.archive.about(each.saved)
        own = known.project_of(about.folder)
        if about.is_subagent or not is_called(own, wanted):
            continue
        with records.reading_whole(skipped):
            hits = list(_hits_in(known, each, about.conversation, own, query, since))
        # A fork repeats its parent's turns, and a rewind leaves a conversation in two files.
        for hit in hits:
            if (key := (hit.source, hit.id, hit.time, hit.excerpt)) not in seen:
                seen.add(key)
                yield hit


def _hits_in(
    known: Known, found: Found, conversation: str, project: str, query: Query, since: float
) -> Iterator[Hit]:
    connector = registry.find(found.source)
    if not (connector and (source := connector.history(conversation, found.saved.path))):
        return
    matches, count = [], 0
    for count, turn in enumerate(history.turns_of(source.entries()), 1):
        if not 0 < turn.updated < since and (match := _match_in(turn, query)):
            matches.append((count, turn.id, turn.at, *match))
    run = known.runs.get((found.source, conversation))
    numbers = {t.vendor_id: t.number for t in known.turns(0, run.agent)} if run and matches else {}
    handle = run.name if run and known.latest[run.name] is run else conversation
    for back, id, at, kind, excerpt in matches:
        yield Hit(
            name=run.name if run else conversation,
            source=found.source,
            conversation=conversation,
            project=project,
            turn=numbers.get(id, count - back + 1),
            id=id,
            back=back,
            time=iso(at) if at else None,
            kind=kind,
            excerpt=excerpt,
            command=f"petbridge read {handle} --turns {back}",
        )


def _match_in(turn: history.Turn, query: Query) -> tuple[str, str] | None:
    commands = (("command", action.detail) for action in turn.actions)
    for kind, said in (
        ("prompt", turn.prompt),
        ("reply", turn.reply),
        *commands,
        *(("reply", each) for each in turn.asides),
    ):
        if match := query.pattern.search(text := unicodedata.normalize("NFC", said)):
            start, end = (
                max(0, match.start() - _AROUND),
                min(match.end(), match.start() + 200) + _AROUND,
            )
            return kind, "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (
                end < len(text)
            )
    return None

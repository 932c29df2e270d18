"""Changing TOML text only where its data changes."""

import contextlib
import difflib
import tomllib
from typing import Any

import tomlkit


def patch(text: str, new: dict[str, Any]) -> str:
    old = tomllib.loads(text)
    # At the end where it can be: tomlkit would put a table between another and its comment.
    ending = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    appended = text + ending + tomlkit.dumps(_additions(old, new))
    with contextlib.suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(appended) == new:
            return appended
    document = tomlkit.parse(text)
    _update(document, old, new)
    return _with_comments(text, tomlkit.dumps(document))


def _additions(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return {k: _additions(old.get(k), v) for k, v in new.items() if old.get(k) != v}
    return new[len(old) :] if isinstance(old, list) and isinstance(new, list) else new


def _update(item: Any, old: Any, new: Any) -> None:
    if isinstance(old, list) and len(old) != len(new):
        for place in reversed(range(len(old))):
            if old[place] not in new or old[:place].count(old[place]) >= new.count(old[place]):
                del item[place]
        for value in new[len(item) :]:
            item.append(value)
        return
    before, after = (dict(enumerate(v)) if isinstance(v, list) else v for v in (old, new))
    for key in before.keys() - after.keys():
        del item[key]
    for key, value in after.items():
        if before.get(key) == value:
            continue
        if isinstance(value, dict | list) and type(before.get(key)) is type(value):
            _update(item[key], before[key], value)
        else:
            item[key] = value


def _with_comments(old: str, new: str) -> str:
    """tomlkit takes the comments below a table away with it, though they head the next one."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    lines = []
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        lines += after[new_start:new_end]
        if change != "equal":
            lines += [line for line in before[start:end] if line.lstrip().startswith("#")]
    text = "".join(lines).rstrip("\n")
    return text and text + "\n"

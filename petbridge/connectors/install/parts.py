"""The kinds of thing that a connector installs. Each works on a document's data, with no I/O."""

import copy
import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from petbridge.connectors.install.documents import Data, Document, Syntax
from petbridge.connectors.install.setup import Setup, is_our_command
from petbridge.connectors.payload import at, items
from petbridge.settings.bundled import bundled

_PREDECESSORS = re.compile(r"pet-claude-hook|/src/claude-hook\.js|unipet", re.IGNORECASE)


class Feature(StrEnum):
    HOOKS = "hooks"
    MCP = "mcp"
    STATUS_LINE = "status-line"
    TASKS = "tasks"


@dataclass
class Part:
    document: Document
    keys: Sequence[str]
    value: Any
    _: KW_ONLY
    feature: Feature = Feature.HOOKS

    def add(self, data: Data) -> None:
        pass

    def remove(self, data: Data) -> None:
        pass

    def present(self, data: Data) -> bool:
        return False

    def warnings(self, data: Data) -> Iterator[str]:
        return iter(())

    def _reach(self, data: Data, keys: Sequence[str], kind: type) -> Any:
        """The table or list at `keys`, made if it is missing."""
        found: Any = data
        for depth, key in enumerate(keys, 1):
            wanted = kind if depth == len(keys) else dict
            if found.get(key) is None:
                found[key] = wanted()
            found = found[key]
            if not isinstance(found, wanted):
                shape = "a list" if wanted is list else "a table of settings"
                raise self.document.refusal(f"{'.'.join(keys[:depth])} should be {shape}")
        return found

    def _drop(self, data: Data) -> None:
        """Delete what is at `keys`, and the tables that this leaves empty."""
        for depth in reversed(range(len(self.keys))):
            parent = at(data, *self.keys[:depth])
            del parent[self.keys[depth]]
            if parent:
                break


class OwnedKey(Part):
    """A key that petbridge owns. Settings that the user adds below it stay until it is removed."""

    def add(self, data: Data) -> None:
        _merge(self._reach(data, self.keys[:-1], dict), {self.keys[-1]: self.value})

    def remove(self, data: Data) -> None:
        if self.present(data):
            self._drop(data)

    def present(self, data: Data) -> bool:
        return at(data, *self.keys) is not None


class Item(Part):
    """One item in a shared list. It is appended, and keeps its position on later installs."""

    def is_ours(self, item: Any) -> bool:
        return bool(item == self.value)

    def add(self, data: Data) -> None:
        if not self.present(data):
            self._reach(data, self.keys, list).append(self.value)

    def remove(self, data: Data) -> None:
        if self.present(data):
            shared = at(data, *self.keys)
            shared[:] = [item for item in shared if not self.is_ours(item)]
            if not shared:
                self._drop(data)

    def present(self, data: Data) -> bool:
        return any(map(self.is_ours, items(at(data, *self.keys))))


class AllowListed(Item):
    """An item of an allow list. Not added to a missing or empty list, which allows everything."""

    def add(self, data: Data) -> None:
        if at(data, *self.keys):
            super().add(data)


class HookItem(Item):
    """One hook, in a list that all events share."""

    def is_ours(self, item: Any) -> bool:
        return _is_our_hook(item) and item.get("event") == self.value["event"]

    def add(self, data: Data) -> None:
        super().add(data)
        next(filter(self.is_ours, at(data, *self.keys))).update(self.value)

    def warnings(self, data: Data) -> Iterator[str]:
        for hook in items(at(data, *self.keys)):
            yield from _predecessors(self.document, hook)


class HookGroup(Item):
    """One hook, in an event's list of groups. The user may have put theirs in the same group."""

    def is_ours(self, item: Any) -> bool:
        return any(map(_is_our_hook, items(at(item, "hooks"))))

    def add(self, data: Data) -> None:
        groups = self._reach(data, self.keys, list)
        if ours := [hook for g in groups for hook in items(at(g, "hooks")) if _is_our_hook(hook)]:
            ours[0].update(self.value)
        else:
            groups.append({"hooks": [self.value]})

    def remove(self, data: Data) -> None:
        for group in filter(self.is_ours, items(at(data, *self.keys))):
            if theirs := [hook for hook in group["hooks"] if not _is_our_hook(hook)]:
                group["hooks"] = theirs
        super().remove(data)

    def warnings(self, data: Data) -> Iterator[str]:
        for group in items(at(data, *self.keys)):
            for hook in items(at(group, "hooks")):
                yield from _predecessors(self.document, hook)


class OffSwitch(Part):
    """A user's setting that disables our hooks if it is, or lists, `value`. Only warned about."""

    def warnings(self, data: Data) -> Iterator[str]:
        found = at(data, *self.keys)
        if found is self.value or self.value in items(found):
            setting = f"{'.'.join(self.keys)} = {json.dumps(found, default=str)}"
            yield f"The hooks will not run while {self.document.path} has {setting}."


def _predecessors(document: Document, hook: object) -> Iterator[str]:
    if not _is_our_hook(hook) and (old := _PREDECESSORS.search(str(at(hook, "command")))):
        yield (
            f"{document.path} also runs {old[0].rpartition('/')[2]}, which reports the same "
            "events. Delete those entries, or they may show twice."
        )


def own_file(path: Path, text: str, feature: Feature = Feature.HOOKS) -> Part:
    return OwnedKey(Document(path, Syntax.TEXT), ["text"], text, feature=feature)


def plugin(name: str, folder: Path, setup: Setup, source: str = "") -> list[Part]:
    """The files of hooks/plugins/NAME, with the hook script's path filled in.

    A plugin that serves several vendors is also given `source`, the connector's name.
    """
    parts = []
    for path, text in _bundled_files(f"plugins/{name}"):
        script = str(setup.script)
        quoted = (
            shlex.quote(script) if path.suffix == ".sh" else json.dumps(script, ensure_ascii=False)
        )
        filled = text.replace("@SOURCE@", source).replace('"@SCRIPT@"', quoted)
        parts.append(own_file(folder / path, filled))
    return parts


def skills(folder: Path) -> list[Part]:
    return [own_file(folder / path, text, Feature.TASKS) for path, text in _bundled_files("skills")]


def servers(document: Document, keys: Sequence[str], mail: Data, tasks: Data) -> list[Part]:
    """Two MCP entries, so that approving the mail tools never approves delegation."""
    return [
        OwnedKey(document, [*keys, "petbridge"], mail, feature=Feature.MCP),
        OwnedKey(document, [*keys, "petbridge-tasks"], tasks, feature=Feature.TASKS),
    ]


def _bundled_files(name: str) -> Iterator[tuple[Path, str]]:
    top = bundled("hooks") / name
    for file in sorted(top.rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            yield file.relative_to(top), file.read_text(encoding="utf-8")


def _is_our_hook(hook: object) -> bool:
    return is_our_command(at(hook, "command"))


def _merge(table: Data, ours: Data) -> None:
    for key, value in ours.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _merge(table[key], value)
        else:
            table[key] = copy.deepcopy(value)

"""Changing YAML text only where its data changes: a line at a time, at the end of a block."""

import copy
import functools
from typing import Any

import yaml

Edit = tuple[int, int, str]


def load(text: str) -> Any:
    return copy.deepcopy(_parse(text))


@functools.lru_cache(maxsize=2)
def _parse(text: str) -> Any:
    """Cached, since parsing YAML is slow and one command reads the same text many times."""
    try:
        data = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    return {} if data is None else data


def patch(text: str, new: Any) -> str:
    text = text if text.endswith("\n") or not text else text + "\n"
    root = yaml.compose(text, yaml.SafeLoader)
    if root is None:
        return text + _block(new, 0)
    if getattr(root, "flow_style", True):
        return text[: root.start_mark.index] + _block(new, 0) + text[_line_end(text, root) :]
    edits = sorted(_edits(text, root, load(text), new), key=lambda edit: edit[:2])
    for start, end, replacement in reversed(edits):
        text = text[:start] + replacement + text[end:]
    return text


def _edits(text: str, node: Any, old: Any, new: Any) -> list[Edit]:
    """`node` is a mapping or a list in block style, and so is `new`."""
    edits: list[Edit] = []
    if isinstance(new, list):
        for item, value in zip(node.value, old, strict=True):
            if value not in new:
                edits.append((_line_start(text, item), _line_end(text, item), ""))
        added: Any = [value for value in new if value not in old]
    else:
        for key, item in node.value:
            before, after = old.get(key.value), new.get(key.value)
            if key.value not in old or (key.value in new and before == after):
                continue
            if key.value not in new:
                edits.append((_line_start(text, key), _line_end(text, item), ""))
            elif after and type(before) is type(after) and not getattr(item, "flow_style", True):
                edits += _edits(text, item, before, after)
            else:
                flow = yaml.safe_dump(after, default_flow_style=True, width=2**16).splitlines()[0]
                start, end = item.start_mark.index, item.end_mark.index
                edits.append((start, end, flow if end > start else f" {flow}"))
        added = {key: value for key, value in new.items() if key not in old}
    if added:
        first = text[_line_start(text, node) :]
        end = _line_end(text, node)
        edits.append((end, end, _block(added, len(first) - len(first.lstrip(" ")))))
    return edits


def _line_start(text: str, node: Any) -> int:
    return text.rfind("\n", 0, node.start_mark.index) + 1


def _line_end(text: str, node: Any) -> int:
    """The offset after the last line of `node`'s last value.

    A block's own end mark is no use: it lies past the comments above the next block.
    """
    while not getattr(node, "flow_style", True):
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return text.index("\n", node.end_mark.index - 1) + 1


def _block(value: Any, margin: int) -> str:
    return "".join(" " * margin + line for line in yaml.safe_dump(value).splitlines(keepends=True))

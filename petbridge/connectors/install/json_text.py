"""Changing JSON text only where its data changes, so that layout and comments stay.

It also reads what some agents allow beyond JSON: comments, trailing commas, and JSON5's bare
keys and single quotes.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

_GAP = re.compile(r"(?:\s+|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_SCALAR = re.compile(r""""(?:[^"\\\n]+|\\.)*+"|'(?:[^'\\\n]+|\\.)*+'|[\w$+.-]+""", re.DOTALL)
_JSON5_NUMBER = re.compile(r"[+-]?(0[xX][\da-fA-F]+|[\d.]+([eE][+-]?\d+)?|Infinity|NaN)")
_STRICT = json.JSONDecoder(parse_constant=str)
_INDENT = re.compile(r"^[ \t]+(?=[\"'\w])", re.MULTILINE)

Edit = tuple[int, int, str]


@dataclass
class _Node:
    start: int
    end: int
    value: Any
    # For plain JSON, children are parsed lazily, only along the path to a change.
    children: list["_Node"] = field(default_factory=list)
    # Set on a child node: its key, the offset where the key starts, and that of the comma after it.
    key: str | None = None
    head: int = 0
    comma: int | None = None


def load(text: str) -> Any:
    return _parse(text).value


def patch(text: str, new: Any) -> str:
    root = _parse(text)
    found = _INDENT.search(text)
    on_one_line = root.value and "\n" not in text[root.start : root.end]
    indent = None if on_one_line else found[0] if found else "  "
    # Apply edits from the end, so earlier offsets stay valid. The sort keeps insertions in order.
    edits = sorted(_edits(text, root, new, indent), key=lambda edit: edit[:2])
    for start, end, replacement in reversed(edits):
        text = text[:start] + replacement + text[end:]
    return text


def _parse(text: str) -> _Node:
    root = _value(text, _skip(text, 0))
    if (rest := _skip(text, root.end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, rest)
    return root


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _value(text: str, start: int, is_key: bool = False) -> _Node:
    if not is_key and text.startswith(("{", "["), start):
        try:
            value, end = _STRICT.raw_decode(text, start)
        except ValueError:
            return _container(text, start)
        return _Node(start, end, value)
    match = _SCALAR.match(text, start)
    word = match[0] if match else ""
    try:
        value = json.loads(word, parse_constant=str)
    except ValueError:
        if not (word.startswith(("'", '"')) or (word and is_key) or _JSON5_NUMBER.fullmatch(word)):
            raise json.JSONDecodeError("Expecting value", text, start) from None
        value = word.strip("'\"")  # Approximate, but this value is never written back.
    return _Node(start, start + len(word), value)


def _container(text: str, start: int) -> _Node:
    closer = "}" if text[start] == "{" else "]"
    children: list[_Node] = []
    at = _skip(text, start + 1)
    while not text.startswith(closer, at):
        if children and children[-1].comma is None:
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, at)
        head, key = at, None
        if closer == "}":
            name = _value(text, at, is_key=True)
            key, at = str(name.value), _skip(text, name.end)
            if not text.startswith(":", at):
                raise json.JSONDecodeError("Expecting ':'", text, at)
            at = _skip(text, at + 1)
        child = _value(text, at)
        child.head, child.key = head, key
        children.append(child)
        at = _skip(text, child.end)
        if text.startswith(",", at):
            child.comma, at = at, _skip(text, at + 1)
    value = {c.key: c.value for c in children} if closer == "}" else [c.value for c in children]
    return _Node(start, at + 1, value, children)


def _edits(text: str, node: _Node, new: Any, indent: str | None) -> list[Edit]:
    if node.value == new:
        return []
    if type(node.value) is not type(new) or not isinstance(new, dict | list):
        return [(node.start, node.end, _dump(new, indent, _margin(text, node.start)))]
    node.value = None  # Free the value: the children hold the same data.
    node.children = node.children or _container(text, node.start).children
    kept, added = _match(node, new)
    edits = [edit for child, value in kept for edit in _edits(text, child, value, indent)]
    return edits + _members(text, node, [child for child, _ in kept], added, indent)


def _match(node: _Node, new: Any) -> tuple[list[tuple[_Node, Any]], list[tuple[str, Any]]]:
    """Returns the kept children with their new values, and the additions as (key text, value)."""
    if isinstance(new, dict):
        # With duplicate keys the last one counts, and earlier ones are left as they are.
        last = {child.key: child for child in node.children}
        staying = (child for child in node.children if child.key in new)
        kept = [(c, new[c.key] if last[c.key] is c else c.value) for c in staying]
        return kept, [(f"{_dump(k, None, '')}: ", v) for k, v in new.items() if k not in last]
    if len(new) == len(node.children):
        return list(zip(node.children, new, strict=True)), []
    kept = []
    for child in node.children:
        if new[len(kept) : len(kept) + 1] == [child.value]:
            kept.append((child, child.value))
    return kept, [("", value) for value in new[len(kept) :]]


def _members(
    text: str, node: _Node, kept: list[_Node], added: list[tuple[str, Any]], indent: str | None
) -> list[Edit]:
    """Drop the children that are not kept, append the new ones, and set the commas right."""
    edits: list[Edit] = []
    staying = {child.start for child in kept}
    for child in node.children:
        if child.start not in staying:
            before = _back(text, child.head)
            # Keep the line break that ends a `//` comment above, or it would swallow what follows.
            follows_comment = "//" in text[text.rfind("\n", 0, before) + 1 : before]
            shares_line = text[child.end :].partition("\n")[0].strip(", \t\r")
            edits.append((child.head if follows_comment and shares_line else before, child.end, ""))
            if child.comma is not None:
                edits.append((child.comma, child.comma + 1, ""))

    trailing_comma = bool(node.children) and node.children[-1].comma is not None
    if kept and kept[-1].comma is None and added:
        edits.append((kept[-1].end, kept[-1].end, ","))
    elif kept and kept[-1].comma is not None and not added and not trailing_comma:
        edits.append((kept[-1].comma, kept[-1].comma + 1, ""))

    if added:
        spread = "\n" in text[node.start : node.end]
        margin = _margin(text, node.start)
        inner = margin + (indent or "")
        if node.children and "\n" in text[node.start : node.children[0].head]:
            inner = _margin(text, node.children[0].head)
        if spread or (indent and not node.children):
            lines = [f"\n{inner}{key}{_dump(value, indent, inner)}" for key, value in added]
        else:
            lines = [f" {key}{_dump(value, None, '')}" for key, value in added]
        opened_up = "" if spread or node.children or not indent else f"\n{margin}"
        end = _back(text, node.end - 1)
        edits.append((end, end, ",".join(lines) + "," * trailing_comma + opened_up))
    return edits


def _back(text: str, at: int) -> int:
    """Where the white space before `at` starts."""
    while text[at - 1].isspace():
        at -= 1
    return at


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip())]


def _dump(value: Any, indent: str | None, margin: str) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", f"\n{margin}")

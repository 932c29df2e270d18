"""Converting plain values to settings. Errors name the key, and suggest the nearest valid name."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from petbridge.core.times import parse_span
from petbridge.settings.fields import Secret, Span, Table

T = TypeVar("T", bound=Table)


class BadSetting(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}" if key else problem)


def read_table(kind: type[T], values: object, key: str, folder: Path) -> T:
    """Convert `values` to a table of type `kind`. Relative paths start at `folder`."""
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    read = {}
    for name, value in _lower_keys(values, key).items():
        inner = f"{key}.{name}" if key else name
        if name not in fields:
            raise BadSetting(inner, f"unknown key. {_suggest(name, fields)}")
        read[name] = read_value(fields[name].type, value, inner, folder)
    for name, field in fields.items():
        if field.required and name not in read:
            raise BadSetting(key, f'the key "{name}" is missing.')
    try:
        return kind(**read)
    except ValueError as error:
        raise BadSetting(key, f"{error}.") from None


def read_value(kind: Any, value: object, key: str, folder: Path) -> Any:
    choices = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    if all(isinstance(choice, type) and issubclass(choice, Table) for choice in choices):
        return _read_one_of(choices, value, key, folder)
    if get_origin(kind) is tuple:
        if not isinstance(value, list):
            shape = f"write each as [[{key}]]" if isinstance(value, dict) else "put it in [ ]"
            raise BadSetting(key, f"expected a list: {shape}.")
        items = enumerate(value, start=1)
        return tuple(read_value(get_args(kind)[0], v, f"{key}[{n}]", folder) for n, v in items)
    if get_origin(kind) is Literal:
        return _choose(value, get_args(kind), key)
    try:
        return msgspec.convert(value, kind, dec_hook=lambda k, v: _read_text(k, v, folder))
    except msgspec.ValidationError as error:
        problem = str(error).replace(" | null", "").replace("`", "")
        raise BadSetting(key, f"{problem[0].lower()}{problem[1:]}.") from None


def _read_one_of(kinds: tuple[type[Table], ...], value: object, key: str, folder: Path) -> Table:
    """Tables that share a list, as sinks do, are told apart by `kind`."""
    if kinds[0].__struct_config__.tag is None:
        return read_table(kinds[0], value, key, folder)
    by_tag = {str(kind.__struct_config__.tag): kind for kind in kinds}
    values = _lower_keys(value, key)
    if "kind" not in values:
        raise BadSetting(key, f'the key "kind" is missing. {_suggest("", by_tag)}')
    tag = _choose(values.pop("kind"), by_tag, f"{key}.kind")
    return read_table(by_tag[tag], values, key, folder)


def _read_text(kind: type, value: object, folder: Path) -> object:
    if kind is Span:
        return Span(parse_span(str(value)))
    if not isinstance(value, str) or "\0" in value:
        raise TypeError("expected text in quotes")
    if kind is Secret:
        return Secret(value)
    try:
        return folder / Path(value).expanduser()
    except RuntimeError:
        raise ValueError(f"no home folder is known for {value}") from None


def _lower_keys(values: object, key: str) -> dict[str, object]:
    if not isinstance(values, dict):
        raise BadSetting(key, "expected a table.")
    lowered = {name.lower(): value for name, value in values.items()}
    if len(lowered) < len(values):
        raise BadSetting(key, "a key is given twice, in different letter case.")
    return lowered


def _choose(value: object, names: Iterable[str], key: str) -> str:
    name = str(value).strip().lower()
    if name not in names:
        raise BadSetting(key, f'"{value}" is not known. {_suggest(name, names)}')
    return name


def _suggest(given: str, names: Iterable[str]) -> str:
    if nearest := difflib.get_close_matches(given, list(names), n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Choose from: {', '.join(names)}."

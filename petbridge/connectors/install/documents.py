"""Parsing a settings file, and writing changed data back with the smallest edit to its text."""

import codecs
import contextlib
import json
import tomllib
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from ding.errors import UserError
from petbridge.connectors.install import files

Data = dict[str, Any]

# The size limit for all but plain JSON, which alone has a fast parser and is grown by programs.
MAX_HAND_WRITTEN = 256 * 1024


class Syntax(StrEnum):
    JSON = "JSON"
    JSON5 = "JSON with comments"
    TOML = "TOML"
    YAML = "YAML"
    # A file that petbridge owns. Its data is {"text": ...}, and with no data it is deleted.
    TEXT = "text"


class Document(NamedTuple):
    path: Path
    syntax: Syntax = Syntax.JSON

    def read(self) -> Data:
        return self.load(files.read(self.path))

    def peek(self) -> object:
        """The file's data of any shape, or None if unreadable. For callers that can do without."""
        with contextlib.suppress(UserError, OSError, ValueError, RecursionError):
            if (content := files.read(self.path)) and not self._is_too_large(content):
                return _load(self.syntax, content.decode("utf-8-sig"))
        return None

    def load(self, content: bytes | None) -> Data:
        if self._is_too_large(content or b""):
            raise self.refusal(f"it is over the limit of {MAX_HAND_WRITTEN >> 10} KiB")
        try:
            data = _load(self.syntax, (content or b"").decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise self.refusal(f"it is not valid {self.syntax} in UTF-8 ({error})") from None
        if not isinstance(data, dict):
            raise self.refusal("its top level is not a table of settings")
        return data

    def patch(self, content: bytes | None, new: Data) -> bytes | None:
        if self.load(content) == new:
            return content
        if self.syntax is Syntax.TEXT:
            return str(new["text"]).encode() if new else None
        content = content or b""
        text = content.decode("utf-8-sig")
        newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        patched = b""
        # The text editors can fail in any way, so use a result only if it parses back to `new`.
        with contextlib.suppress(Exception):
            text = _patch(self.syntax, text.replace(newline, "\n"), new).replace("\n", newline)
            patched = text.encode("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8")
            if self.load(patched) == new:
                return patched
        if self._is_too_large(patched):
            raise self.refusal(f"it would grow past the limit of {MAX_HAND_WRITTEN >> 10} KiB")
        raise self.refusal("it is laid out in a way that petbridge cannot edit safely")

    def _is_too_large(self, content: bytes) -> bool:
        return self.syntax is not Syntax.JSON and len(content) > MAX_HAND_WRITTEN

    def refusal(self, reason: str) -> UserError:
        return UserError(f"{self.path} was left alone: {reason}. Fix it, then try again.")


def _load(syntax: Syntax, text: str) -> Any:
    if not text.strip():
        return {}
    match syntax:
        case Syntax.JSON:
            return json.loads(text, parse_constant=str)
        case Syntax.JSON5:
            from petbridge.connectors.install import json_text

            return json_text.load(text)
        case Syntax.TOML:
            return tomllib.loads(text)
        case Syntax.YAML:
            from petbridge.connectors.install import yaml_text

            return yaml_text.load(text)
    return {"text": text}


def _patch(syntax: Syntax, text: str, new: Data) -> str:
    if syntax is Syntax.TOML:
        from petbridge.connectors.install import toml_text

        return toml_text.patch(text, new)
    if syntax is Syntax.YAML:
        from petbridge.connectors.install import yaml_text

        return yaml_text.patch(text, new)
    from petbridge.connectors.install import json_text

    return json_text.patch(text if text.strip() else "{}\n", new)

"""Reading one value of a settings file that may be very large.

Claude Code's account file grows to tens of megabytes. Decoding all of it holds the GIL long enough
to stall the hub, even from a thread. Skipping the unwanted values does not.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from petbridge.connectors.install import files
from petbridge.connectors.install.documents import Data, Document, Syntax


def skim(document: Document, keys: Sequence[str]) -> Data:
    """Like `document.read()`, but the result may hold only the value at `keys`."""
    content = files.read(document.path)
    if content and document.syntax is Syntax.JSON:
        # Fall back to the full parser for anything that msgspec rejects, such as a byte order mark.
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            found: Data = _along(content, keys)
            return found
    return document.load(content)


def _along(text: bytes | msgspec.Raw, keys: Sequence[str]) -> Any:
    if not keys:
        return msgspec.json.decode(text)
    key, members = keys[0], msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    return {key: _along(members[key], keys[1:])} if key in members else {}

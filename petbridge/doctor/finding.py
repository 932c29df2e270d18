"""One result of one check."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    check: str
    level: Literal["ok", "warning", "error"]
    summary: str
    fix: str = ""


def ok(check: str, summary: str) -> Finding:
    return Finding(check, "ok", summary)


def warning(check: str, summary: str, fix: str) -> Finding:
    return Finding(check, "warning", summary, fix)


def error(check: str, summary: str, fix: str) -> Finding:
    return Finding(check, "error", summary, fix)

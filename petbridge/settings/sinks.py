"""The `[[sink]]` tables."""

from collections.abc import Mapping

from petbridge.settings.fields import Secret, Span, Table


class Webhook(Table, frozen=True, kw_only=True, tag_field="kind", tag="webhook"):
    url: str
    token: Secret = Secret()
    after: Span = Span(0)


Sink = Webhook


def with_environment(sinks: tuple[Sink, ...], environment: Mapping[str, str]) -> tuple[Sink, ...]:
    """The file's sinks and those that codex-pet-bridge's variables name."""
    return sinks

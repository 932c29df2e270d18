"""The `[[sink]]` tables, and the environment variables that configure sinks."""

import hashlib
import re
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta
from msgspec.structs import replace

from ding.errors import UserError
from petbridge.core.quiet import parse_quiet
from petbridge.settings.fields import Secret, Span, Table, check_url
from petbridge.settings.reading import BadSetting

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Common(Table, frozen=True, kw_only=True, tag_field="kind"):
    name: str = ""
    after: Span = Span(0)
    quiet: str = ""
    min_priority: Annotated[int, Meta(ge=1, le=3)] = 1
    # An empty filter lets everything through.
    sources: tuple[str, ...] = ()
    statuses: tuple[str, ...] = ()
    # None means the default for this kind of sink.
    timeout: Span | None = None

    def __post_init__(self) -> None:
        if self.name and not _NAME.fullmatch(self.name):
            raise ValueError('name must be 1 to 64 letters, digits, "-" or "_"')
        if self.timeout is not None and self.timeout <= 0:
            raise ValueError("timeout must be more than 0")
        parse_quiet(self.quiet)

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Addressed(Common, frozen=True, kw_only=True):
    # The url is a secret too: an ntfy topic or a webhook's path is often the only credential.
    url: Secret
    token: Secret = Secret()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url("url", self.url)
        if not self.url.isascii():
            raise ValueError("url must be ASCII: percent-encode its other characters")
        if not re.fullmatch(r"([!-~]( *[!-~])*)?", self.token):
            raise ValueError("token must be printable ASCII, with no space at either end")


class Webhook(Addressed, frozen=True, kw_only=True, tag="webhook"):
    send: Literal["events", "notifications", "both"] = "events"


class Xiaozhi(Addressed, frozen=True, kw_only=True, tag="xiaozhi"):
    prefix: str = ""


class Ntfy(Addressed, frozen=True, kw_only=True, tag="ntfy"):
    approvals: bool = False
    detail: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not _NAME.fullmatch(self.topic):
            raise ValueError(
                "url must end in the topic, as in https://ntfy.sh/TOPIC: "
                '1 to 64 letters, digits, "-" or "_"'
            )

    @property
    def topic(self) -> str:
        return urlsplit(self.url).path.rstrip("/").rpartition("/")[2]


class Desktop(Common, frozen=True, kw_only=True, tag="desktop"):
    pass


class Webpush(Common, frozen=True, kw_only=True, tag="webpush"):
    detail: bool = False


Sink = Webhook | Xiaozhi | Ntfy | Desktop | Webpush

# For each sink that variables can configure: its class, each key's variable, and fixed values.
_VARIABLES: dict[str, tuple[type[Webhook | Xiaozhi], dict[str, str], dict[str, str]]] = {
    "webhook": (
        Webhook,
        {"url": "PET_WEBHOOK_URL", "token": "PET_WEBHOOK_TOKEN"},
        {"send": "events"},
    ),
    "notification-webhook": (
        Webhook,
        {"url": "PET_NOTIFICATION_WEBHOOK_URL", "token": "PET_WEBHOOK_TOKEN"},
        {"send": "notifications"},
    ),
    "xiaozhi": (
        Xiaozhi,
        {
            "url": "XIAOZHI_ASSISTANT_URL",
            "token": "XIAOZHI_WEBHOOK_TOKEN",
            "prefix": "XIAOZHI_SOURCE_PREFIX",
        },
        {},
    ),
}


def by_name(sinks: tuple[Sink, ...]) -> dict[str, Sink]:
    """Returns the sinks by name, and generates a name for each sink that has none.

    An outbox belongs to a name, so a generated name depends on the sink's URL and not on its
    position in the file. Otherwise removing a sink would hand its backlog to the next.
    """
    given = [sink.name for sink in sinks if sink.name]
    if twice := next((name for name in given if given.count(name) > 1), None):
        raise UserError(f'Two [[sink]] tables have the name "{twice}". Rename one.')
    named: dict[str, Sink] = {}
    for sink in sinks:
        name = stem = sink.name or _usual_name(sink, sinks)
        number = 1
        while not sink.name and (name in named or name in given):
            number += 1
            name = f"{stem}-{number}"
        named[name] = replace(sink, name=name)
    return named


def _usual_name(sink: Sink, sinks: tuple[Sink, ...]) -> str:
    alike = sum(other.kind == sink.kind and not other.name for other in sinks)
    if alike > 1 and isinstance(sink, Addressed):
        return f"{sink.kind}-{hashlib.sha256(sink.url.encode()).hexdigest()[:4]}"
    return sink.kind


def with_environment(sinks: tuple[Sink, ...], environment: Mapping[str, str]) -> tuple[Sink, ...]:
    """The file's sinks and those that codex-pet-bridge's variables name."""
    named = by_name(sinks)
    for name, (kind, variables, fixed) in _VARIABLES.items():
        texts = {key: environment.get(variable, "").strip() for key, variable in variables.items()}
        keys = {
            key: text if key == "prefix" else Secret(text) for key, text in texts.items() if text
        }
        known = named.get(name)
        try:
            if isinstance(known, kind):
                # If a variable changes the URL, the file's token must not be sent to the new one.
                moved = (
                    {"token": Secret(), **fixed} if keys.get("url", known.url) != known.url else {}
                )
                named[name] = replace(known, **moved | keys)
            elif "url" in keys:
                if known:
                    raise ValueError(f'the config has a sink of another kind named "{name}"')
                named[name] = kind(name=name, **fixed, **keys)  # type: ignore[arg-type]
        except ValueError as error:
            at_fault = variables["token" if str(error).startswith("token") else "url"]
            raise BadSetting(at_fault, f"{error}.") from None
    return tuple(named.values())

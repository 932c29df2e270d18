"""A client for the Codex pet market. Its downloads are validated like any other package."""

import contextlib
import re
import time
from typing import Any, TypeVar
from urllib.parse import quote, urljoin, urlsplit

import httpx
from msgspec import Struct

from ding.errors import UserError
from petbridge import __version__
from petbridge.core.untrusted import BadInput, checked, decode_json
from petbridge.pets.manifest import parse_manifest
from petbridge.pets.package import (
    MAX_MANIFEST_BYTES,
    MAX_SHEET_BYTES,
    Package,
    decode_manifest,
    within_limit,
)

T = TypeVar("T")

MAX_REPLY_BYTES = 2 * 1024 * 1024
MAX_REDIRECTS = 3
SILENCE_TIMEOUT = 20.0
DOWNLOAD_TIMEOUT = 120.0

_ID = re.compile(r"([a-z0-9][\w-]{0,95})/?", re.I | re.ASCII)
_PAGE = re.compile(rf"(?:.*/)?(?:pets|share)/{_ID.pattern}", _ID.flags)


class Listed(Struct, rename="camel"):
    id: str
    display_name: str | None = None
    description: str | None = None
    spritesheet_url: str | None = None
    sprite_version_number: int | None = None


class _Page(Struct):
    pets: list[Listed]


class _One(Struct):
    pet: Listed


class Absent(UserError):
    """The market does not have the requested pet or file."""


def market_id(text: str) -> str | None:
    """Returns the pet id in `text`, which is an id or the URL of a pet's page. Otherwise None."""
    try:
        address = urlsplit(text.strip())
    except ValueError:
        return None
    if address.scheme in ("http", "https"):
        # The market's own pages keep their route, and its query, in the fragment.
        match = _PAGE.fullmatch(address.fragment.partition("?")[0]) or _PAGE.fullmatch(address.path)
    else:
        match = _ID.fullmatch(text.strip())
    return match[1].lower() if match else None


def search(market: str, words: str, page: int, size: int, sort: str) -> list[Listed]:
    query = httpx.QueryParams(q=words, page=page, pageSize=size, sort=sort)
    return _ask(f"{market.rstrip('/')}/api/pets?{query}", _Page).pets


def download(market: str, id: str) -> Package:
    address = f"{market.rstrip('/')}/api/pets/{quote(id)}"
    try:
        pet = _ask(address, _One).pet
    except Absent:
        raise UserError(
            f"{id} is no folder or zip here, and no pet in the market. See `petbridge pet search`."
        ) from None
    if not pet.spritesheet_url:
        raise UserError(f"The market has no spritesheet for {id}.")
    sheet_address = _follow(address, pet.spritesheet_url)
    document: Any = {"displayName": pet.display_name, "description": pet.description}
    document["spriteVersionNumber"] = pet.sprite_version_number or 1
    with contextlib.suppress(Absent):
        own = decode_manifest(_get(_follow(sheet_address, "pet.json"), MAX_MANIFEST_BYTES))
        document = document | own if isinstance(own, dict) else own
    if isinstance(document, dict):
        # Use the requested id, so that a package cannot replace another pet by claiming its id.
        document["id"] = id
    return Package(parse_manifest(document, id), document, _get(sheet_address, MAX_SHEET_BYTES))


def _ask(address: str, kind: type[T]) -> T:
    try:
        return checked(decode_json(_get(address, MAX_REPLY_BYTES)), kind)
    except BadInput as error:
        raise UserError(f"The market's reply is not what petbridge expects. {error}") from None


def _follow(address: str, link: str) -> str:
    try:
        target = urljoin(address, link)
    except ValueError:
        target = ""
    if not target.startswith(("https://", address.partition("//")[0] + "//")):
        raise UserError("The market points to an address that is not HTTPS.")
    return target


def _get(address: str, limit: int) -> bytes:
    deadline = time.monotonic() + DOWNLOAD_TIMEOUT
    # Ask for no compression, so that `limit` also bounds the size in memory.
    headers = {"user-agent": f"petbridge/{__version__}", "accept-encoding": "identity"}
    try:
        for _ in range(MAX_REDIRECTS + 1):
            with httpx.stream("GET", address, headers=headers, timeout=SILENCE_TIMEOUT) as response:
                if not response.has_redirect_location:
                    return _body(response, limit, deadline)
                address = _follow(address, response.headers["location"])
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UserError(f"The market cannot be reached ({error}). Try again later.") from None
    raise UserError(f"The market redirects more than {MAX_REDIRECTS} times.")


def _body(response: httpx.Response, limit: int, deadline: float) -> bytes:
    if not response.is_success:
        # Object stores answer 400 or 403 for a file that is not there.
        kind = Absent if response.status_code in (400, 403, 404) else UserError
        raise kind(f"The market answered {response.status_code} for {response.url.path!r}.")
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > limit:
            break
        if time.monotonic() > deadline:
            raise UserError(f"The download took over {DOWNLOAD_TIMEOUT:.0f} s. Try again later.")
    return within_limit(bytes(body), "The download", limit)

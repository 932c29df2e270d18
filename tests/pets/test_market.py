import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from ding.errors import UserError
from petbridge.pets.market import download, market_id
from petbridge.pets.package import MAX_SHEET_BYTES
from tests.support.pets import manifest, sheet

OWL = {"id": "owl", "displayName": "Owl\x1b[2J", "spritesheetUrl": "/files/owl/sheet.webp"}


@pytest.fixture
def market():
    """By path, `replies` holds a body, a status, or an address to redirect to."""
    asked = []
    replies = {
        "/api/pets": json.dumps({"pets": [OWL], "total": 1}).encode(),
        "/api/pets/owl": json.dumps({"pet": OWL}).encode(),
        "/files/owl/sheet.webp": "/cdn/1.webp",
        "/files/owl/pet.json": manifest(id="wick", displayName="Barn owl"),
        "/cdn/1.webp": sheet(kind="WEBP"),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            reply = replies.get(self.path.partition("?")[0], 404)
            self.send_response({bytes: 200, str: 302}.get(type(reply), reply))
            if isinstance(reply, str):
                self.send_header("location", reply)
            self.end_headers()
            self.wfile.write(reply if isinstance(reply, bytes) else b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield SimpleNamespace(url=url, replies=replies, asked=asked)
        server.shutdown()


@pytest.mark.slow
def test_search_install_use_and_remove_from_the_command_line(machine, market):
    machine.env["PETBRIDGE_MARKET"] = market.url
    found = machine.run("pet", "search", "owl & co").stdout
    assert "Owl\\x1b[2J" in found
    assert market.asked == ["/api/pets?q=owl+%26+co&page=1&pageSize=20&sort=popular"]

    assert "Installed Barn owl as owl" in machine.run("pet", "install", "owl", "--use").stdout
    listed = [(pet["id"], pet["origin"], pet["current"]) for pet in machine.json("pet", "ls")]
    assert listed == [("owl", "installed", True), ("wick", "shipped", False)]

    machine.run("pet", "remove", "owl")
    assert [(pet["id"], pet["current"]) for pet in machine.json("pet", "ls")] == [("wick", True)]
    refused = machine.run("pet", "use", "heron", check=False)
    assert (refused.returncode, "no pet in the market" in refused.stderr) == (1, True)


def test_the_listing_stands_in_for_a_missing_manifest(market):
    del market.replies["/files/owl/pet.json"]
    assert download(market.url, "owl").manifest.name.startswith("Owl")


@pytest.mark.parametrize(
    ("path", "reply", "complaint"),
    [
        ("/api/pets/owl", lambda: 500, "answered 500"),
        ("/api/pets/owl", lambda: b"<html>", "not what petbridge expects"),
        ("/api/pets/owl", lambda: b'{"pet": {"id": "owl"}}', "no spritesheet"),
        ("/files/owl/pet.json", lambda: b"[]", "not a pet's manifest"),
        ("/cdn/1.webp", lambda: "/cdn/1.webp", "redirects more than"),
        ("/cdn/1.webp", lambda: "file:///no/such/sheet.webp", "not HTTPS"),
        ("/cdn/1.webp", lambda: bytes(MAX_SHEET_BYTES + 1), "over the limit"),
    ],
)
def test_a_bad_reply_is_refused_in_words(market, path, reply, complaint):
    market.replies[path] = reply()
    with pytest.raises(UserError, match=complaint):
        download(market.url, "owl")


def test_a_pet_is_named_by_its_id_or_its_page():
    pages = (
        "#/pets/owl",
        "#/pets/owl?comment=3",
        "#pets/owl",
        "api/pets/owl",
        "share/owl/?x=1#top",
    )
    assert {market_id(f"https://market.example/{page}") for page in pages} == {"owl"}
    assert market_id("Owl") == "owl"
    assert market_id("https://market.example/#/about") is market_id("https://[") is None
    assert market_id("./owl") is market_id("owl.zip") is None

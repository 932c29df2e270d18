"""The references say what the code does, and every link leads somewhere."""

import re
import tomllib
from pathlib import Path
from typing import get_args, get_origin

import pytest
from msgspec import NODEFAULT
from msgspec.structs import fields

from petbridge.settings.config import Settings
from petbridge.settings.environment import VARIABLES
from petbridge.settings.reading import read_value
from scripts import references

TOP = references.DOCS.parent


@pytest.mark.parametrize("page", references.PAGES)
def test_the_written_pages_are_current(page):
    written = (references.DOCS / page).read_text()
    assert written == references.current(page), "run: .venv/bin/python -m scripts.references"


def documented_keys(table):
    manual = (references.DOCS / "config.md").read_text()
    section = re.search(rf"^## `\[+{table}\]+`\n(.*?)^## ", manual, re.DOTALL | re.MULTILINE)[1]
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|(.*)", section, re.MULTILINE)
    return {key: (default, rest) for key, default, rest in rows}


@pytest.mark.parametrize("table", fields(Settings), ids=lambda table: table.name)
def test_the_config_page_has_each_key_with_its_default_and_variable(table):
    kind = get_args(table.type)[0] if get_origin(table.type) is tuple else table.type
    kinds = get_args(kind) or [kind]
    real = {field.name: field for each in kinds for field in fields(each)}
    documented = documented_keys(table.name)
    assert documented.keys() - {"kind"} == real.keys() - {"kind"}
    for key, field in real.items():
        default, rest = documented[key]
        assert (default == "Required") == field.required, key
        if default.startswith("`") and field.default not in (None, NODEFAULT):
            value = tomllib.loads(f"value = {default.strip('`')}")["value"]
            assert read_value(field.type, value, key, Path()) == field.default, key
        variables = {name for name, (*place, _) in VARIABLES.items() if place == [table.name, key]}
        assert set(re.findall(r"`([A-Z_]+_[A-Z_]+)`", rest)) == variables, key


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_every_link_leads_to_its_heading_and_the_readme_lists_every_page():
    pages = list(references.DOCS.glob("*.md"))
    for page in [TOP / "README.md", TOP / "CHANGELOG.md", *pages]:
        for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            assert not heading or heading in anchors(target), f"{page.name}: {file}#{heading}"
    readme = (TOP / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []

"""Text is changed only where its data is."""

import json
import tomllib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from petbridge.connectors.install import json_text, toml_text, yaml_text

keys = st.sampled_from(["a", "b", "c", "é //", '"'])
values = st.recursive(
    st.none() | st.integers(2, 4) | keys,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)
tables = st.dictionaries(keys, values, max_size=4)


@given(tables, tables, st.sampled_from([None, 0, 2, "\t"]))
def test_any_json_can_be_turned_into_any_other(old, new, indent):
    assert json.loads(json_text.patch(json.dumps(old, indent=indent), new)) == new


@given(
    tables, tables, st.sampled_from([" // note\n", " /* note */ ", "\n// note\n"]), st.booleans()
)
def test_comments_and_trailing_commas_may_be_anywhere(old, new, comment, trailing):
    lines = json.dumps(old, indent=1).split("\n")
    lines = [
        line + "," * (trailing and following.strip()[0] in "]}" and line[-1] not in "[{")
        for line, following in zip(lines, [*lines[1:], "end"], strict=True)
    ]
    text = comment.join(lines)
    assert json_text.load(text) == old
    assert json_text.load(json_text.patch(text, new)) == new
    assert json_text.patch(text, old | {"ours": [1]}).count("note") == text.count("note")


@given(tables.filter(bool), values, st.sampled_from([2, 4, "\t"]))
def test_an_addition_is_laid_out_like_the_rest_and_leaves_no_trace(old, value, indent):
    text = json.dumps(old, indent=indent, ensure_ascii=False)
    added = json_text.patch(text, old | {"ours": value})
    assert added == json.dumps(old | {"ours": value}, indent=indent, ensure_ascii=False)
    assert json_text.patch(added, old) == text


@given(tables, st.integers(0, 999), st.sampled_from("{}[],:1"))
def test_other_text_is_refused_with_its_place(table, cut, stray):
    good = json.dumps(table)
    with pytest.raises(json.JSONDecodeError):
        json_text.load(good[: cut % len(good)])
    with pytest.raises(json.JSONDecodeError) as refused:
        json_text.load(f"{good}\n{stray}")
    assert (refused.value.lineno, refused.value.colno) == (2, 1)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        'servers = { docs = { command = "d" } }\n',
        'servers.docs.command = "d"\nmodel = "m"\n',
        'a = """\n[not.a.heading]\n"""\nb = [\n  ["c"],\n]\n',
        "[[x]]\na = 1\n[x.when]\nb = 2\n",
        '[servers]\ndocs = { command = "d" }  # inline\n',
        '[servers.docs]\ncommand = "d"\n\n# About a.\n[a]\nb = 1\n\n[servers.more]\nc = 2\n',
    ],
)
def test_a_toml_table_goes_in_and_out_however_its_parent_is_written(text):
    old = tomllib.loads(text)
    ours = {"command": "x", "env": {"A": "b"}}
    new = old | {"servers": old.get("servers", {}) | {"ours": ours}}
    added = toml_text.patch(text, new)
    assert tomllib.loads(added) == new
    removed = toml_text.patch(added, old)
    assert tomllib.loads(removed) == old
    assert removed.count("#") == text.count("#")


def test_the_comment_below_our_toml_table_stays():
    text = '[servers.ours]\ncommand = "x"\n\n# About a.\n[a]\nb = 1\n'
    assert toml_text.patch(text, {"a": {"b": 1}}) == "# About a.\n[a]\nb = 1\n"


@pytest.mark.parametrize(
    ("text", "added"),
    [
        ("# note", "# note\nplugins:\n  enabled:\n  - ours\n"),
        ("{}\n", "plugins:\n  enabled:\n  - ours\n"),
        ("a: |\n  text\n# end\n", "a: |\n  text\nplugins:\n  enabled:\n  - ours\n# end\n"),
        ("plugins:\nb: 1\n", "plugins: {enabled: [ours]}\nb: 1\n"),
        ("plugins:\n    enabled: [x]  # note\n", "plugins:\n    enabled: [x, ours]  # note\n"),
        ("plugins:\n  enabled: []\n", "plugins:\n  enabled: [ours]\n"),
        ("plugins:\n  enabled:\n  - x\nb: 1\n", "plugins:\n  enabled:\n  - x\n  - ours\nb: 1\n"),
        (
            "plugins:\n   c:\n\n# b\nb: 1\n",
            "plugins:\n   c:\n   enabled:\n   - ours\n\n# b\nb: 1\n",
        ),
    ],
)
def test_yaml_gains_only_the_lines_it_needs(text, added):
    assert yaml_text.patch(text, yaml.safe_load(added)) == added

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding.errors import UserError
from ding.terminal.detach import SECOND_PRESS_SECONDS, DetachKey
from ding.terminal.input import Input, InputReader
from ding.terminal.keys import NAMES, key_bytes

SAMPLES = {
    Input.DETACH: [
        b"\x1c",
        b"\x1b[92;5u",
        b"\x1b[92;5:1u",
        b"\x1b[92;133u",  # with Num Lock
        b"\x1b[1098::92;5u",  # on a Cyrillic layout
        b"\x1b[27;5;92~",
    ],
    Input.KEY: [b"a", b"\x1b[A", b"\x1bOP", b"\x1b[92u", b"\x1b[92;7u", b"\x1b[1;2R", b"\x1b[27u"],
    Input.REPORT: [
        b"\x1b[I",
        b"\x1b[<35;1;2M",
        b"\x1b[M \xff\xff",
        b"\x1b[92;5:3u",
        b"\x1b[1;1:3A",
        b"\x1b[57442;5u",
        b"\x1b[?997;1n",
    ],
    Input.REPLY: [b"\x1b[?62;22c", b"\x1b[?0u", b"\x1b[9;1R", b"\x1b]11;rgb:0/0/0\x1b\\"],
}
labelled = [(kind, sample) for kind, samples in SAMPLES.items() for sample in samples]


def read(data, step):
    reader = InputReader()
    chunks = (data[at : at + step] for at in range(0, len(data), step))
    return [piece for chunk in chunks for piece in reader.feed(chunk)], reader


def by_byte(pieces):
    return [(kind, byte) for kind, piece in pieces for byte in piece]


@pytest.mark.parametrize(("kind", "sample"), labelled)
def test_each_sequence_is_known_a_byte_at_a_time(kind, sample):
    assert read(sample, 1)[0] == [(kind, sample)]


@given(st.lists(st.sampled_from(labelled)), st.integers(1, 20))
def test_any_run_of_them_is_known_however_it_is_split(sent, step):
    pieces, _ = read(b"".join(sample for _, sample in sent), step)
    assert by_byte(pieces) == by_byte(sent)


@given(st.lists(st.sampled_from(list(b"\x1b\x1b[]P_O;:019uM~\x1c\a\\"))), st.integers(1, 9))
def test_no_byte_is_lost_or_invented(values, step):
    pieces, reader = read(bytes(values), step)
    assert b"".join(piece for _, piece in pieces) + reader.held == bytes(values)


@given(st.lists(st.sampled_from(labelled)), st.integers(1, 20))
def test_nothing_in_a_paste_is_special(inside, step):
    paste = b"\x1b[200~" + b"".join(sample for _, sample in inside) + b"\x1b[201~"
    key = DetachKey()
    assert key.sift(read(paste + b"\x1c", step)[0], now=0) == paste
    assert key.due == SECOND_PRESS_SECONDS


def test_a_paste_that_never_ends_is_ended():
    _, reader = read(b"\x1b[200~text", 99)
    assert reader.flush() == [(Input.PASTE, b"\x1b[201~")]
    assert reader.feed(b"\x1c") == [(Input.DETACH, b"\x1c")]


def test_twice_goes_through_across_a_key_release_and_another_key_detaches_at_once():
    key = DetachKey()
    assert key.sift(read(b"\x1b[92;5u\x1b[92;5:3u", 99)[0], now=0) == b""
    assert key.sift(read(b"\x1b[92;5u", 99)[0], now=0.2) == b"\x1b[92;5u"
    assert key.due == math.inf
    assert (key.sift(read(b"\x1cls\x1c", 99)[0], now=5), key.due) == (b"", 5)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("return", b"\r"),
        ("ESC", b"\x1b"),
        ("ctrl+u", b"\x15"),
        ("ctrl+\\", b"\x1c"),
        ("alt+b", b"\x1bb"),
        ("shift+tab", b"\x1b[Z"),
        ("shift+enter", b"\x1b[13;2u"),
        ("ctrl+left", b"\x1b[1;5D"),
        ("pagedown", b"\x1b[6~"),
        ("f12", b"\x1b[24~"),
    ],
)
def test_key_names(name, expected):
    assert key_bytes(name) == expected


@given(st.sampled_from(NAMES), st.sampled_from(["", "ctrl+"]), st.booleans())
def test_every_named_key_reads_back_as_typing(name, modifier, application):
    reader = InputReader()
    data = key_bytes(modifier + name, application_cursor=application)
    assert reader.feed(data) + reader.flush() == [(Input.KEY, data)]


@pytest.mark.parametrize("name", ["", "hyper+a", "ctrl+", "é"])
def test_an_unknown_key_is_refused(name):
    with pytest.raises(UserError, match="no key"):
        key_bytes(name)

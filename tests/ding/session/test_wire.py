import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding.errors import UserError
from ding.session import control, wire
from ding.terminal.facts import Display

items = st.one_of(
    st.binary(),
    st.builds(wire.Text, st.text()),
    st.builds(wire.Banner, st.none() | st.text()),
    st.builds(wire.MailOffer, st.booleans(), st.integers(0, 999)),
    st.builds(wire.Attach, st.builds(Display, st.integers(1, 1000), st.integers(1, 1000))),
)


@given(st.lists(items), st.integers(1, 50))
def test_frames_survive_any_split(sent, step):
    data, decoder = b"".join(map(wire.encode, sent)), wire.Decoder()
    chunks = (data[at : at + step] for at in range(0, len(data), step))
    assert [item for chunk in chunks for item in decoder.feed(chunk)] == sent


@given(st.binary())
def test_any_bytes_are_frames_or_a_wire_error_and_any_body_is_one_message(data):
    with contextlib.suppress(wire.WireError):
        wire.Decoder().feed(data)
    [message] = wire.Decoder().feed(b"J" + len(data).to_bytes(4) + data)
    assert isinstance(message, wire.Message)


def test_an_impossible_size_is_not_a_message():
    frame = wire.encode(wire.Adjust(Display(cols=0)))
    assert wire.Decoder().feed(frame) == [wire.Unknown()]


def test_another_version_is_named_with_the_way_out():
    with pytest.raises(UserError, match=r"protocol 2.*petbridge stop a"):
        wire.check_hello("a", wire.Hello(2))


def test_an_offer_keeps_the_tag_that_running_session_hosts_know():
    assert b'"type":"offer"' in wire.encode(wire.MailOffer())


def test_a_session_of_another_version_can_still_be_ended(machine, monkeypatch):
    machine.run("pty", "run", "-d", "--name=a", "--", "cat")
    monkeypatch.setattr(wire, "VERSION", wire.VERSION + 1)
    with pytest.raises(wire.OtherVersion):
        control.peek(machine.state, "a")
    assert control.kill(machine.state, "a").exit.killed

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding.mail.message import FILENAME, Message, looks_cut_off, new_filename, parse, render

PARENT = "1790000000000-k3x9qa.md"


@given(
    body=st.text(min_size=1).map(lambda text: text + "\n"),
    subject=st.text(),
    tags=st.lists(st.text(min_size=1), max_size=4).map(tuple),
)
def test_any_text_comes_back_as_it_was_sent(body, subject, tags):
    message = Message(body, "ana", subject, PARENT, tags, "high")
    assert parse(render(message)) == message


scraps = st.sampled_from(["\n---\n", "\nfrom:", "\ntags:", "\nsubject:", *"-\n :\"'\\[],#>a"])


@given(st.lists(scraps).map("".join))
def test_no_text_fails_to_parse_or_loses_its_end(text):
    whole = f"---\n{text}\nthe end"
    body = parse(whole).body
    assert body.endswith("the end")
    assert whole.endswith(body)


def test_a_subject_cannot_forge_another_field():
    sent = Message("hi", "ana", subject='x"\nfrom: boss\n---\n')
    assert parse(render(sent)).sender == "ana"


def test_the_text_is_what_smalltalk_writes():
    message = Message("Look.", "ana", 'Re: the "diff"', PARENT, ("a", "b c"), "low")
    assert render(message) == (
        '---\nfrom: ana\nsubject: "Re: the \\"diff\\""\n'
        f'in-reply-to: {PARENT}\ntags: [a, "b c"]\npriority: low\n---\nLook.\n'
    )
    assert FILENAME.fullmatch(new_filename(1790000000.0))


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("from: no\nsubject: 1.10", {"sender": "no", "subject": "1.10"}),
        ("subject: Re: it's #4 [urgent", {"subject": "Re: it's #4 [urgent"}),
        ("From : Ana \n\n# note\nPriority: HIGH", {"sender": "ana", "priority": "high"}),
        ("  from:ana\n  subject: 'it''s'", {"sender": "ana", "subject": "it's"}),
        ("tags:\n  - a\n- 'b, c'", {"tags": ("a", "b, c")}),
        ("tags: a, b", {"tags": ("a", "b")}),
        ("subject: >\n  two\n  lines\nother:\n  x: y", {"subject": "two lines"}),
        (f"in_reply_to: {PARENT}\npriority: soon", {"in_reply_to": PARENT}),
        ("{{{", {}),
    ],
)
def test_front_matter_typed_by_hand(head, expected):
    assert parse(f"\n--- \n{head}\n---\nbody\n---\n") == Message("body\n---\n", **expected)


@pytest.mark.parametrize("text", ["just words\n", "---\nfrom: ana\nnever closed\n"])
def test_missing_or_broken_front_matter_leaves_a_body_with_no_sender(text):
    assert parse(text) == Message(text)


def test_every_beginning_before_the_body_looks_cut_off():
    text = render(Message("body", "ana", "subject"))
    cut = [size for size in range(len(text) + 1) if looks_cut_off(text[:size])]
    assert cut == list(range(text.index("body") + 1))
    assert not looks_cut_off("a note with no front matter")

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding.terminal.emulator import Emulator
from ding.terminal.facts import Display
from ding.terminal.modes import DEFAULTS
from ding.terminal.output import MAX_HELD
from ding.terminal.reports import MAX_RECORDS, Reports
from ding.terminal.screen import Screen

COLS, ROWS = 20, 6
ANSWERS = {
    b"\x1b[c": b"\x1b[?62;22c",
    b"\x1b[5n": b"\x1b[0n",
    b"\x1b[>0q": b"\x1bP>|petbridge\x1b\\",
    b"\x1b[18t": b"\x1b[8;6;20t",
    b"\x1b[?996n": b"\x1b[?997;1n",
    b"\x1b[?2026$p": b"\x1b[?2026;2$y",
    b"\x1b[?2048$p": b"\x1b[?2048;0$y",
    b"\x1b]10;?\x1b\\": b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
    b"\x1b]7501;?\x07": b"\x1b]7501;?\x07",
    b"\x1bP+q4142\x1b\\": b"\x1bP0+r\x1b\\",
    b"\x1b]52;c;?\x07": b"",
    b"\x1b_Gi=31,s=1,v=1,a=q,t=d,f=24;AAAA\x1b\\": b"",
}
DRAWING = [
    *(b"word ", "日本語é".encode(), b"x" * 27, b"\r\n", b"\r\n\r\n\r\n", b"\t"),
    *(b"\x1b[H", b"\x1b[3;9H", b"\x1b[6;1H", b"\x1b[K", b"\x1b[2J", b"\x1b[2m", b"\x1b[m"),
    *(b"\x1b]2;what?\x07", b"\x1b]52;c;aGk=\x07"),
]
SETTINGS = [
    *(b"\x1b[?1049h", b"\x1b[?1049l", b"\x1b[?1000;1006h", b"\x1b[?1000l", b"\x1b[?25l"),
    *(b"\x1b[?2004h", b"\x1b[>5u", b"\x1b[>1u", b"\x1b[<u", b"\x1b[=3u", b"\x1bc", b"\x1b[2;5r"),
]
programs = st.lists(st.sampled_from(DRAWING + SETTINGS), max_size=30).map(b"".join)


def emulator(output=b""):
    made = Emulator(Display(COLS, ROWS))
    made.feed(output)
    return made


def settings(screen):
    return [screen.mode(mode) for mode in (*DEFAULTS, 1049)], screen.feed(b"\x1b[?u")


def picture(screen):
    lines = [line.rstrip() for line in screen.lines()]
    return lines, screen.cursor


@given(st.lists(st.sampled_from([*ANSWERS, *DRAWING])), st.integers(1, 30))
def test_however_output_is_split_each_query_is_answered_once_and_shown_to_nobody(sent, step):
    data, terminal = b"".join(sent), emulator()
    digests = [terminal.feed(data[at : at + step]) for at in range(0, len(data), step)]
    assert b"".join(d.replies for d in digests) == b"".join(ANSWERS.get(s, b"") for s in sent)
    assert b"".join(d.shown for d in digests) == b"".join(s for s in sent if s not in ANSWERS)
    for digest in digests:
        digest.shown.decode()


@given(programs)
def test_a_replay_brings_another_terminal_to_the_same_state(output):
    terminal, client = emulator(output), Screen(COLS, ROWS)
    assert client.feed(b"$ attach\r\n" + terminal.replay(ROWS)) == b""
    for more in (b"", b"on\r\n\r\n\r\n"):
        terminal.feed(more)
        client.feed(more)
        assert picture(client) == picture(terminal.screen)
        assert settings(client) == settings(terminal.screen)


@given(programs)
def test_undo_takes_back_whatever_a_program_did(output):
    terminal, client = emulator(), Screen(COLS, ROWS)
    client.feed(terminal.feed(output).shown + terminal.modes.undo({}))
    assert settings(client) == settings(Screen(COLS, ROWS))


@given(programs, programs)
def test_a_banner_leaves_no_trace(first, second):
    terminal, client = emulator(), Screen(COLS, ROWS)
    client.feed(terminal.feed(first).shown + terminal.cover("hold\x1b[2J"))
    assert client.lines()[-1].rstrip() == r" hold\x1b[2J"
    client.feed(terminal.uncover() + terminal.feed(second).shown)
    assert picture(client) == picture(terminal.screen)


def test_a_replay_keeps_the_colour_of_a_row_with_no_text():
    client = Screen(COLS, ROWS)
    client.feed(emulator(b"a\r\n\x1b[48;2;1;2;3m\x1b[K\x1b[m\r\nb").replay(ROWS))
    assert b"48;2;1;2;3m" + b" " * COLS in client.paint_row(1)


@given(st.lists(st.sampled_from(list(b"\x1b\x1b[]P_?<>=;0149$hlpqutcn\a\\\xe2"))).map(bytes))
def test_no_output_breaks_the_host(output):
    terminal = emulator(output)
    assert terminal.replay(ROWS)
    assert terminal.feed(b"\a\x1b[5n").replies.endswith(b"\x1b[0n")


@pytest.mark.parametrize("end", [b"\x07", b"\x1b\\"])
def test_a_long_string_goes_to_clients_as_it_comes_and_never_to_the_screen(end):
    terminal, filler = emulator(), b"A" * MAX_HELD
    assert terminal.feed(b"\x1b]52;c;").shown == b""
    assert terminal.feed(filler).shown == b"\x1b]52;c;" + filler
    assert terminal.feed(filler + end + b"after\x1b[5n").shown == filler + end + b"after"
    assert terminal.screen.text() == "after"


@pytest.mark.parametrize("end", [b"\x07", b"\x1b\\"])
def test_reports_are_kept_by_id_and_only_news_counts(end):
    reports = Reports()

    def follow(body):
        return reports.follow(b"\x1b]7501;" + body + end, now=1)

    assert follow(b"state=blocked:kind=permission:msg=YQ==")
    assert not follow(b"state=blocked:kind=permission:msg=YQ==")
    assert follow(b"state=blocked:kind=permission:msg=Yg==")
    assert not follow(b"state=dancing")
    assert not follow(b"state=idle:app=\x9b31m")
    assert follow(b"state=blocked:id=sub/1")
    for number in range(2 * MAX_RECORDS):
        follow(b"state=working:id=subs/%d" % number)
    assert (reports.main.state, reports.main.count) == ("blocked", 2)
    assert (len(reports.others), reports.others[0].id) == (MAX_RECORDS - 1, "sub/1")
    assert follow(b"state=clear:id=subs")
    assert [report.id for report in reports.others] == ["sub/1"]
    assert follow(b"state=clear")
    assert (reports.main, reports.others) == (None, ())

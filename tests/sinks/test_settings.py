from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding.errors import UserError
from petbridge.core.quiet import parse_quiet
from petbridge.settings.config import apply_environment, parse_settings
from petbridge.settings.reading import BadSetting
from petbridge.sinks.http import proxy_for
from petbridge.sinks.kind import Failed
from petbridge.sinks.service import Sinks


def table(kind, url="http://127.0.0.1:1/topic", more=""):
    return f'[[sink]]\nkind = "{kind}"\nurl = "{url}"\n{more}\n'


def sinks_of(text, **environment):
    return apply_environment(parse_settings(text), environment).sink


@pytest.mark.parametrize(
    ("text", "environment", "said"),
    [
        (table("ntfy", "https://ntfy.example"), {}, "must end in the topic"),
        (table("webhook", "localhost:80"), {}, "url must be an address"),
        (table("webhook", more='quiet = "22-7"'), {}, "22:00-07:00"),
        (table("webhook", more='quiet = "25:00-07:00"'), {}, "22:00-07:00"),
        (table("webhook", more='token = "a\\nb"'), {}, "printable"),
        (table("webhook", more="approvals = true"), {}, "unknown key"),
        (table("webhook", more='name = "a"') * 2, {}, 'name "a"'),
        ("", {"XIAOZHI_ASSISTANT_URL": "robot"}, "XIAOZHI_ASSISTANT_URL: url must"),
    ],
)
def test_a_bad_setting_names_its_cause(text, environment, said):
    with pytest.raises((BadSetting, UserError), match=said):
        sinks_of(text, **environment)


def test_a_variable_overrides_the_file_and_the_files_token_stays_with_its_address():
    text = table("webhook", more='token = "for-the-file"\nmin_priority = 2')
    (sink,) = sinks_of(text, PET_WEBHOOK_URL="http://127.0.0.1:2", XIAOZHI_ASSISTANT_URL=" ")
    assert (sink.url, sink.token, sink.min_priority) == ("http://127.0.0.1:2", "", 2)
    (sink,) = sinks_of(text, PET_WEBHOOK_TOKEN="new")
    assert (sink.url, sink.token) == ("http://127.0.0.1:1/topic", "new")


def test_reordering_sinks_does_not_swap_their_outboxes():
    one, two = table("webhook", "http://127.0.0.1:1"), table("webhook", "http://127.0.0.1:2")
    names = [{sink.url: sink.name for sink in sinks_of(text)} for text in (one + two, two + one)]
    assert names[0] == names[1]
    assert len({sink.name for sink in sinks_of(one + one + two)}) == 3


@pytest.mark.parametrize(
    ("bridge", "more", "said"),
    [
        ('public_url = "https://hub.example"', "min_priority = 3", "omit needs-attention"),
        ("", "", "public_url"),
    ],
)
def test_buttons_that_cannot_work_are_warned_of(open_hub, caplog, bridge, more, said):
    sinks = Sinks(
        open_hub(f"[bridge]\n{bridge}\n" + table("ntfy", more=f"approvals = true\n{more}"))
    )
    assert said in caplog.text
    assert said in sinks.report()["problems"][0]
    assert not sinks.senders["ntfy"].kind.approver


def test_only_other_machines_are_reached_through_a_proxy(monkeypatch):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", "near.example")
    assert proxy_for(urlsplit("https://far.example/x")).url.port == 3128
    for host in ("near.example", "localhost", "127.0.0.2:8", "[::1]"):
        assert proxy_for(urlsplit(f"https://{host}/x")) is None


async def test_a_socks_proxy_is_a_failure_that_names_the_fix(open_hub, monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "near.example")
    sinks = Sinks(open_hub(table("webhook", "https://far.example")))
    with pytest.raises(Failed, match="only HTTP proxies"):
        await sinks.trial(sinks.senders["webhook"])


# A week in January, when no zone changes its clocks.
@given(st.integers(0, 1439), st.integers(1, 1439), st.integers(1_800_000_000, 1_800_600_000))
def test_quiet_hours_change_no_sooner_than_they_say(start, length, now):
    edges = (divmod(minute % 1440, 60) for minute in (start, start + length))
    quiet = parse_quiet("-".join(f"{hour}:{minute:02}" for hour, minute in edges))
    change = quiet.next_change(now)
    assert now < change <= now + 25 * 3600
    assert quiet.covers(now) == quiet.covers(change - 1) != quiet.covers(change)

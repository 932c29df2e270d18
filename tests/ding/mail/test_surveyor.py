from ding.mail import surveyor
from ding.mail.message import Message
from ding.mail.status import set_status


def test_another_process_surveys_an_inbox_as_this_one_does(tmp_path, inbox, monkeypatch):
    name = inbox.send(Message("hi", "ana"))
    set_status(inbox, "busy")
    expected = surveyor.survey_here(tmp_path, inbox, 60)
    monkeypatch.setattr(surveyor, "survey_here", None)
    assert surveyor.survey_in_subprocess(tmp_path, inbox, 60) == expected
    assert (expected.waiting, expected.held) == ([name], "its status is busy")

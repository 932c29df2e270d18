import pytest

from petbridge.core.answers import fit
from petbridge.core.requests import Content, Kind, Question
from petbridge.core.untrusted import BadInput

COLOUR = Question("Which colour?", ("Red", "Blue", "Black, or grey"))
TOPPINGS = Question("Which toppings?", ("Ham", "Egg", "Leek"), multiple=True)
CORES = Question("How many cores?", ("2", "4", "8"))
MENU = Question("Trust this folder?", ("Yes", "No"), free_text=False)


def chosen(question, given):
    return fit(Kind.QUESTION, Content(questions=(question,)), [given], "shell", "").choices[0]


@pytest.mark.parametrize(
    ("question", "given", "expected"),
    [
        (COLOUR, " blue ", ("Blue",)),
        (COLOUR, "2", ("Blue",)),
        (COLOUR, 2, ("Blue",)),
        (COLOUR, "black, or grey", ("Black, or grey",)),
        (COLOUR, "Red, but darker", ("Red, but darker",)),
        (COLOUR, ["2"], ("2",)),
        (TOPPINGS, "3,1", ("Leek", "Ham")),
        (TOPPINGS, "ham, 2, Ham", ("Ham", "Egg")),
        (TOPPINGS, ["Ham", "kale"], ("Ham", "kale")),
        (CORES, "2", ("2",)),
        (CORES, 2, ("4",)),
        (Question("Which port?"), "8080", ("8080",)),
        (Question("Which?", ("a\x1bb",), free_text=False), ["a\\x1bb"], ("a\x1bb",)),
    ],
)
def test_an_answer_is_a_label_a_number_or_free_text(question, given, expected):
    assert chosen(question, given) == expected


@pytest.mark.parametrize(
    ("question", "given", "says"),
    [
        (COLOUR, "4", r"no option 4\. It has 1 \(Red\)"),
        (COLOUR, 0, "no option 0"),
        (COLOUR, -1, "no option -1"),
        (COLOUR, "1,2", "takes one answer"),
        (COLOUR, " ", "is empty"),
        (TOPPINGS, [], "is empty"),
        (MENU, "maybe", "only its options"),
    ],
)
def test_an_answer_that_does_not_fit_says_what_would(question, given, says):
    with pytest.raises(BadInput, match=says):
        chosen(question, given)


def test_each_question_needs_its_own_answer():
    content = Content(questions=(COLOUR, TOPPINGS))
    assert fit(Kind.QUESTION, content, ["1", "2"], "api", "").choices == (("Red",), ("Egg",))
    with pytest.raises(BadInput, match="asks 2 questions"):
        fit(Kind.QUESTION, content, ["1"], "api", "")


@pytest.mark.parametrize("kind", [Kind.PERMISSION, Kind.PLAN])
def test_a_permission_or_plan_takes_only_allow_or_deny(kind):
    assert fit(kind, Content(), ["Deny"], "api", "no").verdict == "deny"
    for given in ([], ["yes"], [1], ["allow", "allow"]):
        with pytest.raises(BadInput, match="allow or deny"):
            fit(kind, Content(), given, "api", "")

"""Every decision of `top`: keys and hub updates come in, and actions go out. No I/O."""

import shlex
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ding.errors import UserError
from petbridge.cli import listing
from petbridge.cli.listing import Json
from petbridge.cli.top import actions, scroll
from petbridge.cli.top.actions import Action, HubAction, Prompt, SendAnswer
from petbridge.cli.top.choice import NO_NEWS, Bell, Choice, HubSnapshot
from petbridge.cli.top.dialogs import Confirm, Dialog, Help, Resumable, TextInput
from petbridge.cli.top.editor import Editor
from petbridge.cli.top.form import DIGITS, Form
from petbridge.cli.top.guard import AnswerGuard, content_of
from petbridge.cli.top.keys import Key
from petbridge.cli.top.preview import Preview

# Seconds for which a status message and an error stay on screen, unless a key is pressed first.
REMARK_SECONDS, COMPLAINT_SECONDS = 4, 15
STEPS = {"up": -1, "k": -1, "down": 1, "j": 1}
_CLOSE = ("esc", "ctrl+c")
_SEND = "enter send  ctrl+j new line  esc keep for later"
# For each key: the confirmation question, then the command to run.
_CONFIRMED = {
    "u": ("Take back the last turn of {} that changed files?", "undo"),
    "U": ("Bring back what was undone of {}?", "undo", "--redo"),
    "L": ("Commit, check and land the work of {}?", "land"),
    "F": ("Land {}, and hand a conflict or a failed check back to it?", "land", "--fix"),
    "R": ("Let the held prompts of {} go?", "prompt", "--release"),
    "C": ("Start a copy of {} in a new worktree?", "fork"),
}


def _search(text: str) -> Action | None:
    return actions.Command(("search", "--", text)) if text.strip() else None


class Remark(NamedTuple):
    text: str
    style: str
    until: float


class Top:
    def __init__(self, new_id: Callable[[], str]) -> None:
        self.choice, self.guard, self.preview, self.bell = (
            Choice(),
            AnswerGuard(),
            Preview(),
            Bell(),
        )
        self.dialog: Dialog | None = None
        self.remark: Remark | None = None
        # Why the hub cannot be reached, or None while it can.
        self.lost: str | None = None
        self._new_id = new_id
        # Input not yet sent or accepted, keyed by the agent or by the request's id.
        self._drafts: dict[str, Editor] = {}
        self._reasons: dict[str, Editor] = {}
        self._comments: dict[str, Editor] = {}
        self._forms: dict[str, Form] = {}
        self._failed: dict[str, Prompt] = {}
        self._start_line = ""

    @property
    def request(self) -> Json | None:
        """The request to draw: the open dialog's, if any, or with no dialog the selected one."""
        if self.dialog is None:
            return self.choice.request
        return self.dialog.request if isinstance(self.dialog, TextInput | Form) else None

    def is_open(self, request: Json) -> bool:
        return content_of(request) in map(content_of, self.choice.news.requests)

    def unsent(self) -> list[str]:
        """Prompts that the hub refused or never got, and that the person has not reopened."""
        return [prompt.text for prompt in self._failed.values()]

    def hear(self, news: HubSnapshot, now: float) -> None:
        known = {request["id"] for request in self.choice.news.requests}
        ids = {request["id"] for request in news.requests}
        # "Allowed" above a new request would seem to be about that one.
        if ids - known and self.remark and self.remark.style == "green":
            self.remark = None
        self.choice.news, self.lost = news, None
        self._reasons = {id: editor for id, editor in self._reasons.items() if id in ids}
        self._forms = {id: form for id, form in self._forms.items() if self.is_open(form.request)}
        self.bell.hear(news.agents, now)

    def lose_hub(self, why: str) -> None:
        self.choice.news, self.lost = NO_NEWS, why

    def hear_resumable(self, agents: list[Json]) -> None:
        if isinstance(self.dialog, Resumable) and self.dialog.agents is None:
            self.dialog.agents = agents

    def say(self, text: str, now: float) -> None:
        self.remark = Remark(text, "green", now + REMARK_SECONDS)

    def complain(self, text: str, now: float) -> None:
        self.remark = Remark(text, "red", now + COMPLAINT_SECONDS)

    def fail(self, errand: HubAction, why: str, now: float) -> None:
        if isinstance(errand, Prompt):
            # If an earlier prompt failed too, keep both texts.
            earlier = self._failed.get(errand.name)
            both = earlier and Prompt(errand.name, f"{earlier.text}\n{errand.text}", self._new_id())
            self._failed[errand.name] = both or errand
            why += " Your text is kept: press p."
        elif isinstance(errand, actions.Start):
            self._start_line = errand.arguments
        self.complain(why, now)

    def press(self, key: Key, now: float) -> Action | None:
        self.remark, dialog = None, self.dialog
        try:
            action = self._in_dialog(dialog, key, now) if dialog else self._in_list(key, now)
        except UserError as error:
            self.complain(str(error), now)
            return None
        if isinstance(action, actions.Leave):
            self.guard.look_away()
        return action

    def _in_list(self, key: Key, now: float) -> Action | None:
        choice = self.choice
        match key.name:
            case "q" | "ctrl+c" | "ctrl+d":
                return actions.Quit()
            case "?":
                self.dialog = Help()
            case "/":
                hint = "enter keep  esc clear"
                self.dialog = TextInput("/", choice.filter, hint, lambda _: None)
            case "esc":
                choice.filter, choice.key = Editor(), None
            case "s":
                self._open_start()
            case "r":
                self.dialog = Resumable()
                return actions.ListResumable()
            case "l":
                return actions.Command(("log",))
            case "$":
                return actions.Command(("usage", "--since=30d"))
            case "f":
                self.dialog = TextInput(
                    "find> ", Editor(), "enter search all conversations  esc cancel", _search
                )
            case "A":
                return actions.MarkRead(tuple(each["id"] for each in choice.news.unread))
            case name if name in STEPS:
                self._turn_to(partial(choice.move, STEPS[name]))
            case "]":
                self._turn_to(choice.next_request)
            case name if name in scroll.KEYS:
                (self.guard if choice.request else self.preview).scroll.press(name)
            case name if name in ("y", "n", "N", "tab", *DIGITS):
                return self._answer(key, now)
            case _ if agent := choice.agent:
                return self._for_agent(agent, key)
        return None

    def _turn_to(self, choose: Callable[[], None]) -> None:
        before = self.choice.request
        choose()
        if self.choice.request != before:
            self.guard.look_away()

    def _for_agent(self, agent: Json, key: Key) -> Action | None:
        name = listing.route_name(agent, self.choice.news.agents)
        match key.name:
            case "enter" | "ctrl+j" if listing.has_session(agent):
                return actions.Attach(agent["session"])
            case "enter" | "ctrl+j" | "g":
                return actions.Jump(agent)
            case "p":
                self._open_prompt(agent, name)
            case "i":
                self.dialog = Confirm(f"Interrupt {agent['name']}?", actions.Interrupt(name))
            case "x":
                question = f"Stop {agent['name']}? `r` can resume it."
                self.dialog = Confirm(question, actions.Stop(name))
            case "d" | "D":
                return actions.Command(("diff", *["--new"] * (key.name == "D"), "--", name))
            case "c":
                editor, hint = (
                    self._comments.setdefault(agent["key"], Editor()),
                    "FILE:LINE TEXT  enter send  esc keep for later",
                )
                self.dialog = TextInput(
                    f"comment for {agent['name']}> ",
                    editor,
                    hint,
                    partial(self._comment, agent, name),
                )
            case letter if letter in _CONFIRMED:
                question, *words = _CONFIRMED[letter]
                self.dialog = Confirm(
                    question.format(agent["name"]), actions.Command((*words, "--", name))
                )
            case "H":
                hint = "enter send it the conversation, and hand off  esc cancel"
                self.dialog = TextInput(
                    f"hand {agent['name']} to> ",
                    Editor(),
                    hint,
                    lambda vendor: actions.Command(("handoff", "--", name, vendor.strip())),
                )
            case "v":
                self.preview.prefers_screen ^= True
            case "a":
                own = (n for n in self.choice.news.unread if listing.owner_of(n) == agent["key"])
                return actions.MarkRead(tuple(each["id"] for each in own))
            case "b":
                return actions.ToggleBusy(name, agent["key"])
        return None

    def _comment(self, agent: Json, name: str, text: str) -> Action | None:
        """Run `review` with the comment. If that fails, the echoed command still shows the text."""
        del self._comments[agent["key"]]
        place, _, words = text.strip().partition(" ")
        return actions.Command(("review", "--on", place, words, "--", name)) if place else None

    def _open_prompt(self, agent: Json, name: str) -> None:
        editor = self._drafts.setdefault(agent["key"], Editor())
        if failed := self._failed.pop(name, None):
            editor.before = "\n".join(filter(None, (failed.text, editor.before)))

        def submit(text: str) -> Prompt | None:
            del self._drafts[agent["key"]]
            if failed and failed.text == text:
                return failed
            return Prompt(name, text, self._new_id()) if text.strip() else None

        # The list reorders as agents work, and the preview should stay with this one.
        self.choice.key = agent["key"]
        self.dialog = TextInput(f"to {agent['name']}> ", editor, _SEND, submit)

    def _open_start(self) -> None:
        agent = self.choice.agent
        line = "claude"
        if agent and agent["channel"] and agent["workspace"] and listing.is_here(agent):
            line = shlex.join([agent["source"], "--cwd", agent["workspace"]])
        editor, self._start_line = Editor(self._start_line or f"{line} "), ""
        hint = "enter start  esc cancel  also: --name N --worktree --prompt TEXT"
        self.dialog = TextInput("petbridge start ", editor, hint, actions.Start)

    def _answer(self, key: Key, now: float) -> SendAnswer | None:
        if (request := self.choice.request) is None:
            raise UserError("Nothing was decided: no request is shown.")
        takes_a_verdict = request["kind"] in ("permission", "plan")
        if not (request["answerable"] and (takes_a_verdict or request["questions"])):
            raise UserError(request["where"] or "It can only be answered where it was asked.")
        id = request["id"]
        if not takes_a_verdict and key.name != "N":
            if key.name in ("y", "n"):
                raise UserError(
                    "This is not a yes or no question. Press Tab or a number, then Enter."
                )
            self.dialog = form = self._forms.setdefault(id, Form(request))
            if form.cursor is None or (key.name in DIGITS and not form.is_typing):
                form.press(key)
            return None
        if key.name not in ("y", "n", "N"):
            return None
        self.guard.check(request, 0, key, now)
        if key.name == "N":
            self._open_reason(request)
            return None
        if key.name == "y" and not self.guard.scroll.end_was_shown:
            raise UserError("Nothing was decided: there is more to read. Press Space or End.")
        return self._answered(SendAnswer(id, ("allow" if key.name == "y" else "deny",)))

    def _open_reason(self, request: Json) -> None:
        if request["kind"] == "menu":
            raise UserError("A menu takes one of its options. Press Tab or a number, then Enter.")
        id, decline = request["id"], request["kind"] == "question"

        def submit(reason: str) -> SendAnswer:
            return self._answered(
                SendAnswer(id, () if decline else ("deny",), reason.strip(), decline)
            )

        hint = f"enter {'decline' if decline else 'deny'}  esc back"
        editor = self._reasons.setdefault(id, Editor())
        self.dialog = TextInput("reason> ", editor, hint, submit, request)

    def _answered(self, answer: SendAnswer) -> SendAnswer:
        """Clear the selection, so that it moves to the next agent with a request."""
        self.choice.key = None
        return answer

    def _in_dialog(self, dialog: Dialog, key: Key, now: float) -> Action | None:
        if key.name in _CLOSE:
            if isinstance(dialog, TextInput) and dialog.editor is self.choice.filter:
                self.choice.filter = Editor()
            self.dialog = None
            return None
        if (request := self.request) and key.name in ("pageup", "pagedown"):
            self.guard.scroll.press(key.name)
            return None
        # The dialog stays up, so that the rest of what is being typed is not taken for commands.
        if request and key.name == "enter" and not self.is_open(request):
            raise UserError("Nothing was decided: that request has closed. Esc goes back.")
        match dialog:
            case TextInput() if key.name == "enter":
                self.dialog = None
                return dialog.submit(dialog.editor.text)
            case TextInput():
                dialog.editor.press(key)
            case Form() if key.name == "enter":
                self.guard.check(dialog.request, dialog.place, key, now)
                if answer := dialog.take():
                    self.dialog = None
                    return self._answered(answer)
            case Form():
                dialog.press(key)
            case Confirm():
                self.dialog = None
                return dialog.action if key.name in ("y", "enter") and not key.in_burst else None
            case Resumable(None) if key.name == "enter":
                pass  # The list is still loading.
            case Resumable(agents) if agents and key.name == "enter":
                self.dialog = None
                return actions.Resume(agents[dialog.cursor]["name"])
            case Resumable(agents) if agents and key.name in STEPS:
                dialog.cursor = (dialog.cursor + STEPS[key.name]) % len(agents)
            case Help() if key.name in scroll.KEYS:
                dialog.scroll.press(key.name)
            case _:
                self.dialog = None
        return None

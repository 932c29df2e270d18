"""The main loop. It joins the link, the power, the controls and the character, which never meet."""

from . import pack, scenes
from .board import Board
from .character import NOTE_MS, Character
from .controls import Controls
from .link import Link
from .painter import Picture, paint
from .power import AWAKE, STOPPING, Power
from .protocol import STATES
from .screen import SCALE, Screen

STEP_MS = 20
SUPPLY_MS = 500
_NOBODY = dict.fromkeys(STATES, 0)


class App:
    def __init__(self, board, art):
        self._board = board
        self._screen = Screen(art, board.push)
        self._link = Link(board.send)
        self._power = Power(board)
        self._controls = Controls()
        self._character = Character()
        self._usb, self._battery, self._supply_due = True, 0, 0
        self._agents = _NOBODY
        self._picture = self._finger = self._request = None
        self._link.reset()

    def step(self):
        self._board.update(STEP_MS)
        now = self._board.now()
        if self._power.phase < STOPPING:
            self._link.receive(self._board.receive(), now)
            self._read_supply(now)
            self._read_touch(now)
            self._read_button()
        gained = self._count_agents()
        request, self._request = self._request, self._link.request
        if gained or self._request not in (None, request):
            self._power.stay_awake()
        self._power.step(now, self._agents["working"] or self._agents["waiting"])
        self._perform([state for state in gained if state != "working"], now)
        self._draw(now)

    def _read_supply(self, now):
        if now >= self._supply_due:
            had_usb, self._supply_due = self._usb, now + SUPPLY_MS
            self._usb, self._battery = self._board.supply()
            if had_usb and not self._usb:
                self._link.reset()

    def _read_touch(self, now):
        self._controls.offer(self._link.request if self._power.lit else None)
        finger = self._board.finger()
        verdict = self._controls.touch(finger and (finger[0] // SCALE, finger[1] // SCALE), now)
        if verdict:
            self._link.answer(verdict)
        tapped, self._finger = finger and not self._finger, finger
        if tapped:
            if self._power.lit:
                self._power.fault = None
            self._power.stay_awake()
        if tapped or self._power.attempt("Body", self._board.body_touched):
            self._character.pet(now)

    def _read_button(self):
        button = self._board.side_button()
        if button == "hold":
            self._link.reset()
            self._power.shut_down()
        elif button == "click":
            self._power.toggle()

    def _count_agents(self):
        """Returns the states other than idle that have gained an agent."""
        view, before = self._link.view, self._agents
        if view:
            self._agents = {s: view["rest"][n] + (s == view["state"]) for n, s in enumerate(STATES)}
        else:
            self._agents = _NOBODY
        return [s for s in STATES if s != "idle" and self._agents[s] > before[s]]

    def _perform(self, news, now):
        power, character = self._power, self._character
        name = scenes.choose(power.resting, self._link.view, self._usb)
        if character.enter(name, self._link.request, name in news, now):
            power.attempt("LEDs", self._board.set_leds, character.scene.leds)
        note = character.due_note(now)
        if note:
            self._board.tone(note, NOTE_MS - 20)
        move = power.phase == AWAKE and character.due_move(now)
        if move:
            power.move_head(*move)

    def _draw(self, now):
        character, controls = self._character, self._controls
        notes = {"lost": "Is petbridge running?", "unplugged": f"Battery {self._battery}%"}
        picture = Picture(
            character.scene,
            character.frame(now),
            None if character.name == "sleep" else self._link.view,
            notes.get(character.name, "Touch the screen to wake"),
            controls.armed,
            controls.pressed,
            self._power.fault,
        )
        if picture != self._picture:
            paint(self._screen, picture)
            self._screen.flush()
            self._picture = picture
        controls.drawn(self._board.now())


def run():
    board = Board()
    try:
        with open(__file__.rsplit("/", 1)[0] + "/art.pack", "rb") as file:
            app = App(board, pack.unpack(file.read()))
        while True:
            app.step()
    except Exception as error:
        board.show_failure(f"Stopped: {error}\nRun petbridge device flash")
        raise
    finally:
        # Also when mpremote breaks in.
        board.power_motors(False)

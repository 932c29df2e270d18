"""Sleep, wake and shutdown. Each is a generator that yields until the hardware reports."""

WAKING, AWAKE, DOZING, ASLEEP, STOPPING, OFF = range(6)
BRIGHT, DIM = 160, 12
PARKED = (0, 3)
# Degrees by which a servo may miss its mark.
SLACK = 4
# A step that takes longer has failed. Time never stands in for a report.
REPORT_MS = 3000
SLEEP_AFTER_MS = 10 * 60 * 1000


class Power:
    def __init__(self, board):
        self._board = board
        self._now, self._sleep_at = 0, SLEEP_AFTER_MS
        self.phase, self._steps = WAKING, self._wake()
        self.lit = False
        self.head_ready = False
        # The first error, kept until someone has seen it.
        self.fault = board.take_saved_fault()

    @property
    def resting(self):
        return self.phase not in (WAKING, AWAKE)

    def stay_awake(self):
        self._sleep_at = self._now + SLEEP_AFTER_MS
        if self.phase in (DOZING, ASLEEP):
            self.phase, self._steps = WAKING, self._wake()

    def toggle(self):
        if self.resting:
            self.stay_awake()
        else:
            self._sleep_at = self._now

    def shut_down(self):
        if self.phase < STOPPING:
            self.phase, self._steps, self.fault = STOPPING, self._stop(), None

    def step(self, now, busy):
        """`busy` puts off sleep, unless the side button has already asked for it."""
        self._now = now
        if busy and now < self._sleep_at:
            self.stay_awake()
        elif self.phase == AWAKE and now >= self._sleep_at:
            self.phase, self._steps = DOZING, self._doze()
        for _ in self._steps:
            break

    def fail(self, fault):
        self.fault = self.fault or fault

    def attempt(self, what, action, *arguments):
        """The result of a call that crosses a bus, or None if the bus failed."""
        try:
            return action(*arguments)
        except OSError as error:
            self.fail(f"{what}: {error}")
            return None

    def move_head(self, pan, tilt):
        moved = not self.head_ready or self.attempt("Head", self._board.move_head, pan, tilt)
        if not moved:
            # A silent servo blocks each call for 250 ms, so stop asking until the next wake.
            self.fail("Head: no answer")
            self._cut_motors()

    def _until(self, what, report, *arguments):
        deadline = self._now + REPORT_MS
        while not self.attempt(what, report, *arguments):
            if self._now > deadline:
                self.fail(what + ": no report")
                return False
            yield
        return True

    def _wake(self):
        self.lit = self.head_ready = False
        while not self.lit:
            self.lit = yield from self._until("Screen", self._board.set_light, BRIGHT)
        if self._board.has_body:
            self.attempt("Motors", self._board.power_motors, True)
            answered = yield from self._until("Head", self._board.head_angles)
            if answered and self.attempt("Head", self._board.hold_head):
                self.head_ready = True
            else:
                self.fail("Head: no torque")
                self._cut_motors()
        self.phase = AWAKE

    def _doze(self):
        parked = yield from self._park()
        if parked and (yield from self._until("Screen", self._board.set_light, DIM)):
            self.phase, self.lit = ASLEEP, False
        else:
            self.phase = AWAKE
            self.stay_awake()

    def _stop(self):
        self.attempt("LEDs", self._board.set_leds, 0)
        yield from self._park()
        yield from self._until("Screen", self._board.set_light, 0)
        if self.fault:
            self.attempt("Storage", self._board.save_fault, self.fault)
        self.phase = OFF
        self._board.power_off()

    def _park(self):
        """The motors are cut either way. Returns whether the head said that it was down."""
        parked = True
        if self.head_ready:
            self.move_head(*PARKED)
            parked = self.head_ready and (yield from self._until("Head", self._is_parked))
        self._cut_motors()
        return parked

    def _is_parked(self):
        angles = self._board.head_angles()
        return angles and all(abs(angles[axis] - PARKED[axis]) <= SLACK for axis in (0, 1))

    def _cut_motors(self):
        self.head_ready = False
        self.attempt("Motors", self._board.power_motors, False)

"""Every call to the board: a CoreS3 under UIFlow2, with or without the Stack-chan body."""

import os
import select
import sys
import time

import M5

# Well inside the servos' range (pan -135 to 135, tilt 0 to 90), which the driver does not enforce.
PAN, TILT = (-30, 30), (2, 28)
MOVE_MS = 350
VOLUME = 0.35
USB_MILLIVOLTS = 4000
FAULT_FILE = "petbridge-fault.txt"
_SERVOS = (1, 2)
# So that a flood on the line cannot starve the screen.
_MAX_READ = 512


def _find_body():
    try:
        from hardware.stackchan import StackChan

        return StackChan(i2c=1, uart=1)
    # An older UIFlow2 has no driver, and a bare board's bus has nobody on it.
    except Exception:
        return None


class Board:
    def __init__(self):
        M5.begin()
        M5.Speaker.begin()
        M5.Speaker.setVolumePercentage(VOLUME)
        self._body = _find_body()
        self.has_body = self._body is not None
        self._console = select.poll()
        self._console.register(sys.stdin, select.POLLIN)
        self._ticks, self._elapsed = time.ticks_ms(), 0

    def now(self):
        """Milliseconds since start-up. Unlike the board's own count, it never wraps."""
        ticks = time.ticks_ms()
        self._ticks, self._elapsed = ticks, self._elapsed + time.ticks_diff(ticks, self._ticks)
        return self._elapsed

    def update(self, wait_ms):
        """Waits for the line, but no longer than `wait_ms`, then samples the controls."""
        self._console.poll(wait_ms)
        M5.update()

    def receive(self):
        data = bytearray()
        for _ in range(_MAX_READ):
            if not self._console.poll(0):
                break
            data.extend(sys.stdin.buffer.read(1))
        return bytes(data)

    def send(self, data):
        sys.stdout.buffer.write(data)

    def finger(self):
        return (M5.Touch.getX(), M5.Touch.getY()) if M5.Touch.getCount() else None

    def side_button(self):
        return "hold" if M5.BtnPWR.wasHold() else "click" if M5.BtnPWR.wasClicked() else None

    def body_touched(self):
        return self.has_body and any(self._body.get_touch())

    def supply(self):
        """Whether USB powers the board, and the battery's percentage."""
        return M5.Power.getVBUSVoltage() >= USB_MILLIVOLTS, M5.Power.getBatteryLevel()

    def push(self, pixels, x, y, width, height):
        M5.Lcd.drawRawBuf(pixels, x, y, width, height, width * height)

    def show_failure(self, text):
        """In the board's own font, for when ours is what failed."""
        M5.Lcd.fillRect(0, 0, 320, 240, 0x000000)
        for number, line in enumerate(text.split("\n")):
            M5.Lcd.drawString(line, 8, 8 + 24 * number)

    def set_light(self, level):
        M5.Lcd.setBrightness(level)
        return M5.Lcd.getBrightness() == level

    def tone(self, hertz, ms):
        M5.Speaker.tone(hertz, ms)

    def set_leds(self, colour):
        if self.has_body:
            self._body.set_rgb_color(colour)

    def power_motors(self, on):
        if self.has_body:
            # The driver would sleep for a second; Power waits for the servos to answer instead.
            self._body.set_servo_power(on, settle_ms=0)

    def hold_head(self):
        return all(self._body.set_servo_torque(servo, True) for servo in _SERVOS)

    def move_head(self, pan, tilt):
        angles = (min(max(pan, PAN[0]), PAN[1]), min(max(tilt, TILT[0]), TILT[1]))
        return all(self._body.set_servo_angle(_SERVOS[i], angles[i], MOVE_MS) for i in (0, 1))

    def head_angles(self):
        angles = [self._body.get_servo_angle(servo) for servo in _SERVOS]
        return None if None in angles else angles

    def power_off(self):
        M5.Power.powerOff()

    def save_fault(self, fault):
        with open(FAULT_FILE, "w") as file:
            file.write(fault)

    def take_saved_fault(self):
        if FAULT_FILE not in os.listdir():
            return None
        with open(FAULT_FILE) as file:
            fault = file.read()
        os.remove(FAULT_FILE)
        return fault

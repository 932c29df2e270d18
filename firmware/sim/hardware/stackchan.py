"""A strict fake of UIFlow2's Stack-chan driver. Its servos take time to start and to arrive."""

import sys

import clock
from panel import report, require, whole, world

_RANGES = {1: (-135, 135), 2: (0, 90)}
_START_MS = 500


class StackChan:
    def __init__(self, i2c, uart):
        require((i2c, uart) == (1, 1), "the body is on I2C 1 and UART 1")
        if "bare" in sys.argv:
            raise OSError(19)
        self._powered_at = None
        self._holding = set()
        # Servo: where it was, where it is going, and when it gets there.
        self._moves = {1: (0, 0, 0), 2: (0, 0, 0)}

    def set_rgb_color(self, colour):
        require(whole(colour) and 0 <= colour <= 0xFFFFFF, "a colour is 0xRRGGBB")
        if "leds" in world["broken"]:
            raise OSError(116)
        report(leds=colour)

    def get_touch(self):
        return [0, int(world["petting"]), 0]

    def set_servo_power(self, enable, settle_ms=None):
        require(settle_ms == 0, "set_servo_power would sleep")
        self._powered_at = clock.elapsed_ms() if enable else None
        self._holding.clear()
        report(motors=enable)

    def set_servo_torque(self, servo, enable):
        if not self._answers(servo):
            return False
        (self._holding.add if enable else self._holding.discard)(servo)
        return True

    def set_servo_angle(self, servo, degrees, time_ms):
        require(servo in self._holding, "a move needs power and torque")
        require(_RANGES[servo][0] <= degrees <= _RANGES[servo][1], "outside the servo's range")
        if not self._answers(servo):
            return False
        self._moves[servo] = (self.get_servo_angle(servo), degrees, clock.elapsed_ms() + time_ms)
        report(head=[self._moves[1][1], self._moves[2][1]])
        return True

    def get_servo_angle(self, servo):
        if not self._answers(servo):
            return None
        start, goal, arrival = self._moves[servo]
        return goal if clock.elapsed_ms() >= arrival and "jammed" not in world["broken"] else start

    def _answers(self, servo):
        require(servo in _RANGES, "the servos are 1 and 2")
        if self._powered_at is None or "servos" in world["broken"]:
            return False
        return clock.elapsed_ms() >= self._powered_at + _START_MS

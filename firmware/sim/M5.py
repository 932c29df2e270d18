"""A strict fake of UIFlow2's `M5`: only the calls that the firmware needs, each checked."""

import binascii
import sys

from panel import advance, report, require, whole, world

_state = {"begun": False, "speaker": False, "drawn": False, "light": 127}


def _begun():
    require(_state["begun"], "M5.begin() comes first")


def begin():
    require(not _state["begun"], "M5.begin() is called once")
    _state["begun"] = True


def update():
    _begun()
    if _state["drawn"]:
        _state["drawn"] = False
        report(frame=True)
    advance()


class Lcd:
    @staticmethod
    def drawRawBuf(buffer, x, y, width, height, length):
        _begun()
        require(whole(x, y, width, height, length), "drawRawBuf takes whole numbers")
        require(0 <= x < x + width <= 320 and 0 <= y < y + height <= 240, "off the screen")
        require(length == width * height == len(buffer) // 2, "the length counts pixels")
        _state["drawn"] = True
        report(area=[x, y, width, height], pixels=binascii.b2a_base64(buffer).decode())

    @staticmethod
    def fillRect(x, y, width, height, colour):
        require(whole(x, y, width, height, colour), "fillRect takes whole numbers")

    @staticmethod
    def drawString(text, x, y):
        require(type(text) is str and whole(x, y), "drawString takes text and a place")
        report(text=text)

    @staticmethod
    def setBrightness(level):
        require(whole(level) and 0 <= level <= 255, "brightness is 0 to 255")
        if "screen" not in world["broken"]:
            _state["light"] = level
            report(light=level)

    @staticmethod
    def getBrightness():
        return _state["light"]


class Touch:
    @staticmethod
    def getCount():
        return 1 if world["finger"] else 0

    @staticmethod
    def getX():
        require(world["finger"], "getX() with no touch")
        return world["finger"][0]

    @staticmethod
    def getY():
        require(world["finger"], "getY() with no touch")
        return world["finger"][1]


class BtnPWR:
    @staticmethod
    def wasClicked():
        return world["button"] == "click"

    @staticmethod
    def wasHold():
        return world["button"] == "hold"


class Speaker:
    @staticmethod
    def begin():
        _begun()
        _state["speaker"] = True

    @staticmethod
    def setVolumePercentage(share):
        require(type(share) is float and 0 <= share <= 1, "the volume is 0.0 to 1.0")

    @staticmethod
    def tone(hertz, ms):
        require(_state["speaker"], "Speaker.begin() comes first")
        require(whole(hertz, ms), "tone takes whole numbers")
        report(tone=[hertz, ms])


class Power:
    @staticmethod
    def getVBUSVoltage():
        return 5000 if world["usb"] else 0

    @staticmethod
    def getBatteryLevel():
        return 80

    @staticmethod
    def powerOff():
        report(off=True)
        sys.exit()

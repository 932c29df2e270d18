"""Loads the wire protocol from the firmware's source, so that it is defined only once."""

import runpy
from types import SimpleNamespace

from petbridge.settings.bundled import bundled

protocol = SimpleNamespace(**runpy.run_path(str(bundled("firmware") / "companion/protocol.py")))

"""The firmware's own definition of the wire protocol, so that there is only one."""

import runpy
from types import SimpleNamespace

from petbridge.bundled import bundled

protocol = SimpleNamespace(**runpy.run_path(str(bundled("firmware") / "companion/protocol.py")))

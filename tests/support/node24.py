"""For a real agent that needs a newer Node.js than the others."""

from tests.support.model import TOP
from tests.support.programs import missing

NODE = TOP / ".tools/node24/bin/node"


def use_node24(machine):
    """Make it the `node` on the machine's PATH, where `RealAgent` has put the system's."""
    if not NODE.exists():
        missing("Node.js 24 is not installed. Run tests/agents/install-extras.")
    link = machine.root / "bin/node"
    link.unlink()
    link.symlink_to(NODE)

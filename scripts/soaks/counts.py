"""How a soak ends."""

import sys


def report(done, faults):
    """Prints how often each thing was done, and exits 1 if there was a fault."""
    print("| What | Count |\n| --- | --- |")
    for name, count in [*sorted(done.items()), ("faults", len(faults))]:
        print(f"| {name} | {count} |")
    sys.exit(bool(faults))

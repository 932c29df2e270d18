"""Why a connection to another machine failed, in words that lead to the fix."""

import errno
import os
import sys

_LOCAL_NETWORK = (
    "macOS may be denying it the local network: allow that under Privacy & Security, "
    "or start `petbridge run` in Terminal"
)


def describe_failure(error: OSError) -> str:
    """Returns the OS's error text without the address, plus a hint where macOS may be the cause."""
    number = error.errno or 0
    cause = (os.strerror(number) if number > 0 else error.strerror or str(error)).lower()
    if number == errno.EHOSTUNREACH and sys.platform == "darwin":
        return f"{cause} ({_LOCAL_NETWORK})"
    return cause

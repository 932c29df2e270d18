"""The one kind of failure that is shown to a person as it is, with no traceback."""

import errno

# A write that failed for want of space: a full disk, a quota, or a limit on a file's size.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UserError(Exception):
    """An error whose message names the cause and the fix."""

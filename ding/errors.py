"""The one kind of failure that is shown to a person as it is, with no traceback."""


class UserError(Exception):
    """Its text names the cause and the fix."""

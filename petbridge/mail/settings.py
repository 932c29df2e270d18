"""The former place of `petbridge.settings.mail`."""

from petbridge.settings.mail import mail_root, max_per_hour, own_name

__all__ = ["mail_root", "max_per_hour", "own_name"]

"""Links to other hosts, over SSH.

The near side, which runs `ssh`, makes every call. The far side only replies and reports.
"""

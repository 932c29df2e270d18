"""Named pty sessions: the host process that runs each one, and the clients that talk to it."""

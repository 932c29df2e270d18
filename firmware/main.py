"""What the board runs at start-up."""

from companion.app import run

run()

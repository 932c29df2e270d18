"""What petbridge knows of each vendor's program: its hooks, and how to install them."""

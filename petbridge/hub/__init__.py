"""The hub process. `wiring.py` builds its services, and `serving.py` runs them."""

name: petbridge
version: 1.0.0
description: Tells petbridge when Hermes works, waits, finishes or fails.

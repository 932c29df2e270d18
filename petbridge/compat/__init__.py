"""codex-pet-bridge's clients and files: sending events, following agents, taking over."""

__all__: list[str] = []

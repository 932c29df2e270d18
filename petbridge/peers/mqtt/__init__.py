"""Sharing agents and notifications with other hubs through an MQTT broker."""

__all__: list[str] = []

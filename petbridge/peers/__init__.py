"""Exchanging state with other hubs, over SSH links or through an MQTT broker."""

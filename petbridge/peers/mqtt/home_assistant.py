"""A few fixed Home Assistant entities that sum up all that this hub sees."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from petbridge import __version__
from petbridge.core.agents import Agent, State
from petbridge.peers.mqtt.topics import STATUS, topic

BIRTH_TOPIC = "homeassistant/status"
SUMMARY, ACK_ALL = "summary", "ack-all"

_COUNTED = (State.WAITING, State.ERROR, State.DONE, State.WORKING)


def summary(agents: Iterable[Agent], unread: int) -> bytes:
    counts = Counter(agent.state for agent in agents)
    overall = next((state for state in _COUNTED if counts[state]), State.IDLE)
    return msgspec.json.encode(
        {"state": overall, "unread": unread} | {s: counts[s] for s in _COUNTED}
    )


def discovery(host: str) -> dict[str, bytes]:
    def sensor(key: str) -> dict[str, object]:
        return {
            "state_topic": topic(host, SUMMARY),
            "value_template": f"{{{{ value_json.{key} }}}}",
        }

    entities: dict[tuple[str, str], dict[str, object]] = {
        ("sensor", "state"): sensor("state"),
        **{
            ("sensor", str(k)): sensor(k) | {"state_class": "measurement"}
            for k in (*_COUNTED, "unread")
        },
        ("button", "acknowledge"): {"command_topic": topic(host, ACK_ALL)},
    }
    common: dict[str, object] = {
        "availability_topic": topic(host, STATUS),
        "availability_template": "{{ 'online' if value_json.online else 'offline' }}",
        "device": {
            "identifiers": [f"petbridge_{host}"],
            "name": f"petbridge {host}",
            "sw_version": __version__,
        },
    }
    configs = {}
    for (component, key), own in entities.items():
        unique_id = f"petbridge_{host}_{key}"
        config = {"name": key.capitalize(), "unique_id": unique_id, **own, **common}
        configs[f"homeassistant/{component}/{unique_id}/config"] = msgspec.json.encode(config)
    return configs

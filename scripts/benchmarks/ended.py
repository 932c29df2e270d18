"""The hub's CPU time for `start`, `stop` and `log`, with few and with many ended agents.

    scripts/bench ended

The agent is a stand-in. The ended ones are copies of one that had a turn and was stopped two days
ago, each with its run, its turn and its session's files.
"""

import contextlib
import statistics
import time
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from ding.session import folder
from petbridge.agents.run import Run
from petbridge.flow.turns import TurnTable
from petbridge.store.database import DATABASE_NAME, open_database
from tests.support.machine import Machine
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude

COUNTS, ROUNDS = (50, 2000), 9


def shop_with_ended_agents(machine, count):
    shop = Shop(machine, SmallClaude(machine))
    shop.start("first", worktree=False)
    shop.turn("first", "true")
    shop.run("stop", "first")
    shop.hub.stop()
    session, then = folder.read_record(machine.state, "first"), time.time() - 2 * 86400
    with contextlib.closing(open_database(machine.state / DATABASE_NAME)) as db, db.transaction():
        [(body,)] = db.execute("SELECT body FROM runs")
        run, turns = msgspec.json.decode(body, type=Run), TurnTable(db)
        turn = turns.latest(run.agent)
        for name in (f"old{number}" for number in range(count)):
            own = {"name": name, "agent": name, "conversation": name}
            copy = msgspec.json.encode(replace(run, first=then, ended=then, **own))
            db.execute("INSERT INTO runs VALUES (?1, ?1, ?2, ?2, ?3, ?1)", (name, then, copy))
            turns.save(replace(turn, id=name, at=then, began=then, ended=then, **own))
            spec, info = replace(session.spec, name=name), replace(session.info, name=name)
            folder.write_record(machine.state, replace(session, spec=spec, info=info))
            folder.lock_file(machine.state, name).touch()
            folder.log_file(machine.state, name).touch()
    shop.restart_hub()
    return shop


def cpu_ms(hub):
    """The hub's CPU time so far, once it has gone quiet."""
    # Linux's id for another process's CPU clock. psutil's times are in steps of 10 ms.
    clock, last = (~hub.process.pid << 3) | 2, 0
    while (now := 1000 * time.clock_gettime(clock)) - last > 0.5:
        last = now
        time.sleep(0.2)
    return now


if __name__ == "__main__":
    commands = {"start": ("claude", "-d", "--name=api"), "stop": ("api",), "log": ()}
    spent = defaultdict(list)
    with contextlib.ExitStack() as stack:
        machines = [stack.enter_context(contextlib.closing(Machine())) for _ in COUNTS]
        shops = dict(zip(COUNTS, map(shop_with_ended_agents, machines, COUNTS), strict=True))
        for _ in range(ROUNDS):
            for count, shop in shops.items():
                for command, arguments in commands.items():
                    before = cpu_ms(shop.hub)
                    shop.run(command, *arguments)
                    spent[command, count].append(cpu_ms(shop.hub) - before)
    print("| Command | With 50, ms | With 2,000, ms | Ratio |\n| --- | --- | --- | --- |")
    for command in commands:
        few, many = (statistics.median(spent[command, count]) for count in COUNTS)
        print(f"| `{command}` | {few:.1f} | {many:.1f} | {many / few:.2f} |")

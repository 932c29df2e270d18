import errno
import json
from functools import partial

import trio

from petbridge.flow import log as event_log
from petbridge.flow.health import Health
from petbridge.store.connection import StorageError


async def test_a_failing_service_is_restarted_with_backoff_and_reported(nursery, autojump_clock):
    health, starts = Health(), []

    async def flaky():
        starts.append(trio.current_time())
        if len(starts) < 9:
            raise RuntimeError("may quote a secret")
        await trio.sleep_forever()

    nursery.start_soon(health.supervise, "flaky", flaky)
    await trio.sleep(0.1)
    assert health.report()["problems"] == ["flaky failed: RuntimeError"]
    await trio.sleep(200)
    assert starts == [0, 0.5, 1.5, 3.5, 7.5, 15.5, 31.5, 61.5, 91.5]
    assert health.report()["problems"] == []
    assert health.services["flaky"].restarts == 8


def test_the_log_rotates_and_keeps_lines_whole(context, tmp_path, monkeypatch):
    monkeypatch.setattr(event_log, "MAX_LOG_BYTES", 2000)
    log = event_log.EventLog(tmp_path / "events.jsonl")
    context.intake.after_commit.append(log.write)
    for number in range(100):
        context.intake.post([{"message": f"100% é\n{number}"}])
    log.close()
    files = sorted(tmp_path.iterdir(), reverse=True)
    assert len(files) == 1 + event_log.OLD_LOGS
    lines = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    assert [e["message"] for e in lines] == [f"100% é\n{n}" for n in range(100 - len(lines), 100)]


async def test_services_stopped_by_a_full_disk_are_one_problem_and_soon_resume(
    nursery, autojump_clock, caplog
):
    health, full = Health(), True
    health.reporters.append(lambda: {"storageError": full, "problems": ["Full."] if full else []})

    async def write(error):
        if full:
            raise ExceptionGroup("", [error])
        await trio.sleep_forever()

    errors = [StorageError("database or disk is full"), OSError(errno.ENOSPC, "No space")]
    for error in errors:
        nursery.start_soon(health.supervise, type(error).__name__, partial(write, error))
    await trio.sleep(600)
    assert health.report()["problems"] == ["Full."]
    assert [record.exc_info for record in caplog.records] == [None, None]
    full = False
    await trio.sleep(2)
    assert health.report()["problems"] == []

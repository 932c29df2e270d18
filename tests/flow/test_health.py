import json

import trio

from petbridge.flow import log as event_log
from petbridge.flow.health import Health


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

"""schemathesis, seeded, against the hub's own OpenAPI document."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"
# Each call costs a start of Python. tests/commands/test_archive.py gives those commands bad input.
STARTS_A_PROGRAM = ("/usage", "/search")
# Each call waits up to half a minute for a launch that never begins.
WAITS = "/setups/{name}/progress"


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_no_request_is_a_500_or_poisons_later_reads(machine, hub):
    secret = machine.json("token", "create", "--scope", "operator")["secret"]
    paths = hub.get("/openapi.json")["paths"]
    endless = [
        path
        for path, operations in paths.items()
        for operation in operations.values()
        if "text/event-stream" in operation["responses"].get("200", {}).get("content", {})
    ]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{hub.url}/openapi.json"]
    command += ["--seed", "17366", "--max-examples", "8", "--checks", CHECKS, "--no-color"]
    command += ["--phases", "coverage,fuzzing", "--generation-database", "none"]
    command += ["--suppress-health-check", "all", "--request-timeout", "40"]
    command += ["--header", f"Authorization: Bearer {secret}"]
    left_out = [*endless, *STARTS_A_PROGRAM, WAITS, "/sign-out"]
    command += [argument for path in left_out for argument in ("--exclude-path", path)]
    result = subprocess.run(
        command, cwd=machine.root, env=machine.env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    assert hub.get("/events")["events"]
    for path in ("/notifications", "/agents", "/state", "/esp32/poll", "/timeline"):
        assert hub.get(path)["ok"]
    assert "Traceback" not in hub.output()

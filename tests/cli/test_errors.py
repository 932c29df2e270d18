"""How a failed command tells of it."""

ESCAPES = "\x1b]0;title\x07\x1b[2J\u202e"


def test_other_peoples_text_in_an_error_is_spelled_out(machine, hub):
    hub.post("/events", {"source": "x", "task": f"a{ESCAPES}", "status": "working"})
    for arguments in (
        ["explain", "nobody"],
        ["ls", ESCAPES],
        [f"--{ESCAPES}"],
        ["run", "--config", ESCAPES],
    ):
        said = machine.run(*arguments, check=False).stderr
        assert "\\x1b]0;title\\x07" in said
        assert said.replace("\n", "").isprintable()


def test_a_line_break_in_an_error_cannot_start_a_line_of_its_own(machine):
    said = machine.run("run", "--config", "a\nError: forged", check=False).stderr
    assert [line[:6] for line in said.splitlines()] == ["Error:", "  Erro"]


def test_a_group_with_no_arguments_still_prints_its_help(machine):
    assert "\nCommands:\n" in machine.run("sink", check=False).stderr


def test_a_full_disk_is_named_with_no_traceback(machine):
    machine.limit("-f 0")
    result = machine.run("run", check=False, env={"PET_BRIDGE_PORT": "0"})
    assert result.returncode == 1
    assert result.stderr.endswith("Free some space.\n")
    assert "Traceback" not in result.stderr

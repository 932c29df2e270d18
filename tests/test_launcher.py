"""The binary's launcher, around a stand-in program. scripts/test-installs runs the real one."""

import os
import subprocess

import pytest

from scripts.binary.pack import pack


@pytest.fixture
def build(tmp_path):
    def build(word):
        folder = tmp_path / word
        folder.mkdir()
        (folder / "data").write_bytes(os.urandom(2**20))
        (folder / "petbridge").write_text(f'#!/bin/sh\nread -r line; echo {word} "$@" "$line"')
        (folder / "petbridge").chmod(0o755)
        pack(folder, tmp_path / "bin dir/petbridge")
        return tmp_path / "bin dir/petbridge"

    return build


def start(program, home, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = {"HOME": str(home), "PATH": ""}
    return subprocess.Popen([program, *arguments], env=env, text=True, **pipes)


def test_first_starts_at_the_same_time_all_run_and_leave_one_private_folder(build, tmp_path):
    program = build("first")
    starts = [start(program, tmp_path, "a  b") for _ in range(8)]
    assert {each.communicate("input\n") for each in starts} == {
        (f"first {program} a  b input\n", "")
    }
    cache = tmp_path / ".cache/petbridge"
    assert len(os.listdir(cache)) == 1
    assert cache.stat().st_mode & 0o077 == 0


def test_an_upgrade_runs_the_new_build_and_leaves_the_old_ones_files(build, tmp_path):
    for word in ("first", "second"):
        assert start(build(word), tmp_path).communicate()[0].startswith(word)
    assert len(list(tmp_path.glob(".cache/petbridge/*/data"))) == 2


def test_a_file_that_was_cut_short_is_refused_and_leaves_nothing(build, tmp_path):
    program = build("first")
    os.truncate(program, program.stat().st_size // 2)
    process = start(program, tmp_path)
    assert "cannot unpack itself" in process.communicate()[1]
    assert process.returncode == 1
    assert os.listdir(tmp_path / ".cache/petbridge") == []

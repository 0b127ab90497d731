"""Moving files to a node's own disk, and freeing that disk again."""

import subprocess
import sys
import threading

import pytest

from novelcap.cache import eviction
from novelcap.errors import UserError
from novelcap.storage import transfer
from novelcap.storage.paths import NODE_CACHE
from novelcap.storage.places import place

USE = """
import sys
from pathlib import Path
from novelcap.cache.eviction import keep_while_running

for copy in map(Path, sys.argv[1:]):
    keep_while_running(copy)
    copy.mkdir(exist_ok=True)
    (copy / "array").write_bytes(bytes(1000))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def copies(tmp_path, monkeypatch):
    monkeypatch.setenv(NODE_CACHE, str(tmp_path))
    return tmp_path / "workspace" / "features"


def job_using(copies, *keys):
    """A process that lives until its `with` block ends."""
    command = [sys.executable, "-c", USE, *(copies / key for key in keys)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def kept(copies):
    return sorted(path.parent.name for path in copies.glob("*/array"))


def test_the_copies_used_longest_ago_go_first(copies, monkeypatch):
    for keys in ("abc", "a"):
        job_using(copies, *keys).communicate()
    monkeypatch.setenv(eviction.LIMIT, "2e-6")
    job_using(copies, "d").communicate()
    assert kept(copies) == ["a", "c", "d"]


def test_a_running_jobs_copies_stay_until_it_is_killed(copies, monkeypatch):
    job_using(copies, "a", "b").communicate()
    with job_using(copies, "b") as running:
        monkeypatch.setenv(eviction.LIMIT, "0")
        job_using(copies, "c").communicate()
        assert kept(copies) == ["b", "c"]
        running.kill()
    job_using(copies, "d").communicate()
    assert kept(copies) == ["d"]


def test_a_limit_that_is_no_number_is_named(copies, monkeypatch):
    monkeypatch.setenv(eviction.LIMIT, "50G")
    with pytest.raises(UserError, match="NOVELCAP_NODE_CACHE_GB must be a number"):
        eviction.keep_while_running(copies / "a")


def test_files_travel_side_by_side_and_the_marker_arrives_last(tmp_path, monkeypatch):
    (source := tmp_path / "source").mkdir()
    for name in ("a", "b", "c", "ab-marker"):
        (source / name).write_text(name)
    together, copy = threading.Barrier(3, timeout=60), transfer.copy

    def watched(file, target):
        if file.name == "ab-marker":
            assert place(target.parent).names() == ["a", "b", "c"]
        else:
            together.wait()
        copy(file, target)

    monkeypatch.setattr(transfer, "copy", watched)
    transfer.mirror(source, tmp_path / "target", last="ab-marker")
    assert place(tmp_path / "target").names() == place(source).names()


def test_a_missing_file_is_raised(tmp_path):
    (tmp_path / "a").write_text("a")
    with pytest.raises(FileNotFoundError):
        transfer.copy_many(tmp_path, tmp_path / "target", "ab")

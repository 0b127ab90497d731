"""Digests follow a file's content, whatever its size and time say, and a file is read once."""

import hashlib
import shutil

import pytest

from novelcap.errors import UserError
from novelcap.storage import digests
from novelcap.storage.digests import content_digest
from novelcap.storage.paths import NODE_CACHE
from rewriting import unzip


@pytest.fixture(autouse=True)
def reads(tmp_path, monkeypatch):
    """The names of the files that were read. Digests are remembered at once."""
    monkeypatch.setenv(NODE_CACHE, str(tmp_path / "node"))
    monkeypatch.setattr(digests, "SETTLE_SECONDS", -1)
    names, read = [], digests.read_digest
    monkeypatch.setattr(digests, "read_digest", lambda path: names.append(path.name) or read(path))
    return names


def test_another_file_of_the_same_size_and_time_has_another_digest(tmp_path):
    for name, content in [("a", b"one"), ("b", b"two"), ("a", b"six")]:
        assert content_digest(unzip(tmp_path / name, content)) == hashlib.sha256(content).hexdigest()
    (tmp_path / "b").replace(tmp_path / "a")
    assert content_digest(tmp_path / "a") == hashlib.sha256(b"two").hexdigest()


def test_only_a_changed_file_is_read_again(tmp_path, reads):
    folder = tmp_path / "features"
    unzip(folder / "a", b"one")
    unzip(folder / "more" / "b", b"two")
    first = content_digest(folder)
    assert content_digest(folder) == first
    assert sorted(reads) == ["a", "b"]
    unzip(folder / "more" / "b", b"six")
    assert content_digest(folder) != first
    assert sorted(reads) == ["a", "b", "b"]


def test_a_file_that_was_just_written_is_not_remembered(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(digests, "SETTLE_SECONDS", 3600)
    path = unzip(tmp_path / "a", b"one")
    assert content_digest(path) == content_digest(path)
    assert reads == ["a", "a"]


def test_a_folder_counts_by_names_and_contents_and_not_by_hidden_files(tmp_path):
    unzip(tmp_path / "first" / "a", b"one")
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copyfile)
    unzip(copy / ".cache" / "downloaded", b"today")
    assert content_digest(copy) == content_digest(tmp_path / "first")
    (copy / "a").rename(copy / "b")
    assert content_digest(copy) != content_digest(tmp_path / "first")


def test_a_damaged_memory_is_rebuilt_and_a_missing_file_is_named(tmp_path):
    first = content_digest(unzip(tmp_path / "a", b"one"))
    (record,) = (tmp_path / "node" / "digests").iterdir()
    record.write_bytes(bytes(20))
    assert content_digest(tmp_path / "a") == first
    with pytest.raises(UserError, match=r"Cannot read .*absent: No such file"):
        content_digest(tmp_path / "absent")

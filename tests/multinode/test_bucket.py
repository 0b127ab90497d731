"""Locks and data in a real S3 server."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import Project
from novelcap.cache.entries import Cache
from novelcap.config.loader import load_job
from novelcap.errors import InfrastructureError, UserError
from novelcap.planning.planner import Planner
from novelcap.stages.runner import Runner
from novelcap.storage import locks
from novelcap.storage.files import write_text
from novelcap.storage.identical import identical_files
from novelcap.storage.paths import resolve_path, within
from novelcap.storage.places import place, stamps_of
from novelcap.storage.transfer import mirror
from novelcap.storage.workspace import Workspace

pytestmark = pytest.mark.usefixtures("started")


@pytest.mark.parametrize("in_bucket", [False, True])
def test_a_bucket_and_a_folder_answer_alike(tmp_path, in_bucket):
    root = resolve_path("s3://lab/alike") if in_bucket else tmp_path / "root"
    assert (place(root).stamps(), place(root).names(), place(root).subfolders()) == ({}, [], [])
    contents = {"a": b"one", "b c#d": b"", "sub/e": b"one", "sub/.f": b"two", ".hidden/g": b"three"}
    for name, content in contents.items():
        place(within(root, name)).write(content)

    assert {name: stamp.size for name, stamp in place(root).stamps().items()} == {
        name: len(content) for name, content in contents.items()
    }
    assert (place(root).names(), place(root).subfolders()) == (["a", "b c#d"], ["sub"])
    assert sorted(place(root).visible_files()) == ["a", "b c#d", "sub/e"]
    assert [stamp.size for stamp in stamps_of([root / "a", root / "absent", root / "sub" / "e"])] == [3, 0, 3]
    assert identical_files(root, contents) == [["a", "sub/e"]]
    assert [entry.name for entry in Cache(root.parent).entries(root.name)] == [f"{root.name}/sub"]

    before = place(root / "a").stamp()
    place(root / "a").write(b"six")
    assert place(root / "a").stamp().mark != before.mark
    assert place(root / "a").read(1) == b"ix"
    place(root / "sub").delete()
    mirror(root, tmp_path / "copy")
    assert sorted(place(tmp_path / "copy").stamps()) == [".hidden/g", "a", "b c#d"]


def test_one_of_many_gets_the_lock():
    path = resolve_path("s3://lab/locks/contended")
    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:

        def attempt(_):
            try:
                return bool(stack.enter_context(locks.held(path, wait=False)))
            except locks.Busy:
                return False

        assert sum(pool.map(attempt, range(8))) == 1
    assert not path.exists()


def test_a_dead_holders_lock_is_taken_over_and_a_live_ones_is_not(monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 6)
    write_text(path := resolve_path("s3://lab/locks/abandoned"), "a process that died")
    with locks.held(path) as check:
        time.sleep(8)
        with pytest.raises(locks.Busy), locks.held(path, wait=False):
            pass
        check()
        write_text(path, "another holder")
        with pytest.raises(InfrastructureError, match="took over"):
            check()
    assert path.read_text() == "another holder"


def test_class_folders_and_corpora_read_as_they_do_from_a_folder(tmp_path, scenes):
    project = Project(tmp_path, scenes)
    changes = project.add_classes() | {"data.corpora": {"more": {"path": "./text"}}, "text.corpora": ["more"]}
    (project.data / "text").mkdir()
    (project.data / "text" / "a b#c.txt.gz").write_bytes(gzip.compress(b"A wombat digs under the wall."))
    pq.write_table(pa.table({"text": ["A king crab walks along the wall."]}), project.data / "text" / "b.parquet")
    (project.data / "classes" / "wombat" / "0.png").write_bytes(b"not an image")
    mirror(project.data, remote := resolve_path("s3://lab/classes"))
    job = load_job(project.job(changes | {"data.max_bad_images": 0.1})).job

    found = []
    for store, data in ((project.cache, project.data), (Cache(resolve_path("s3://lab/other/cache")), remote)):
        Runner().ensure([captions := Planner(job, store, data).plan(job, 0).captions["val"]])
        vocabulary, features = captions.captioner.vocabulary, captions.captioner.features.stages[1]
        found.append((vocabulary.corpora[0].metadata, features.metadata, captions.captions()[1]))

    assert found[0] == found[1]
    assert (found[0][0]["kept"], len(found[0][1]["bad"])) == (2, 1)


def test_a_wrong_url_or_key_is_named(researcher):
    with pytest.raises(UserError, match="is neither a folder nor s3://"):
        Workspace.at("gs://lab/workspace")
    refused = researcher.cli("cache", "list", "--workspace", "s3://lab/x", status=2, AWS_SECRET_ACCESS_KEY="wrong")
    assert "Check the bucket, AWS_ENDPOINT_URL and the AWS keys" in refused

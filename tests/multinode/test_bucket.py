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
from novelcap.storage.paths import resolve_path
from novelcap.storage.transfer import mirror
from novelcap.storage.workspace import Workspace

pytestmark = pytest.mark.usefixtures("started")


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

import shutil
import tempfile
from pathlib import Path

import pytest

from helpers import Project
from multinode.researcher import Researcher
from multinode.rig import Rig, listening, until
from novelcap.storage.paths import resolve_path
from novelcap.storage.places import InBucket
from novelcap.storage.transfer import mirror


@pytest.fixture(scope="session")
def started(request):
    # Ray's socket paths leave no room for pytest's own long folder names.
    rig = Rig(Path(tempfile.mkdtemp(prefix="nc", dir="/tmp")))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in rig.variables.items():
            patch.setenv(name, value)
        try:
            rig.start()
            until(lambda: listening(8333), "SeaweedFS")
            InBucket(resolve_path("s3://lab")).client.mkdir("lab")
            yield rig
        finally:
            rig.close()
    if request.session.testsfailed:
        print(f"The servers' logs are in {rig.root}")
    else:
        shutil.rmtree(rig.root)


@pytest.fixture
def rig(started):
    started.restore()
    return started


@pytest.fixture(scope="session")
def researcher(started, scenes):
    """With the data in the bucket, and one workspace there that the tests share."""
    project = Project(started.root / "laptop", scenes)
    mirror(project.data, resolve_path("s3://lab/data"))
    return Researcher(project)

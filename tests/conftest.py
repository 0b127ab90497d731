import os
import shutil
import sys
from pathlib import Path

# Ray starts only through novelcap's embedded start: a stray call must fail, not start one with Ray's defaults.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "NOVELCAP_WORKSPACE", "NOVELCAP_DATA"):
    os.environ.pop(name, None)

import pytest  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402

import novelcap  # noqa: E402
from helpers import TABLE_ROWS, Project  # noqa: E402
from novelcap.cli.main import main  # noqa: E402
from novelcap.data.scenes import draw_scenes  # noqa: E402
from sweeps.stand_in import without_ray  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
REAL_DATA = Path(os.environ.get("NOVELCAP_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_runtest_setup(item):
    # The models here are too small to gain from threads. Set here, it holds for a module's fixtures too.
    torch.set_num_threads(1)
    if item.get_closest_marker("realdata") and not REAL_DATA.is_dir():
        pytest.skip("no development data; set NOVELCAP_TEST_DATA")
    if item.get_closest_marker("java") and not shutil.which("java"):
        pytest.skip("no Java")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    return REAL_DATA


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    draw_scenes(folder, 150)
    return folder


@pytest.fixture
def project(tmp_path, scenes):
    return Project(tmp_path, scenes)


@pytest.fixture(scope="session")
def table(tmp_path_factory, scenes):
    """A finished job with the four models. Its stages are computed in this process, so it never starts Ray."""
    project = Project(tmp_path_factory.mktemp("table"), scenes)
    job = project.job(name="table", rows=TABLE_ROWS)
    project.compute(job)
    novelcap.run(job, workspace=project.workspace, data=project.data)
    stages = set(project.manifests())
    yield project
    assert set(project.manifests()) == stages, "a test added to the shared cache; give it a cached_project"


@pytest.fixture
def no_ray(monkeypatch):
    """For jobs whose stages are already cached."""
    monkeypatch.setattr("novelcap.cluster.scheduler.ray_session", lambda *_: pytest.fail("a cached job started Ray"))


@pytest.fixture
def cli(monkeypatch, capfd):
    """The command, in this process. Returns its exit status, output and errors."""

    def run(project, *arguments):
        monkeypatch.setattr(sys, "argv", ["novelcap", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        for name in ("NOVELCAP_WORKSPACE", "NOVELCAP_DATA"):
            monkeypatch.setenv(name, project.environment[name])
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def in_process(monkeypatch, no_ray):
    """For tests that are not about Ray: whatever a command would send there is computed in this process."""
    without_ray(monkeypatch)


def pytest_collection_modifyitems(items):
    """The files that start Ray go first. They are the slowest, so at the end they would leave one process idle."""
    slow = {item.path for item in items if item.get_closest_marker("ray")}
    items.sort(key=lambda item: item.path not in slow)

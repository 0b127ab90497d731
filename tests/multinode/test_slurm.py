import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from helpers import Project
from multinode.rig import until
from multinode.slurm import NODES, slurm
from novelcap.config import shipped
from novelcap.stages.runner import Runner


def ray_processes(tmp):
    """The command line and environment of each process that has this TMPDIR."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if (variables := process.environ()).get("TMPDIR") == str(tmp):
                found.append((" ".join(process.cmdline()), variables))
    return found


def test_the_slurm_script_runs_a_job_on_two_nodes(tmp_path, scenes):
    project = Project(tmp_path, scenes)
    changes = {"model.kind": "lrcn", "resources.train.workers": 2}
    Runner().ensure(project.plan(changes).captioner.needs)
    job, output = project.job(changes), tmp_path / "output"
    sizes = ["--cpus-per-task=1", "--gpus-per-node=0", "--mem=4G"]
    arguments = [job, "--workspace", project.workspace, "--data", project.data]
    command = ["sbatch", "--wait", *sizes, f"--output={output}", shipped.folder("jobs") / "cluster" / "slurm.sbatch"]

    # Ray's socket paths leave no room for pytest's own long folder names.
    scratch = tempfile.TemporaryDirectory(prefix="ns", dir="/tmp", ignore_cleanup_errors=True)
    with scratch as root, slurm(Path(root)) as environment:
        sbatch = subprocess.Popen([*command, *arguments], env=environment | {"OBJECT_STORE_MB": "200"})
        until(lambda: sbatch.poll() is not None or (project.workspace / "logs").exists(), "the driver")
        running = ray_processes(tmp := Path(root, "tmp"))
        guarded = [
            Path(variables["HOME"], "ray_bootstrap_config.yaml").exists()
            for line, variables in running
            if "dashboard.py" in line or "raylet/raylet" in line
        ]
        assert sbatch.wait(900) == 0, output.read_text()
        until(lambda: not any("raylet" in line for line, _ in ray_processes(tmp)), "Slurm to end Ray")
        logs = b"".join(path.read_bytes() for path in tmp.glob("ray/session_2*/logs/*.log"))

    assert guarded == [True] * 3
    assert logs
    assert b"169.254.169.254" not in logs
    stores = [line for line, _ in running if "raylet/raylet" in line]
    assert ["--object_store_memory=200000000" in line for line in stores] == [True, True]
    assert [row["status"] for row in project.results()["rows"]] == ["finished"] * 2
    (captioner,) = project.cache.entries("captioner")
    assert {place.split(",")[0] for place in captioner.manifest().places} == set(NODES.values())

import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from helpers import NOVELCAP

pytestmark = pytest.mark.ray


def interrupt(project, job, when, how):
    """Sends the driver a signal once `when` holds. Returns its exit status and the processes that outlive it."""
    # Where the tests run in the background, Ctrl-C is ignored, and a child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    driver = subprocess.Popen([*NOVELCAP, "run", job], env=project.environment, stderr=subprocess.PIPE, text=True)
    while not when():
        assert driver.poll() is None, driver.stderr.read()
        time.sleep(0.05)
    children = psutil.Process(driver.pid).children(recursive=True)
    driver.send_signal(how)
    driver.communicate(timeout=300)
    for _ in range(300):
        if not (alive := [child for child in children if is_alive(child)]):
            break
        time.sleep(0.1)
    for child in alive:
        child.kill()
    return driver.returncode, alive


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_killed_sweep_goes_on_and_has_each_trial_once(project):
    changes = {"train": {"epochs": 15, "patience": None}}
    project.trained(changes | {"train.epochs": 1})
    job = project.job(
        changes, sweep={"space": project.space({"model.lambda": {"grid": [0.1, 0.3, 0.5, 0.7]}}), "concurrency": 1}
    )

    def in_trial(number):
        captioners = project.workspace / "cache" / "captioner"
        return lambda: (
            len(list(captioners.glob("*/manifest.json"))) > number
            and any(
                not path.with_name("manifest.json").exists() for path in captioners.glob("*/checkpoint.safetensors")
            )
        )

    assert interrupt(project, job, in_trial(1), signal.SIGKILL) == (-signal.SIGKILL, [])
    kept = project.manifests()
    # Slurm and Kubernetes stop a job with SIGTERM.
    for number, how in ((2, signal.SIGINT), (3, signal.SIGTERM)):
        assert interrupt(project, job, in_trial(number), how) == (130, [])
        assert "RUNNING" not in {run.info.status for run in project.mlflow_runs()}

    done = project.cli("run", job)

    assert done.returncode == 0, done.stderr
    assert kept.items() <= project.manifests().items()
    runs = project.mlflow_runs(kind="trial")
    assert sorted((run.data.params["model.lambda"], run.info.status) for run in runs) == [
        (x, "FINISHED") for x in ("0.1", "0.3", "0.5", "0.7")
    ]
    client = project.mlflow_client()
    for run in runs:
        assert sorted(point.step for point in client.get_metric_history(run.info.run_id, "train/pair_loss")) == list(
            range(1, 16)
        )

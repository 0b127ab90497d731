"""The commands that a user types at the cluster, and what must hold after any job."""

import os
import subprocess

import optuna

from helpers import NOVELCAP
from multinode.rig import DASHBOARD, until
from novelcap.cache.entries import Cache
from novelcap.storage.files import read_json
from novelcap.storage.paths import resolve_path
from novelcap.storage.transfer import copy
from novelcap.storage.workspace import Workspace
from novelcap.tracking.client import open_store, search


class Researcher:
    def __init__(self, project, workspace="s3://lab/workspace", data="s3://lab/data"):
        self.project, self.workspace = project, Workspace(resolve_path(workspace))
        self.folders = ["--workspace", str(workspace), "--data", str(data)]
        self.output = []

    def job(self, name, changes=None, **sections):
        return self.project.job(changes, name=name, **sections)

    def sweep(self, name, lambdas, changes=None, **settings):
        (self.project.root / f"{name}-space.yaml").write_text(f"model.lambda: {{grid: {lambdas}}}\n")
        return self.job(name, changes, sweep={"space": f"{name}-space.yaml"} | settings)

    def cli(self, *arguments, status=0, **variables):
        done = subprocess.run(
            [*NOVELCAP, *map(str, arguments)],
            env=os.environ | variables,
            cwd=self.project.root,
            capture_output=True,
            text=True,
            timeout=1200,
        )
        self.output.append(text := done.stdout + done.stderr)
        assert done.returncode == status, text
        assert "Traceback" not in text
        return text

    def run(self, job, *more, status=0):
        return self.cli("submit", job, *more, "--address", DASHBOARD, *self.folders, status=status)

    def start(self, job):
        return self.run(job, "--detach").strip()

    def wait(self, submission, status=0):
        return self.cli("logs", submission, "--follow", "--address", DASHBOARD, status=status)

    def unfinished(self, stage, pattern, at_least=1):
        """Waits for a stage in progress to have that many such files."""

        def found():
            names = {}
            for path in (self.workspace.cache / stage).glob("*/*"):
                names.setdefault(path.parent.name, []).append(path)
            for key, paths in names.items():
                if sum(path.match(pattern) for path in paths) >= at_least and "manifest.json" not in {
                    path.name for path in paths
                }:
                    return Cache(self.workspace.cache).entry(stage, key)
            return None

        return until(found, f"{stage} to have {pattern}")

    def results(self, name):
        return read_json(self.workspace.root / "reports" / name / "results.json")

    def entries(self, name, stage):
        used = self.results(name)["stages"]
        return [each for each in Cache(self.workspace.cache).entries() if each.stage == stage and each.key in used]

    def runs(self, name, **tags):
        return search(*open_store(self.workspace), {"job": name} | tags)

    def study(self, name, storage=None):
        if not storage and self.workspace.remote:
            (stored,) = (self.workspace.root / "studies").glob(f"{name}-*.db")
            copy(stored, local := self.project.root / stored.name)
            storage = f"sqlite:///{local}"
        storage = storage or self.workspace.database("optuna")
        return optuna.load_study(study_name=self.results(name)["sweeps"][0]["study"], storage=storage)

    def assert_whole(self, name, trials=0, storage=None):
        """Each row and trial is in MLflow once, finished, with each epoch once and the report's scores."""
        results, runs = self.results(name), {run.info.run_id: run for run in self.runs(name)}
        rows, client = [row for row in results["rows"] if row["split"] == "val"], open_store(self.workspace)[0]
        assert sorted(runs) == sorted([results["run_id"], *(row["run_id"] for row in rows)])
        assert {run.info.status for run in runs.values()} == {"FINISHED"}
        for row in rows:
            assert runs[row["run_id"]].data.metrics["val/selection"] == row["selection"]
            steps = sorted(point.step for point in client.get_metric_history(row["run_id"], "train/pair_loss"))
            assert steps == list(range(1, row["params"]["train.epochs"] + 1))
        if trials:
            found = [(each.number, each.state.name, each.value) for each in self.study(name, storage).trials]
            assert found == [(row["trial"], "COMPLETE", row["selection"]) for row in rows if row["trial"] is not None]
            assert len(found) == trials

"""A job's records: a parent run, and a child for each row, trial and seed. Writing one twice changes nothing."""

import json
import logging
import re
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any
from urllib.parse import quote

from novelcap.config import dotted
from novelcap.driver.prepare import Prepared
from novelcap.driver.results import provenance, resolved_job
from novelcap.driver.runs import Run
from novelcap.pipeline.keys import digest
from novelcap.reports.folder import EARLIER
from novelcap.serving.export import model_card
from novelcap.tracking.store import FORMAT, open_store, search, ui_address
from novelcap.workspace import Workspace

_STATUS = {"finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED"}
_CAPTION_TABLE_ROWS = 1000


class Tracker:
    def __init__(self, workspace: Workspace, prepared: Prepared) -> None:
        self.workspace, self.prepared, self.job = workspace, prepared, prepared.job
        self.client, self.experiment = open_store(workspace)
        self._lock = threading.RLock()
        self._open: dict[str, Run] = {}
        self._epochs: dict[str, int] = {}  # how many of each run's epochs are logged
        self._tags = {"novelcap.format": FORMAT, "novelcap.workspace": workspace.id, "job": self.job.name}
        self._tags["protocol"] = prepared.planner.dataset.protocol
        earlier = search(
            self.client, self.experiment, {name: self._tags[name] for name in ("novelcap.workspace", "job")}
        )
        # This process holds the job's lock, so whatever still counts as running was killed.
        for run in earlier:
            if run.info.status == "RUNNING":
                self.client.set_terminated(run.info.run_id, "KILLED")
        self._known = {run.data.tags["novelcap.key"]: run for run in earlier}
        self._states = {
            run.info.run_id: run.data.tags.get("novelcap.state") for run in earlier if run.info.status != "RUNNING"
        }
        self._finished = False
        about = {"kind": "job", "mlflow.note.content": self.job.description}
        self.parent = self._find_or_create(prepared.key, self.job.name, about)
        self.client.update_run(self.parent, status="RUNNING")

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        status = "KILLED" if isinstance(error, KeyboardInterrupt | SystemExit) else "FAILED"
        try:
            with self._lock:
                for run_id in [*self._open, *([] if self._finished else [self.parent])]:
                    self.client.set_terminated(run_id, status)
                self._open.clear()
        except Exception:
            logging.getLogger(__name__).exception("Could not close the job's MLflow runs")

    def begin(self, run: Run) -> None:
        """Gives the run its id, and follows its curves if it has yet to end."""
        with self._lock:
            if run.run_id is None:
                tags = {
                    "mlflow.parentRunId": self.parent,
                    "kind": "row" if run.trial is None else "trial",
                    "row": run.row,
                }
                tags |= {"model": run.plan.job.model.kind, "seed": str(run.plan.seed)}
                tags |= {} if run.trial is None else {"trial": str(run.trial)}
                run.run_id = self._find_or_create(digest([self.parent, run.key]), run.title, tags)
            if not self._states.get(run.run_id) and run.run_id not in self._open:
                self.client.update_run(run.run_id, status="RUNNING")
                self._write(run.run_id, params=run.params)
                self._open[run.run_id] = run

    def log_curves(self) -> None:
        with self._lock:
            for run in self._open.values():
                self._log_curve(run)

    def record(self, run: Run) -> None:
        with self._lock:
            self.begin(run)
            assert run.run_id
            scores = {split: stage.facts for split, stage in run.scores.items()}
            state = digest([run.status, run.error, run.selected, run.best, run.in_table, scores])
            if self._states.get(run.run_id) == state:
                return
            self._log_curve(run)
            departures = [reason for split in run.scores or ["val"] for reason in run.departures(split)]
            tags = {
                "status": run.status,
                "selected": run.selected,
                "best": run.best,
                "in_table": run.in_table,
                "comparable": not departures,
            }
            self._write(run.run_id, metrics=_final_metrics(run), tags=tags | {"error": run.error or ""})
            if run.scores:
                self._log_outputs(run)
            self.client.set_terminated(run.run_id, _STATUS[run.status])
            # Last, so that a kill before this point has the next run write it all again.
            self._write(run.run_id, tags={"novelcap.state": state})
            self._states[run.run_id] = state
            self._open.pop(run.run_id, None)

    def finish(self, runs: Sequence[Run], report: Path, model: Path | None, state: str) -> None:
        if self._states.get(self.parent) != state:
            settings = dotted.flatten(resolved_job(self.prepared.file))
            # Params cannot change, and these may when the same job goes further.
            fixed = self.prepared.fixed[0] if self.prepared.fixed else Run("", "", self.prepared.plans[0])
            shared = {path: value for path, value in fixed.params.items() if settings.get(path) == value}
            varying = {
                f"limits.{path}": value
                for path, value in settings.items()
                if path.startswith(("sweep.", "evaluate.")) and value
            }
            versions = {f"version.{name}": value for name, value in provenance(self.prepared.planner.dataset).items()}
            best = next((run for run in runs if run.best), None)
            chosen = {"best_run": best.run_id, "best_model": best.title} if best else {}
            self._write(self.parent, shared, _final_metrics(best) if best else {}, varying | versions | chosen)
            self._log_datasets(self.parent, ["train", "val", "test"])
            for path in report.iterdir():
                if path.is_file():
                    self.client.log_artifact(self.parent, str(path), "report")
                elif path.name != EARLIER:
                    self.client.log_artifacts(self.parent, str(path), f"report/{path.name}")
            if model:
                from novelcap.serving.pyfunc import save_pyfunc

                with tempfile.TemporaryDirectory(dir=self.workspace.root, prefix=".model-") as scratch:
                    self.client.log_artifacts(self.parent, str(save_pyfunc(model, Path(scratch) / "model")), "model")
        self._write(self.parent, tags={"novelcap.state": state, "novelcap.finished": time.time()})
        self.client.set_terminated(self.parent, "FAILED" if any(run.status == "failed" for run in runs) else "FINISHED")
        self._finished = True

    def link(self, runs: Sequence[Run]) -> str:
        """Opens the table's rows side by side; for a lone sweep, its trials."""
        rows = [run for run in runs if run.in_table]
        shown = rows if len({run.row for run in rows}) > 1 else [run for run in runs if run.scores][:30]
        base = ui_address(self.workspace)
        if len(shown) < 2:
            return f"{base}/#/experiments/{self.experiment}/runs/{self.parent}"
        ids, experiments = (
            quote(json.dumps(each, separators=(",", ":")), safe=",")
            for each in ([run.run_id for run in shown], [self.experiment])
        )
        return f"{base}/#/compare-runs?runs={ids}&experiments={experiments}"

    def _find_or_create(self, key: str, name: str, tags: dict[str, str]) -> str:
        if key not in self._known:
            self._known[key] = self.client.create_run(
                self.experiment, tags=self._tags | tags | {"novelcap.key": key}, run_name=name
            )
        run = self._known[key]
        self._epochs.setdefault(run.info.run_id, int(run.data.metrics.get("epoch", 0)))
        return str(run.info.run_id)

    def _log_curve(self, run: Run) -> None:
        assert run.run_id
        for record in run.plan.captioner.history()[self._epochs[run.run_id] :]:
            epoch = int(record["epoch"])
            named = {
                name if name == "epoch" else f"{'train' if name.endswith('loss') else 'val_by_epoch'}/{name}": value
                for name, value in record.items()
            }
            self._write(run.run_id, metrics=named, step=epoch)
            self._epochs[run.run_id] = epoch

    def _log_outputs(self, run: Run) -> None:
        dataset, tables = run.plan.captioner.dataset, dict(run.plan.captioner.facts["tables"])
        for split, stage in run.scores.items():
            rows, captions = run.plan.captions[split].captions()
            tables[f"objects_{split}"] = stage.facts["objects"]
            tables[f"captions_{split}"] = [
                {
                    "image_id": dataset.photos[row].id,
                    "caption": caption,
                    "references": " | ".join(dataset.photos[row].captions),
                }
                for row, caption in zip(rows[:_CAPTION_TABLE_ROWS], captions, strict=False)
            ]
        listed = []
        # MLflow's log_table appends, so its file and its tag are written directly.
        for name, lines in tables.items():
            if lines:
                table = {"columns": list(lines[0]), "data": [list(line.values()) for line in lines]}
                self.client.log_text(run.run_id, json.dumps(table), f"tables/{name}.json")
                listed.append({"path": f"tables/{name}.json", "type": "table"})
        self.client.log_dict(run.run_id, model_card(run.plan, run.title), "model.json")
        self.client.set_tag(run.run_id, "mlflow.loggedArtifacts", json.dumps(listed))
        self._log_datasets(run.run_id, ["train", *run.scores])

    def _log_datasets(self, run_id: str | None, splits: Sequence[str]) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        dataset = self.prepared.planner.dataset
        source = json.dumps({"uri": str(dataset.captioned.root)})
        inputs = [
            DatasetInput(
                Dataset(f"{dataset.protocol} {split}", dataset.digest(split), "local", source),
                [InputTag("mlflow.data.context", split)],
            )
            for split in splits
        ]
        self.client.log_inputs(run_id, inputs)

    def _write(
        self,
        run_id: str,
        params: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float] | None = None,
        tags: Mapping[str, Any] | None = None,
        step: int = 0,
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag

        now = int(1000 * time.time())
        if params or metrics:
            logged = self.client.get_run(run_id).data
            # A moved data folder or a renamed corpus changes a setting but not the result; the first value stays.
            params = {name: value for name, value in (params or {}).items() if _name(name) not in logged.params}
            metrics = {
                name: value for name, value in (metrics or {}).items() if step or logged.metrics.get(name) != value
            }
        self.client.log_batch(
            run_id,
            metrics=[Metric(name, value, now, step) for name, value in (metrics or {}).items()],
            params=[Param(_name(name), _text(value)) for name, value in (params or {}).items()],
            tags=[RunTag(_name(name), _text(value)) for name, value in (tags or {}).items()],
        )


def _final_metrics(run: Run) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for split, stage in run.scores.items():
        found = dict(stage.facts["metrics"])
        names = [name.removeprefix("f1/") for name in found if name.startswith("f1/")]
        found |= {
            f"detector_ap/{name}": line.get("detector_ap")
            for name, line in zip(names, stage.facts["objects"], strict=True)
        }
        for name, (low, high) in stage.facts["intervals"].items():
            found |= {f"interval/{name}_low": low, f"interval/{name}_high": high}
        if split == "val":
            found["selection"] = stage.facts["selection"]
        metrics |= {f"{split}/{name}": value for name, value in found.items() if value is not None}
    return metrics


def _name(name: str) -> str:
    return re.sub(r"[^\w.\- ]", "_", name)[:250]


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:5000]

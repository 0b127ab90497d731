"""What a run looks like in MLflow: its metrics, tables and data sets, and a write that is harmless to repeat."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from novelcap.data.dataset import Dataset
from novelcap.driver.runs import Run
from novelcap.inference.export import model_card

_CAPTION_TABLE_ROWS = 1000


def write(
    client: Any,
    run_id: str,
    params: Mapping[str, Any] | None = None,
    metrics: Mapping[str, float] | None = None,
    tags: Mapping[str, Any] | None = None,
) -> None:
    from mlflow.entities import Metric, Param, RunTag

    if params or metrics:
        logged = client.get_run(run_id).data
        # A moved data folder or a renamed corpus changes a setting but not the result; the first value stays.
        params = {name: value for name, value in (params or {}).items() if _name(name) not in logged.params}
        metrics = {name: value for name, value in (metrics or {}).items() if logged.metrics.get(name) != value}
    client.log_batch(
        run_id,
        metrics=[Metric(name, value, _now(), 0) for name, value in (metrics or {}).items()],
        params=[Param(_name(name), _text(value)) for name, value in (params or {}).items()],
        tags=[RunTag(_name(name), _text(value)) for name, value in (tags or {}).items()],
    )


def write_epochs(client: Any, run_id: str, history: Sequence[Mapping[str, float]]) -> None:
    """Those that the run lacks."""
    from mlflow.entities import Metric

    def named(name: str) -> str:
        return name if name == "epoch" else f"{'train' if name.endswith('loss') else 'val_by_epoch'}/{name}"

    for record in history[int(client.get_run(run_id).data.metrics.get("epoch", 0)) :]:
        epoch = int(record["epoch"])
        client.log_batch(run_id, metrics=[Metric(named(name), value, _now(), epoch) for name, value in record.items()])


def write_outputs(client: Any, run_id: str, run: Run) -> None:
    dataset, tables = run.plan.captioner.dataset, dict(run.plan.captioner.metadata["tables"])
    for split, stage in run.scores.items():
        rows, captions = run.plan.captions[split].captions()
        tables[f"objects_{split}"] = stage.metadata["objects"]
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
            client.log_text(run_id, json.dumps(table), f"tables/{name}.json")
            listed.append({"path": f"tables/{name}.json", "type": "table"})
    client.log_dict(run_id, model_card(run.plan, run.title), "model.json")
    client.set_tag(run_id, "mlflow.loggedArtifacts", json.dumps(listed))
    write_datasets(client, run_id, dataset, ["train", *run.scores])


def write_datasets(client: Any, run_id: str, dataset: Dataset, splits: Sequence[str]) -> None:
    from mlflow import entities

    source = json.dumps({"uri": str(dataset.captioned.root)})
    inputs = [
        entities.DatasetInput(
            entities.Dataset(f"{dataset.protocol} {split}", dataset.digest(split), "local", source),
            [entities.InputTag("mlflow.data.context", split)],
        )
        for split in splits
    ]
    client.log_inputs(run_id, inputs)


def final_metrics(run: Run) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for split, stage in run.scores.items():
        found = dict(stage.metadata["metrics"])
        names = [name.removeprefix("f1/") for name in found if name.startswith("f1/")]
        found |= {
            f"detector_ap/{name}": line.get("detector_ap")
            for name, line in zip(names, stage.metadata["objects"], strict=True)
        }
        for name, (low, high) in stage.metadata["intervals"].items():
            found |= {f"interval/{name}_low": low, f"interval/{name}_high": high}
        if split == "val":
            found["selection"] = stage.metadata["selection"]
        metrics |= {f"{split}/{name}": value for name, value in found.items() if value is not None}
    return metrics


def _name(name: str) -> str:
    return re.sub(r"[^\w.\- ]", "_", name)[:250]


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:5000]


def _now() -> int:
    return int(1000 * time.time())

"""The content of results.json, and the files that its rows point to."""

import platform
import subprocess
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from novelcap.cache.keys import digest
from novelcap.config.loader import JobFile
from novelcap.data.dataset import Dataset
from novelcap.driver.runs import Run
from novelcap.errors import redact
from novelcap.package import __version__
from novelcap.storage.files import write_json


def result_rows(runs: Sequence[Run]) -> list[dict[str, Any]]:
    rows = []
    for number, run in enumerate(runs):
        for split in run.scores or ["val"]:
            scores, departures = run.scores.get(split), run.departures(split)
            facts = scores.metadata if scores else {}
            rows.append(
                {
                    "name": run.name,
                    "model": run.plan.job.model.kind,
                    "params": run.params,
                    "seed": run.plan.seed,
                    "split": split,
                    "status": run.status,
                    "selected": run.selected,
                    "comparable": not departures,
                    "run_id": run.run_id,
                    "captions": f"captions/{number:03d}-{split}.json" if scores else None,
                    "metrics": facts.get("metrics", {}),
                    "intervals": facts.get("intervals", {}),
                    "row": run.row,
                    "trial": run.trial,
                    "in_table": run.in_table,
                    "best": run.best,
                    "selection": facts.get("selection") if split == "val" else None,
                    "epoch": run.plan.captioner.metadata["epoch"] if scores else None,
                    "images": _image_set(run, split) if scores else None,
                    "departures": departures,
                    "error": run.error,
                    "objects": facts.get("objects", []),
                }
            )
    return rows


def _image_set(run: Run, split: str) -> str:
    """Equal for two runs that were scored on the same images and references, and so on the same resamples."""
    captioner = run.plan.captioner
    rows = captioner.features.usable(captioner.dataset.evaluation_rows(split))
    return digest([captioner.dataset.digest(split), rows, captioner.dataset.objects])[:10]


def write_captions(path: Path, dataset: Dataset, rows: Sequence[int], captions: Sequence[str]) -> None:
    """COCO's results format, in which a numeric id is a number."""
    ids = (dataset.photos[row].id for row in rows)
    records = zip((int(key) if key.isascii() and key.isdigit() else key for key in ids), captions, strict=True)
    write_json(path, [{"image_id": key, "caption": caption} for key, caption in records])


def resolved_job(file: JobFile) -> dict[str, Any]:
    """Every setting, as a job file that can be run again, without passwords."""

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: hidden(each) for key, each in value.items()}
        return redact(value) if isinstance(value, str) else value

    settings: dict[str, Any] = hidden(file.job.model_dump())
    return settings | {"rows": {row.name: settings["rows"][row.name] for row in file.rows if row.name}}


def provenance(dataset: Dataset) -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "timm", "ray", "optuna", "mlflow", "pycocoevalcap")}
    data = {f"data.{split}": dataset.digest(split) for split in ("train", "val", "test")}
    return {"novelcap": __version__, "python": platform.python_version()} | _commit() | libraries | data


@cache
def _commit() -> dict[str, str]:
    checkout = Path(__file__).resolve().parents[3]
    if not (checkout / ".git").exists() or not (checkout / "platform" / "novelcap").is_dir():
        return {}
    try:
        done = subprocess.run(
            ["git", "describe", "--always", "--dirty", "--abbrev=12"], cwd=checkout, capture_output=True, text=True
        )
    except OSError:
        return {}
    return {"commit": done.stdout.strip()} if done.stdout.strip() else {}

"""Writes a finished job's report folder and best model, and stores both with its MLflow run."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import yaml

from novelcap.cache.keys import digest
from novelcap.cache.stage import upstream
from novelcap.config import shipped
from novelcap.driver.gallery import build_gallery
from novelcap.driver.prepare import Prepared
from novelcap.driver.results_file import provenance, resolved_job, result_rows, write_captions
from novelcap.driver.runs import Run
from novelcap.inference.card import CARD, parts_of
from novelcap.inference.export import export_model, model_card
from novelcap.package import PACKAGE_FOLDER
from novelcap.reports.folder import FORMAT, RESULTS, current_results, replacing_report
from novelcap.storage.files import write_json, write_text
from novelcap.storage.workspace import Workspace
from novelcap.tracking.tracker import Tracker


def publish(
    prepared: Prepared, runs: Sequence[Run], sweeps: list[dict[str, Any]], workspace: Workspace, tracker: Tracker
) -> dict[str, Any]:
    job, dataset, settings = prepared.job, prepared.planner.dataset, resolved_job(prepared.file)
    rows = result_rows(runs)
    # Resources change how fast a job runs, not what it finds.
    identity = digest([prepared.key, settings | {"resources": None}])
    layout = [*sorted(shipped.folder("dashboards").glob("*.*")), *sorted((PACKAGE_FOLDER / "reports").glob("*.py"))]
    state = digest([identity, rows, [path.read_text(encoding="utf-8") for path in layout]])
    folder, best = workspace.fetch(workspace.report(job.name)), next((run for run in runs if run.best), None)
    results = current_results(folder)
    if not results or results.get("state") != state:
        from novelcap.reports.render import render

        results = {
            "format": FORMAT,
            "job": job.name,
            "protocol": dataset.protocol,
            "description": job.description,
            "selection": job.selection,
            "run_id": tracker.parent,
            "identity": identity,
            "state": state,
            "counts": asdict(prepared.census),
            "versions": provenance(dataset),
            "sweeps": sweeps,
            "rows": rows,
            "stages": [stage.key for stage in upstream(stage for run in runs for stage in run.scores.values())],
        }
        scored = [(run, split) for run in runs for split in run.scores]
        with replacing_report(folder, identity) as draft:
            resampled = {}
            for (run, split), row in zip(scored, [row for row in rows if row["captions"]], strict=True):
                numbers, captions = run.plan.captions[split].captions()
                write_captions(draft / row["captions"], dataset, numbers.tolist(), captions)
                if run.in_table:
                    resampled[row["captions"]] = run.scores[split].resampled()
            write_json(
                draft / "details.json",
                {"format": FORMAT, "resampled": resampled, "gallery": build_gallery(runs) if best else None},
            )
            write_text(draft / "job.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
            write_json(draft / "results.json", results, indent=1)
            render(draft)
        workspace.keep(folder, last=RESULTS)
    if best:
        card = model_card(best.plan, best.title)
        export_model(card, prepared.planner.store.holding(parts_of(card)), model := workspace.model(job.name))
        workspace.keep(model, last=CARD)
    tracker.finish(runs, folder, workspace.model(job.name) if best else None, state)
    return results

"""When and where a job's stages were computed, from their manifests."""

from collections.abc import Sequence
from typing import Any

from novelcap.cache.stage import upstream
from novelcap.planning.runs import Run


def job_timeline(runs: Sequence[Run], began: float) -> list[dict[str, Any]]:
    """A span for each worker of each stage that was computed since the job `began`, in seconds from then."""
    stages, users = {}, dict[str, list[str]]()
    for run in runs:
        for stage in upstream(run.plan.scores.values()):
            stages[stage.key] = stage
            users.setdefault(stage.key, []).append(run.title)
    spans = []
    for key, stage in stages.items():
        manifest = stage.manifest()
        label = f"{stage.label}, of {users[key][0]}" if len(users[key]) == 1 < len(runs) else stage.label
        for place, start, end in manifest.spans if manifest else []:
            if start >= began:
                times = {"start": round(start - began, 2), "end": round(end - began, 2)}
                spans.append({"stage": stage.name, "label": label, "place": place} | times)
    return spans

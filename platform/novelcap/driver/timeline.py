"""When and where a job's stages were computed, from their manifests."""

from collections.abc import Sequence
from typing import Any

from novelcap.cache.stage import upstream
from novelcap.planning.runs import Run


def job_timeline(runs: Sequence[Run], opened: float) -> list[dict[str, Any]]:
    """A span for each worker of each stage that was computed since the job was `opened`, in seconds from then.

    If it computed nothing, they are those of the last job that did, so that running it again keeps its timeline.
    """
    stages, users = {}, dict[str, list[str]]()
    for run in runs:
        for stage in upstream(run.plan.scores.values()):
            stages[stage.key] = stage
            users.setdefault(stage.key, []).append(run.title)
    manifests = {key: manifest for key, stage in stages.items() if (manifest := stage.manifest())}
    began = max((each.job_began for each in manifests.values() if 0 < each.job_began <= opened), default=opened)
    spans = []
    for key, manifest in manifests.items():
        stage = stages[key]
        label = f"{stage.label}, of {users[key][0]}" if len(users[key]) == 1 < len(runs) else stage.label
        for place, start, end in manifest.spans:
            if start >= began:
                times = {"start": round(start - began, 2), "end": round(end - began, 2)}
                spans.append({"stage": stage.name, "label": label, "place": place} | times)
    return spans

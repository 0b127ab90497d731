"""Saved views of MLflow's runs page, which compare a job's rows and trials on the first screen.

MLflow keeps a saved view as a tag of the experiment, and a link names it by `viewStateShareKey`. The fixed part of
each view is in dashboards/mlflow/.
"""

import json
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any

import yaml

from novelcap.config import shipped
from novelcap.evaluation.job_results import JobResults, SweepResult

_VIEW_TAG = "mlflow.sharedViewState."
_LINKS_TAG = "novelcap.links"
# In characters, for a tag of an experiment and of a run.
_LONGEST_VIEW, _LONGEST_LINKS = 20_000, 8000


def runs_page(experiment: str) -> str:
    """A path under the UI's address. Without `workflowType` the UI opens on its GenAI pages."""
    return f"/#/experiments/{experiment}/runs?workflowType=machine_learning"


def save_views(client: Any, experiment: str, results: JobResults) -> dict[str, str]:
    """Saves a job's views, and returns their paths by title. Saving twice changes nothing that a link shows."""
    assert results.run_id
    views = []
    if results.table_runs:
        views.append(_rows_view(results))
    for sweep in results.sweeps:
        if any(trial.splits for trial in results.trials(sweep)):
            views.append((f"Trials of {sweep.row}", _trials_view(results, sweep)))
    links = {}
    for number, (title, view) in enumerate(views):
        key = f"{results.run_id[:12]}-{number}"
        client.set_experiment_tag(experiment, _VIEW_TAG + key, _saved(f"{results.job}: {title}", view))
        mode = "CHART" if "compareRunCharts" in view else "TABLE"
        links[title] = f"{runs_page(experiment)}&compareRunsMode={mode}&viewStateShareKey={key}"
    # MLflow would cut a longer tag short. The UI's menu has every view all the same.
    stored = dict(links)
    while len(json.dumps(stored)) > _LONGEST_LINKS:
        stored.popitem()
    client.set_tag(results.run_id, _LINKS_TAG, json.dumps(stored))
    return links


def saved_links(parent: Any) -> dict[str, str]:
    """What `save_views` returned for this parent run. Jobs of the first release have no views."""
    return dict(json.loads(parent.data.tags.get(_LINKS_TAG, "{}")))


def remove_views(client: Any, parent: Any) -> None:
    experiment = client.get_experiment(parent.info.experiment_id)
    for name in experiment.tags:
        if name.startswith(_VIEW_TAG + parent.info.run_id[:12]):
            client.delete_experiment_tag(experiment.experiment_id, name)


def _saved(name: str, view: dict[str, Any]) -> str:
    """The tag's value. Only the list of closed groups grows with the runs, and without it they are merely open."""
    saved = {"name": name, "createdAt": int(1000 * time.time()), "state": json.dumps(view)}
    if len(json.dumps(saved)) > _LONGEST_VIEW:
        saved["state"] = json.dumps(view | {"groupsExpanded": {}})
    return json.dumps(saved)


def _rows_view(results: JobResults) -> tuple[str, dict[str, Any]]:
    """Its title too. The first headline metric sorts the rows."""
    runs = results.table_runs
    split = "test" if any("test" in run.splits for run in runs) else "val"
    view = _sorted_runs(
        f"tags.`mlflow.parentRunId` = '{results.run_id}' and tags.in_table = 'true'",
        [f"metrics.`{split}/{metric}`" for metric in results.headline()],
    )
    if len({run.track for run in runs}) == 1:
        return "Rows, best first", view | _averaged_by("tag", ["row"], [[run.row] for run in runs])
    groups = _averaged_by("tag", ["row", "track"], [[run.row, run.track] for run in runs])
    return "Rows, best first across tracks", view | groups


def _trials_view(results: JobResults, sweep: SweepResult) -> dict[str, Any]:
    """Charts for a sweep over one number, and a table with the swept settings for any other."""
    settings = sweep.parameters
    # A filter cannot escape a quotation mark, but LIKE takes _ for any character.
    name = re.sub(r"['\"`\\%]", "_", sweep.row)
    metrics = dict.fromkeys([*sweep.picked_by, *results.headline()])
    view = _sorted_runs(
        f"tags.`mlflow.parentRunId` = '{results.run_id}' and tags.kind = 'trial' and tags.in_report = 'true' "
        f"and tags.row LIKE '{name}'",
        [f"metrics.`val/{metric}`" for metric in metrics] + [f"params.`{setting}`" for setting in settings],
    )
    view["orderByAsc"] = results.direction(sweep.picked_by[0]) < 0
    values = [trial.params.get(settings[0]) for trial in results.trials(sweep) if trial.splits]
    if len(settings) > 1 or not all(type(value) in (int, float) for value in values):
        return view
    charts = [
        {
            "uuid": metric,
            "type": "SCATTER",
            "metricSectionId": "sweep",
            "xaxis": {"type": "PARAM", "key": settings[0]},
            "yaxis": {"type": "METRIC", "key": f"val/{metric}"},
        }
        for metric in results.headline()
    ]
    # A group is named by its value alone, whereas the list beside the charts would cut a run's name short of it.
    groups = _averaged_by("param", settings, [[value] for value in values])
    return view | _template("chart") | groups | {"compareRunCharts": charts}


def _sorted_runs(query: str, columns: Sequence[str]) -> dict[str, Any]:
    """The runs that match, from the highest of the first column down."""
    view = _template("table")
    view["columnWidths"][columns[0]] = 130  # with room for the sorting arrow
    view["columnOrder"] = [*view["columnOrder"], *columns, "duration"]
    return view | {"searchFilter": query, "selectedColumns": columns, "orderByKey": columns[0], "orderByAsc": False}


def _averaged_by(kind: str, names: Sequence[str], runs: Iterable[Sequence[Any]]) -> dict[str, Any]:
    """One closed group for each value that the runs have of these tags or params, so that seeds make one line."""
    keys = [{"mode": kind, "groupByData": name} for name in names]
    group_ids = (",".join(f"{kind}.{name}.{value}" for name, value in zip(names, run, strict=True)) for run in runs)
    return {
        "groupBy": {"aggregateFunction": "average", "groupByKeys": keys},
        "groupsExpanded": dict.fromkeys(group_ids, False),
    }


def _template(name: str) -> dict[str, Any]:
    path = shipped.folder("dashboards") / "mlflow" / f"{name}.yaml"
    return dict(yaml.safe_load(path.read_text(encoding="utf-8")))

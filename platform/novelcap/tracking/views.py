"""Saved views of MLflow's runs page, which compare a job's rows and trials on the first screen.

MLflow keeps a saved view as a tag of the experiment, and a link names it by `viewStateShareKey`. The fixed part of
each view is in dashboards/mlflow/.
"""

import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from novelcap.config import shipped
from novelcap.evaluation.job_results import JobResults, SweepResult
from novelcap.tracking import names
from novelcap.tracking.client import search

_VIEW_TAG = "mlflow.sharedViewState."
_LINKS_TAG = "novelcap.links"
# In characters, for a tag of an experiment and of a run.
_LONGEST_VIEW, _LONGEST_LINKS = 20_000, 8000
_NAME_COLUMN = "attributes.`Run Name`"

RunNames = Mapping[str | None, str]  # by run id


def runs_page(experiment: str) -> str:
    """A path under the UI's address. Without `workflowType` the UI opens on its GenAI pages."""
    return f"/#/experiments/{experiment}/runs?workflowType=machine_learning"


def save_views(client: Any, experiment: str, results: JobResults) -> dict[str, str]:
    """Saves a job's views, and returns their paths and its report's by title. Saving twice changes no link."""
    assert results.run_id
    # A run keeps the name that it was created with, or that a user gave it.
    children = search(client, experiment, {"mlflow.parentRunId": results.run_id})
    run_names = {child.info.run_id: child.info.run_name for child in children}
    views = []
    if any(not run.is_reference for run in results.table_runs):
        views.append(_rows_view(results, run_names))
    for sweep in results.sweeps:
        if any(trial.splits for trial in results.trials(sweep)):
            views.append((f"Trials of {sweep.row}", _trials_view(results, sweep, run_names)))
    links = {}
    for number, (title, view) in enumerate(views):
        key = f"{results.run_id[:12]}-{number}"
        client.set_experiment_tag(experiment, _VIEW_TAG + key, _saved(f"{results.job}: {title}", view))
        mode = "CHART" if "compareRunCharts" in view else "TABLE"
        links[title] = f"{runs_page(experiment)}&compareRunsMode={mode}&viewStateShareKey={key}"
    report = f"/runs/{results.run_id}/artifacts/report/index.html?"
    links["Report"] = runs_page(experiment).replace("/runs?", report)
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


def _rows_view(results: JobResults, run_names: RunNames) -> tuple[str, dict[str, Any]]:
    """Its title too. The first headline metric ranks the rows, among which the human reference has no place."""
    runs = [run for run in results.table_runs if not run.is_reference]
    split = "test" if any("test" in run.splits for run in runs) else "val"
    across_tracks = len({run.track for run in runs}) > 1
    has_seeds = len({run.row for run in runs}) < len(runs)
    columns = [f"metrics.`{split}/{metric}`" for metric in results.headline()]
    if across_tracks and not has_seeds:  # a group shows no tags
        columns.append("tags.`track`")
    query = f"tags.`mlflow.parentRunId` = '{results.run_id}' and tags.in_table = 'true' and tags.model != 'human'"
    view = _sorted_runs(query, columns)
    if not has_seeds:
        view["columnWidths"][_NAME_COLUMN] = _width_of([run_names.get(run.run_id, "") for run in runs])
    else:
        labels = [names.row_label(run) if across_tracks else run.row for run in runs]
        view |= _averaged_by("label.row" if across_tracks else "row", labels)
        view["columnWidths"][_NAME_COLUMN] = _width_of([f"Group: {label} 10" for label in labels])
    return "Rows, best first across tracks" if across_tracks else "Rows, best first", view


def _trials_view(results: JobResults, sweep: SweepResult, run_names: RunNames) -> dict[str, Any]:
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
    trials = [trial for trial in results.trials(sweep) if trial.splits]
    if len(settings) > 1 or not all(type(trial.params.get(settings[0])) in (int, float) for trial in trials):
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
    # The list beside the charts has one line for each value, and room for little more than the value.
    labels = [names.trial_label(trial) for trial in trials]
    named_by_value = all(run_names.get(trial.run_id, "").startswith(names.trial_label(trial)) for trial in trials)
    if len(set(labels)) < len(labels) or not named_by_value:
        view |= _averaged_by("label.trial", labels)
    return view | _template("chart") | {"compareRunCharts": charts}


def _sorted_runs(query: str, columns: Sequence[str]) -> dict[str, Any]:
    """The runs that match, from the highest of the first column down."""
    view = _template("table")
    view["columnWidths"][columns[0]] = 130  # with room for the sorting arrow
    view["columnOrder"] = [*view["columnOrder"], *columns, "duration"]
    return view | {"searchFilter": query, "selectedColumns": columns, "orderByKey": columns[0], "orderByAsc": False}


def _averaged_by(tag: str, values: Sequence[str]) -> dict[str, Any]:
    """One closed group for each value of the tag, so that seeds make one line. MLflow calls it `Group: VALUE`."""
    return {
        "groupBy": {"aggregateFunction": "average", "groupByKeys": [{"mode": "tag", "groupByData": tag}]},
        "groupsExpanded": {f"tag.{tag}.{value}": False for value in values},
    }


def _width_of(texts: Sequence[str]) -> int:
    """In pixels, of a column that holds the longest of these names and its icons, but pushes no score off a laptop."""
    return min(80 + 7 * max(map(len, texts)), 480)


def _template(name: str) -> dict[str, Any]:
    path = shipped.folder("dashboards") / "mlflow" / f"{name}.yaml"
    return dict(yaml.safe_load(path.read_text(encoding="utf-8")))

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
from novelcap.evaluation import headings

_VIEW_TAG = "mlflow.sharedViewState."
_LINKS_TAG = "novelcap.links"
# In characters, for a tag of an experiment and of a run.
_LONGEST_VIEW, _LONGEST_LINKS = 20_000, 8000


def runs_page(experiment: str) -> str:
    """A path under the UI's address. Without `workflowType` the UI opens on its GenAI pages."""
    return f"/#/experiments/{experiment}/runs?workflowType=machine_learning"


def save_views(client: Any, experiment: str, results: Mapping[str, Any], metrics: Sequence[str]) -> dict[str, str]:
    """Saves the views of a job whose results.json is `results`, and returns their paths by title.

    `metrics` are the headline metrics, and the first sorts the rows. Saving twice changes nothing that a link shows.
    """
    views = []
    if rows := [row for row in results["rows"] if row["in_table"]]:
        across = " across tracks" if len({row.get("track") for row in rows}) > 1 else ""
        tags = ["row", "track"] if across else ["row"]
        views.append((f"Rows, best first{across}", _table_view(results["run_id"], rows, metrics, tags)))
    for sweep in results["sweeps"]:
        own = [row for row in results["rows"] if row["row"] == sweep["row"]]
        if trials := [row for row in own if row["trial"] is not None and row["metrics"]]:
            views.append((f"Trials of {sweep['row']}", _sweep_view(results, sweep, trials, metrics)))
    links = {}
    for number, (title, view) in enumerate(views):
        key = f"{results['run_id'][:12]}-{number}"
        client.set_experiment_tag(experiment, _VIEW_TAG + key, _saved(f"{results['job']}: {title}", view))
        mode = "CHART" if "compareRunCharts" in view else "TABLE"
        links[title] = f"{runs_page(experiment)}&compareRunsMode={mode}&viewStateShareKey={key}"
    # MLflow would cut a longer tag short. The UI's menu has every view all the same.
    stored = dict(links)
    while len(json.dumps(stored)) > _LONGEST_LINKS:
        stored.popitem()
    client.set_tag(results["run_id"], _LINKS_TAG, json.dumps(stored))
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


def _table_view(
    parent: str, rows: Sequence[Mapping[str, Any]], metrics: Sequence[str], tags: Sequence[str]
) -> dict[str, Any]:
    split = "test" if any(row["split"] == "test" for row in rows) else "val"
    view = _sorted_runs(
        f"tags.`mlflow.parentRunId` = '{parent}' and tags.in_table = 'true'",
        [f"metrics.`{split}/{metric}`" for metric in metrics],
    )
    return view | _averaged_by("tag", tags, rows)


def _sweep_view(
    results: Mapping[str, Any], sweep: Mapping[str, Any], trials: Sequence[Mapping[str, Any]], metrics: Sequence[str]
) -> dict[str, Any]:
    """Charts for a sweep over one number, and a table with the swept settings for any other."""
    settings = sweep["parameters"]
    # A filter cannot escape a quotation mark, but LIKE takes _ for any character.
    name = re.sub(r"['\"`\\%]", "_", sweep["row"])
    shown = dict.fromkeys([*sweep["picked_by"], *metrics])
    view = _sorted_runs(
        f"tags.`mlflow.parentRunId` = '{results['run_id']}' and tags.kind = 'trial' and tags.in_report = 'true' "
        f"and tags.row LIKE '{name}'",
        [f"metrics.`val/{metric}`" for metric in shown] + [f"params.`{setting}`" for setting in settings],
    )
    view["orderByAsc"] = headings.direction(sweep["picked_by"][0], results) < 0
    params = [row["params"] for row in trials]
    if len(settings) > 1 or not all(type(each.get(settings[0])) in (int, float) for each in params):
        return view
    charts = [
        {
            "uuid": metric,
            "type": "SCATTER",
            "metricSectionId": "sweep",
            "xaxis": {"type": "PARAM", "key": settings[0]},
            "yaxis": {"type": "METRIC", "key": f"val/{metric}"},
        }
        for metric in metrics
    ]
    # A group is named by its value alone, whereas the list beside the charts would cut a run's name short of it.
    return view | _template("chart") | _averaged_by("param", settings, params) | {"compareRunCharts": charts}


def _sorted_runs(query: str, columns: Sequence[str]) -> dict[str, Any]:
    """The runs that match, from the highest of the first column down."""
    view = _template("table")
    view["columnWidths"][columns[0]] = 130  # with room for the sorting arrow
    view["columnOrder"] = [*view["columnOrder"], *columns, "duration"]
    return view | {"searchFilter": query, "selectedColumns": columns, "orderByKey": columns[0], "orderByAsc": False}


def _averaged_by(kind: str, names: Sequence[str], runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """One closed group for each value that the runs have of these tags or params, so that seeds make one line."""
    keys = [{"mode": kind, "groupByData": name} for name in names]
    group_ids = (",".join(f"{kind}.{name}.{run[name]}" for name in names) for run in runs)
    return {
        "groupBy": {"aggregateFunction": "average", "groupByKeys": keys},
        "groupsExpanded": dict.fromkeys(group_ids, False),
    }


def _template(name: str) -> dict[str, Any]:
    path = shipped.folder("dashboards") / "mlflow" / f"{name}.yaml"
    return dict(yaml.safe_load(path.read_text(encoding="utf-8")))

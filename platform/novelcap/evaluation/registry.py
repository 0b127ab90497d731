"""From the name of a metric, or of one of its values, to its class."""

import re
from collections.abc import Iterable

from novelcap.config.schema import Evaluate, Job
from novelcap.config.validation import validate
from novelcap.errors import UserError, nearest
from novelcap.evaluation.metric import Metric
from novelcap.registry import Choice, Registry, Track, is_built_in

METRICS = Registry(Metric, "novelcap.evaluation.metrics", "metric")


def source_of(value: str, classes: Iterable[type[Metric]]) -> type[Metric] | None:
    """The class that gives a value such as `bleu4`, `cider_novel`, `f1/zebra` or `in-domain/cider`."""
    name = "f1_average" if value.startswith("f1/") else value.rpartition("/")[2]
    for metric in classes:
        if name in metric.titles() or (metric.on_novel and name == f"{metric.name}_novel"):
            return metric
    return None


def metric_class(name: str | type[Metric]) -> type[Metric]:
    """By its own name, by the name of one of its values, as `module:Class`, or the class itself."""
    metric = (source_of(name, METRICS.built_in.values()) or METRICS.find(name)) if isinstance(name, str) else name
    if not (isinstance(metric, type) and issubclass(metric, Metric)):
        raise UserError(f"{name!r:.60} is no metric. Give a name, or a subclass of novelcap.Metric.")
    if not is_built_in(metric):
        _check_names(metric, name if isinstance(name, str) else name.__name__)
    return metric


def with_settings(metric: type[Metric], evaluate: Evaluate) -> Choice[Metric]:
    """The metric with the settings that it declares: keys of `evaluate` itself, or its own `evaluate.options`."""
    keys = list(metric.settings_class.model_fields)
    given = evaluate.model_dump(include=set(keys)) if isinstance(evaluate, metric.settings_class) else {}
    given |= evaluate.options.get(metric.name, {})

    def unknown(key: str) -> str:
        return f"{metric.name} has no option '{key}'. {nearest(key, keys)}"

    settings = validate(metric.settings_class, given, {}, f"evaluate.options.{metric.name}", unknown)
    return Choice(metric.name, metric, settings)


def selection_tracks(job: Job) -> list[Track]:
    """The tracks of the metrics that the job names to pick its epochs and trials, and so to shape its models."""
    names = [*(job.select.metrics or ()), *(job.sweep.objectives if job.sweep else ())]
    added = [metric_class(name) for name in job.evaluate.metrics]
    known = [*added, *METRICS.built_in.values()]
    selecting = [metric_class(name) if ":" in name else source_of(name, known) for name in names]
    return [with_settings(metric, job.evaluate).track for metric in selecting if metric]


def _check_names(metric: type[Metric], given_as: str) -> None:
    if not hasattr(metric, "name") or not all(re.fullmatch(r"\w[\w.-]*", value) for value in metric.titles()):
        raise UserError(f"{given_as} needs a `name` of letters, digits and underscores, such as name = 'my_metric'.")
    for value in (metric.name, *metric.titles()):
        if value == "selection" or value in METRICS.built_in or source_of(value, METRICS.built_in.values()):
            raise UserError(f"{given_as} has the name '{value}', which novelcap uses. Give it another.")

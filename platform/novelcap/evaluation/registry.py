"""From a metric's name to its class. Every class in a file of evaluation/metrics/ is found without being listed."""

import importlib
import pkgutil
import re
from collections.abc import Iterable
from functools import cache

from novelcap.errors import UserError, nearest
from novelcap.evaluation import metrics
from novelcap.evaluation.metric import Metric


@cache
def built_in() -> dict[str, type[Metric]]:
    found = {}
    for file in pkgutil.iter_modules(metrics.__path__):
        for each in vars(importlib.import_module(f"{metrics.__name__}.{file.name}")).values():
            if isinstance(each, type) and issubclass(each, Metric) and "name" in vars(each):
                found[each.name] = each
    return found


def source_of(value: str, classes: Iterable[type[Metric]]) -> type[Metric] | None:
    """The class that gives a value such as `bleu4`, `cider_novel`, `f1/zebra` or `in-domain/cider`."""
    name = "f1_average" if value.startswith("f1/") else value.rpartition("/")[2]
    for each in classes:
        if name in each.titles() or (each.on_novel and name == f"{each.name}_novel"):
            return each
    return None


def metric_class(name: str) -> type[Metric]:
    """By its own name, by the name of one of its values, or as `package:Class`."""
    if ":" in name:
        return _users_metric(name)
    if found := built_in().get(name) or source_of(name, built_in().values()):
        return found
    raise UserError(f"There is no metric '{name}'. {nearest(name, built_in())} Your own is named as package:Class.")


def _users_metric(path: str) -> type[Metric]:
    module, _, name = path.partition(":")
    try:
        found = getattr(importlib.import_module(module), name, None)
    except (ImportError, ValueError, TypeError) as error:
        raise UserError(
            f"Cannot import the metric {path}: {error}. Install its package, or add its folder to PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Metric)):
        raise UserError(f"{module} has no subclass of novelcap.Metric named '{name}'.")
    if not hasattr(found, "name") or not all(re.fullmatch(r"\w[\w.-]*", value) for value in found.titles()):
        raise UserError(f"{path} needs a `name` of letters, digits and underscores, such as name = 'my_metric'.")
    for value in (found.name, *found.titles()):
        taken = built_in().get(value) or source_of(value, built_in().values())
        if value == "selection" or taken not in (None, found):
            raise UserError(f"{path} has the name '{value}', which novelcap uses. Give it another.")
    return found

"""What tables need to know of metrics: their titles, which way is better, and which to show.

All of it follows from the content of a results.json. The file's `custom_metrics` describe a user's own, so that a
report can be made again where that code is not installed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from novelcap.data.protocols import QUALITY
from novelcap.evaluation.metric import Metric
from novelcap.evaluation.registry import METRICS, source_of

Results = Mapping[str, Any]

_FIRST = ("novel", "f1_average", "accuracy", "repeats", "meteor", "meteor_novel", "cider")  # as the paper has them
_MINOR = ("cider_novel", "rouge_l", "bleu1", "bleu2", "bleu3", "bleu4")
_NOT_BRIEF = ("meteor_novel", "repeats")


def describe_custom(classes: Iterable[type[Metric]]) -> dict[str, dict[str, Any]]:
    """The `custom_metrics` of a results.json."""
    return {
        name: {"title": text, "higher_is_better": each.higher_is_better}
        for each in classes
        if each not in METRICS.built_in.values()
        for name, text in each.titles().items()
    }


def title(name: str, results: Results | None = None) -> str:
    """Such as `CIDEr`, `METEOR novel` or `in-domain CIDEr`. An object's F1 has the object's name."""
    if name.startswith("f1/"):
        return name.removeprefix("f1/")
    subset, _, value = name.rpartition("/")
    base = value.removesuffix("_novel")
    if described := _described(value, results):
        text = str(described["title"])
    elif described := _described(base, results):
        text = f"{described['title']} novel"
    else:
        text = value
    return f"{subset} {text}".strip()


def direction(name: str, results: Results | None = None) -> int:
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    value = "f1_average" if name.startswith("f1/") else name.rpartition("/")[2]
    described = _described(value, results) or _described(value.removesuffix("_novel"), results)
    return {True: 1, False: -1, None: 0}[described["higher_is_better"]] if described else 1


def headline_metrics(results: Results, brief: bool = False) -> list[str]:
    """The columns of the main table: the paper's, each subset's CIDEr, then all that were asked for.

    `brief` leaves out the least of them, for a terminal. Each object's F1 and the quality metrics are not among them.
    """
    present = all_metrics(results)
    found = [name for name in _FIRST if name in present and not (brief and name in _NOT_BRIEF)]
    if not brief and "f1_average" not in present:
        found += [name for name in ("bleu4", "rouge_l") if name in present]
    found += [name for name in present if name.endswith("/cider") and not name.startswith("f1/")]
    found += [name for name in present if "/" not in name and name not in (*_FIRST, *_MINOR, *QUALITY)]
    found += [name for name in results.get("selection", []) if name in present]
    return list(dict.fromkeys(found))


def quality_metrics(results: Results) -> list[str]:
    """The metrics of the text alone, which every table shows too. Older results have none."""
    present = all_metrics(results)
    return [name for name in QUALITY if name in present]


def all_metrics(results: Results) -> list[str]:
    return list(dict.fromkeys(name for row in results["rows"] for name in row["metrics"]))


def _described(value: str, results: Results | None) -> Mapping[str, Any] | None:
    each = source_of(value, METRICS.built_in.values())
    if each and value in each.titles():
        return {"title": each.titles()[value], "higher_is_better": each.higher_is_better}
    described: Mapping[str, Any] | None = (results or {}).get("custom_metrics", {}).get(value)
    return described

"""What tables need to know of metrics: their titles, which way is better, and which to show.

A job's results describe the user's own metrics, so that a report can be made again where that code is not installed.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from novelcap.data.protocols import QUALITY
from novelcap.evaluation.metric import Metric
from novelcap.evaluation.registry import METRICS

Descriptions = dict[str, dict[str, Any]]  # each value's `title` and `higher_is_better`

_FIRST = ("novel", "f1_average", "accuracy", "repeats", "meteor", "meteor_novel", "cider")  # as the paper has them
_MINOR = ("cider_novel", "rouge_l", "bleu1", "bleu2", "bleu3", "bleu4")
_NOT_BRIEF = ("meteor_novel", "repeats")


def describe_custom(classes: Iterable[type[Metric]]) -> Descriptions:
    """Of those among the classes that are a user's own."""
    return _describe(metric for metric in classes if metric not in METRICS.built_in.values())


def title(name: str, custom: Descriptions | None = None) -> str:
    """Such as `CIDEr`, `METEOR novel` or `in-domain CIDEr`. An object's F1 has the object's name."""
    if name.startswith("f1/"):
        return name.removeprefix("f1/")
    subset, _, value = name.rpartition("/")
    known, base = _known(custom), value.removesuffix("_novel")
    if value in known:
        value = known[value]["title"]
    elif base in known:
        value = f"{known[base]['title']} novel"
    return f"{subset} {value}".strip()


def direction(name: str, custom: Descriptions | None = None) -> int:
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    known, value = _known(custom), "f1_average" if name.startswith("f1/") else name.rpartition("/")[2]
    described = known.get(value) or known.get(value.removesuffix("_novel"))
    return {True: 1, False: -1, None: 0}[described["higher_is_better"]] if described else 1


def headline_metrics(present: Sequence[str], selection: Sequence[str], brief: bool) -> list[str]:
    """The columns of the main table: the paper's, each subset's CIDEr, then all that were asked for.

    `brief` leaves out the least of them, for a terminal. Each object's F1 and the quality metrics are not among them.
    """
    names = [name for name in _FIRST if not (brief and name in _NOT_BRIEF)]
    if not brief and "f1_average" not in present:
        names += ["bleu4", "rouge_l"]
    names += [name for name in present if name.endswith("/cider") and not name.startswith("f1/")]
    names += [name for name in present if "/" not in name and name not in (*_FIRST, *_MINOR, *QUALITY)]
    return [name for name in dict.fromkeys([*names, *selection]) if name in present]


def _known(custom: Descriptions | None) -> Descriptions:
    return {**(custom or {}), **_describe(METRICS.built_in.values())}


def _describe(classes: Iterable[type[Metric]]) -> Descriptions:
    return {
        name: {"title": text, "higher_is_better": metric.higher_is_better}
        for metric in classes
        for name, text in metric.titles().items()
    }

"""The report's timeline: what each worker computed and when, so that a user sees what the job waited for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from novelcap.progress.monitor import duration

_TICKS = 4


@dataclass
class Lane:
    """One worker's bars, whose `left` and `width` are percentages of the whole time."""

    worker: str
    free_from: float = 0.0
    bars: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    ticks: list[str]  # evenly spaced times, from the start to the end
    stages: list[str]  # the names of the stages, as they first appear


def timeline_of(spans: Sequence[dict[str, Any]]) -> Timeline | None:
    """From details.json's `timeline`. Spans that overlap on one node or card get a lane each."""
    if not spans:
        return None
    total, lanes = max(max(span["end"] for span in spans), 1e-3), list[Lane]()
    in_order = sorted(spans, key=lambda span: span["start"])
    for span in in_order:
        worker = _worker_at(span["place"])
        lane = next((lane for lane in lanes if lane.worker == worker and lane.free_from <= span["start"]), None)
        if not lane:
            lanes.append(lane := Lane(worker))
        lane.free_from, seconds = span["end"], span["end"] - span["start"]
        shape = {"left": round(100 * span["start"] / total, 2), "width": round(100 * seconds / total, 2)}
        lane.bars.append(span | shape | {"took": duration(seconds)})
    ticks = [duration(total * tick / _TICKS) for tick in range(_TICKS + 1)]
    lanes.sort(key=lambda lane: (lane.worker != "driver", lane.worker))
    return Timeline(lanes, ticks, list(dict.fromkeys(span["stage"] for span in in_order)))


def _worker_at(place: str) -> str:
    """A place's node and card, without its share of them."""
    card = re.search(r"GPU \S+(?=,)", place)
    return ", ".join([place.partition(",")[0] or "driver", *([card[0]] if card else [])])

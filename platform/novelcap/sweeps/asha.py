"""Successive halving (Li et al., 2020), decided as if the trials had run one after another.

At epochs `min_epochs`, `min_epochs * reduction` and so on, a trial is compared with the trials *before it* that got
that far. It goes on if it is among the best `1 / reduction` of them, or is the very best. Trials that run side by side
reach an epoch in any order, so a verdict waits until the earlier ones have got there. The trial trains on meanwhile.
"""

from collections.abc import Container, Mapping, Sequence

from novelcap.config.schema.sweep import Asha
from novelcap.training.loop import History, best_epoch

# A trial's score after each epoch, where higher is better. None stands for an epoch with no model to score yet.
Curve = Sequence[float | None]


def curve_of(history: History, metric: str, sign: int) -> Curve:
    """After each epoch, `sign` times the metric of the epoch that the training would keep if it ended there."""
    kept = [history[best_epoch(history[:epochs])] for epochs in range(1, len(history) + 1)]
    return [sign * epoch[metric] if metric in epoch else None for epoch in kept]


def stopped_trials(curves: Mapping[int, Curve], ended: Container[int], settings: Asha) -> dict[int, int]:
    """For each trial that is by now known to stop, the epoch at which it does. More epochs never revoke a verdict.

    `curves` are by trial number, in the order of the draws. The curves of the `ended` trials will not grow.

    >>> stopped_trials({0: [5.0], 1: [3.0], 2: [], 3: [1.0]}, ended=[], settings=Asha())
    {1: 1}
    """
    stopped: dict[int, int] = {}
    racing, epoch = list(curves), settings.min_epochs
    while racing:
        rivals: list[float] = []
        going_on = []
        for number in racing:
            if len(curves[number]) < epoch:
                if number in ended:
                    continue
                break  # the later trials have to wait for this one
            score = curves[number][epoch - 1]
            if score is not None:
                rivals.append(score)
                places = max(1, len(rivals) // settings.reduction)
                if sum(rival > score for rival in rivals) >= places:
                    stopped[number] = epoch
                    continue
            going_on.append(number)
        racing, epoch = going_on, epoch * settings.reduction
    return stopped

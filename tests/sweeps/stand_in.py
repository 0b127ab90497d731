"""The job's real schedule, with every stage and trial computed in this process in place of Ray."""

from contextlib import suppress

from novelcap.cluster.resources import Allocation, Nodes
from novelcap.cluster.schedule import Schedule
from novelcap.cluster.trial import Trial
from novelcap.errors import UserError, cause_of
from novelcap.stages.runner import Runner


class _Paused(Exception):
    """The trial has trained one more epoch, whose checkpoint it will go on from."""


def _one_epoch(trial, epochs_before):
    """How many epochs the judged training has by now, or None once the trial has computed everything."""

    def on_epoch(stage, history):
        if stage.key == trial.judged.key and epochs_before < len(history) < trial.job.train.epochs:
            raise _Paused

    with suppress(_Paused):
        Runner(on_epoch).ensure(trial.targets)
        return None
    return len(trial.judged.history())


def without_ray(monkeypatch, room=8, pick=max):
    """`room` trials fit at once, and `pick` says which of the running ones gets to its next epoch first.

    Returns a list that gains the number of each trial that is handed out.
    """
    handed_out, one_cpu = [], Allocation(1, 1, 0)

    def ensure(cluster, targets, sweeps=()):
        schedule = Schedule(targets, lambda *_: one_cpu, lambda: Nodes([(room, 0)]), sweeps, lambda sweep: one_cpu)
        stages, epochs = [], {}
        while True:
            for work, _ in schedule.start():
                if isinstance(work, Trial):
                    epochs[work] = 0
                    handed_out.append(work.number)
                else:
                    stages.append(work)
            if stages:
                Runner().compute(stages[0])
                schedule.end(stages.pop(0))
            elif epochs:
                advance(schedule, pick(epochs, key=lambda trial: trial.number), epochs)
            else:
                return {}

    def advance(schedule, trial, epochs):
        failure = None
        try:
            epochs[trial] = _one_epoch(trial, epochs[trial])
        except UserError as error:
            failure = cause_of(error)
        if failure or not epochs[trial] or schedule.source_of(trial).should_stop(trial.number):
            del epochs[trial]
            schedule.end_trial(trial, failure, bool(failure))

    monkeypatch.setattr("novelcap.cluster.scheduler.Cluster.ensure", ensure)
    return handed_out

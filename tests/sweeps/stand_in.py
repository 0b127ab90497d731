"""Runs a sweep's trials in this process, in place of Ray Tune. It goes with the fixture `in_process`."""

from contextlib import suppress
from types import SimpleNamespace

from novelcap.cluster.scheduler import Cluster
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
    handed_out = []

    def run_trials(source, first, shared, allocation, concurrency):
        trials, epochs = {first.number: first}, {}
        handed_out.append(first.number)
        while True:
            while len(trials) < concurrency and (trial := source.next_trial()):
                trials[trial.number] = trial
                handed_out.append(trial.number)
            if not trials:
                return
            number, failure = pick(sorted(trials)), None
            try:
                epochs[number] = _one_epoch(trials[number], epochs.get(number, 0))
            except UserError as error:
                failure = cause_of(error)
            if failure or not epochs[number] or source.should_stop(number, epochs[number], 0.0):
                del trials[number]
                source.trial_ended(number, failure, bool(failure))

    monkeypatch.setattr("novelcap.cluster.tune.run_trials", run_trials)
    monkeypatch.setattr(Cluster, "allocate_trial", lambda *_: SimpleNamespace(cpus=1, gpus=0, workers=1))
    monkeypatch.setattr(Cluster, "nodes", lambda _: SimpleNamespace(room=lambda cpus, gpus: room))
    return handed_out

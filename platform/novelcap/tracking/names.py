"""What runs are called in MLflow, whose lists cut a name short after some twenty characters."""

from novelcap.evaluation.run_result import RunResult


def run_name(run: RunResult) -> str:
    """A trial's starts with what sets it apart, as in `λ=0.4 in LSTM-C seed=1`. Any other run has its title."""
    if run.trial is None:
        return run.title
    fold = f", fold {run.fold}" if run.fold else ""
    seed = run.title.removeprefix(run.name)
    return f"{trial_label(run)} in {run.row}{fold}{seed}"


def trial_label(run: RunResult) -> str:
    """The swept setting if there is only one, as in `λ=0.4` or `rate=0.001`, and else `trial 7`."""
    if len(run.swept) != 1:
        return f"trial {run.trial}"
    ((path, value),) = run.swept.items()
    setting = path.rpartition(".")[2]
    if isinstance(value, list):
        value = "+".join(map(str, value))
    elif isinstance(value, float):
        value = f"{value:g}"
    return f"{'λ' if setting == 'lambda' else setting}={value}"


def row_label(run: RunResult) -> str:
    """For a table of several tracks, as in `NOC (paper)`."""
    return f"{run.row} ({run.track})"

"""What a user sees of novelcap and of a workspace. The release and today's source both run this, and must agree."""

import inspect

import optuna
import torch
import typer.main
from mlflow import MlflowClient

import novelcap
from novelcap.cli.main import app
from novelcap.config.loader import load_job


def mlflow_runs(workspace):
    client = MlflowClient(f"sqlite:///{workspace}/mlflow.db")
    return {
        run.info.run_id: {
            "name": run.info.run_name,
            "status": run.info.status,
            "params": run.data.params,
            "metrics": run.data.metrics,
            "tags": {name: value for name, value in run.data.tags.items() if not name.startswith("novelcap.")},
            "artifacts": dict.fromkeys((each.path for each in client.list_artifacts(run.info.run_id)), True),
        }
        for run in client.search_runs([client.get_experiment_by_name("novelcap").experiment_id])
    }


def studies(workspace):
    storage = optuna.storages.RDBStorage(f"sqlite:///{workspace}/optuna.db")
    return {
        name: [
            [trial.state.name, trial.params, trial.values]
            for trial in optuna.load_study(study_name=name, storage=storage).trials
        ]
        for name in optuna.get_all_study_names(storage)
    }


def interface(jobs):
    """The commands' options, the API's arguments, the plug-in contract, and every setting of the jobs in `jobs`."""
    functions = [novelcap.run, novelcap.load_model, novelcap.load_results, novelcap.score]
    members = [name for name in dir(novelcap.Captioner) if name[0] != "_" and not hasattr(torch.nn.Module, name)]
    return {
        "commands": _options(typer.main.get_command(app)),
        "functions": {function.__name__: _arguments(function) for function in functions},
        "captioner": {name: _arguments(getattr(novelcap.Captioner, name)) for name in members},
        "jobs": {path.name: load_job(path).job.model_dump(mode="json") for path in jobs.glob("*.yaml")},
    }


def _options(command):
    flags = {flag: True for option in command.params for flag in option.opts if flag.startswith("-")}
    return flags | {name: _options(each) for name, each in getattr(command, "commands", {}).items()}


def _arguments(function):
    if not callable(function):
        return repr(function)
    return {
        name: {"position": None if taken.kind == taken.KEYWORD_ONLY else position, "default": repr(taken.default)}
        for position, (name, taken) in enumerate(inspect.signature(function).parameters.items())
        if taken.kind != taken.VAR_KEYWORD
    }

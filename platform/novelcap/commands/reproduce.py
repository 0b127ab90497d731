"""`novelcap reproduce`: runs the job in a report folder again, and says whether the results agree."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from novelcap.cache.entries import Cache
from novelcap.cache.hub_commits import using_commits
from novelcap.config.loader import JobFile, load_job
from novelcap.driver.job import Outcome, run_job
from novelcap.driver.prepare import prepare
from novelcap.driver.provenance import code_versions
from novelcap.driver.recipe import CODE, FORMAT, JOB, RECIPE, content_fingerprints, size_fingerprints
from novelcap.earlier.reports import upgrade_recipe
from novelcap.errors import UserError
from novelcap.reports.folder import whole_results
from novelcap.storage.files import read_versioned
from novelcap.storage.workspace import Workspace


@dataclass(frozen=True)
class Agreement:
    """One run and split of the report, against the same in the new run."""

    name: str
    split: str
    captions: int
    changed_captions: int | None  # None if the new run has no such result
    changed_metrics: dict[str, tuple[float, float]]  # then and now

    @property
    def agrees(self) -> bool:
        return self.changed_captions == 0 and not self.changed_metrics


class _Result(NamedTuple):
    name: str
    split: str
    metrics: dict[str, float]
    captions: Mapping[str, str]


def reproduce(
    folder: Path,
    workspace: Workspace,
    data_root: Path,
    address: str | None,
    trust_code: bool,
    say: Callable[[str], None],
) -> tuple[Outcome, list[Agreement]]:
    if not (folder / JOB).is_file():
        raise UserError(f"{folder} is not a job's report folder: it has no {JOB}.")
    before = _read_results(folder)
    # A report of the first release has no recipe.
    recipe = upgrade_recipe(read_versioned(folder / RECIPE, FORMAT)) if (folder / RECIPE).exists() else {}
    _use_code(folder, trust_code)
    file = load_job(folder / JOB)
    with using_commits(recipe.get("commits", {})):
        for difference in _differences(recipe, file, workspace, data_root):
            say(f"warning: {difference}")
        outcome = run_job(file, workspace, data_root, address, threads=recipe.get("threads"))
    after = _read_results(outcome.folder)
    return outcome, [_compare(result, after.get(key)) for key, result in before.items()]


def _use_code(folder: Path, trust: bool) -> None:
    code = (folder / CODE).resolve()
    if not code.is_dir():
        return
    if not trust:
        raise UserError(f"This job runs the Python files in {code}. Read them, and add --trust-code to allow it.")
    sys.path.insert(0, str(code))
    # For Ray's workers.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(code), os.environ.get("PYTHONPATH")]))


def _differences(recipe: dict[str, Any], file: JobFile, workspace: Workspace, data_root: Path) -> list[str]:
    """What is not as it was, before any time is spent."""
    if not recipe:
        return [f"the folder has no {RECIPE}, so the data, versions and threads of its run are unknown."]
    versions = code_versions()
    differences = [
        f"{name} was {then}, and is {versions.get(name, 'unknown')} here."
        for name, then in recipe["versions"].items()
        if then != versions.get(name)
    ]
    prepared = prepare(file, Cache(workspace.create().cache), data_root)
    sizes, contents = size_fingerprints(prepared), content_fingerprints(prepared)
    differing = [name for name, then in recipe["data"].items() if then != sizes.get(name)]
    differing += [name for name, then in recipe["contents"].items() if then != contents.get(name, then)]
    return differences + [f"the data differ in {name}." for name in dict.fromkeys(differing)]


def _read_results(folder: Path) -> dict[str, _Result]:
    """By what a result is of. A trial counts by its settings, since its number depends on the order of the draws."""
    results = whole_results(folder)
    if not results:
        raise UserError(f"The report in {folder} is damaged or incomplete. Copy the whole folder again.")
    swept = {sweep.row: sweep.parameters for sweep in results.sweeps}
    by_key = {}
    for run in results.runs:
        settings = [run.params.get(path) for path in swept.get(run.row, [])]
        name = run.name + (f" seed={run.seed}" if run.seed else "")
        for split, scores in run.splits.items():
            key = json.dumps([run.row, settings, run.seed, split])
            by_key[key] = _Result(name, split, scores.metrics, scores.predictions().captions)
    return by_key


def _compare(before: _Result, after: _Result | None) -> Agreement:
    if after is None:
        return Agreement(before.name, before.split, len(before.captions), None, {})
    images = before.captions.keys() | after.captions.keys()
    changed = sum(before.captions.get(image) != after.captions.get(image) for image in images)
    measured = [name for name, then in before.metrics.items() if None not in (then, after.metrics.get(name))]
    pairs = {name: (before.metrics[name], after.metrics[name]) for name in measured}
    metrics = {name: (then, now) for name, (then, now) in pairs.items() if abs(then - now) > 0.01}
    return Agreement(before.name, before.split, len(images), changed, metrics)

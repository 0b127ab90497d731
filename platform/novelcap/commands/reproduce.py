"""`novelcap reproduce`: runs the job in a report folder again, and says whether the results agree."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from novelcap.cache.entries import Cache
from novelcap.cache.hub_commits import using_commits
from novelcap.config.loader import JobFile, load_job
from novelcap.driver.job import Outcome, run_job
from novelcap.driver.prepare import prepare
from novelcap.driver.provenance import code_versions
from novelcap.driver.recipe import CODE, FORMAT, JOB, RECIPE, content_fingerprints, size_fingerprints
from novelcap.errors import UserError
from novelcap.reports.folder import current_results
from novelcap.storage.files import read_json, read_versioned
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


@dataclass(frozen=True)
class _Result:
    name: str
    split: str
    metrics: dict[str, float | None]
    captions: dict[str, str]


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
    recipe = read_versioned(folder / RECIPE, FORMAT) if (folder / RECIPE).exists() else {}
    _use_code(folder, trust_code)
    file = load_job(folder / JOB)
    with using_commits(recipe.get("commits", {})):
        for difference in _differences(recipe, file, workspace, data_root):
            say(f"warning: {difference}")
        outcome = run_job(file, workspace, data_root, address, threads=recipe.get("threads"))
    after = _read_results(outcome.folder)
    return outcome, [_compare(result, after.get(key)) for key, result in before.items()]


def _use_code(folder: Path, trust: bool) -> None:
    if not (code := (folder / CODE).resolve()).is_dir():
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
    found = [
        f"{name} was {then}, and is {versions.get(name, 'unknown')} here."
        for name, then in recipe["versions"].items()
        if then != versions.get(name)
    ]
    prepared = prepare(file, Cache(workspace.create().cache), data_root)
    sizes, contents = size_fingerprints(prepared), content_fingerprints(prepared)
    differing = [name for name, then in recipe["data"].items() if then != sizes.get(name)]
    # Format 1 has no contents.
    differing += [name for name, then in recipe.get("contents", {}).items() if then != contents.get(name, then)]
    return found + [f"the data differ in {name}." for name in dict.fromkeys(differing)]


def _read_results(folder: Path) -> dict[str, _Result]:
    """By what a result is of. A trial counts by its settings, since its number depends on the order of the draws."""
    if not (results := current_results(folder)):
        raise UserError(f"The report in {folder} is damaged or incomplete. Copy the whole folder again.")
    swept = {sweep["row"]: sweep["parameters"] for sweep in results["sweeps"]}
    found = {}
    for row in results["rows"]:
        if row["captions"]:
            settings = [row["params"].get(path) for path in swept.get(row["row"], [])]
            captions = {str(each["image_id"]): each["caption"] for each in read_json(folder / row["captions"])}
            name = row["name"] + (f" seed={row['seed']}" if row["seed"] else "")
            key = json.dumps([row["row"], settings, row["seed"], row["split"]])
            found[key] = _Result(name, row["split"], row["metrics"], captions)
    return found


def _compare(before: _Result, after: _Result | None) -> Agreement:
    if after is None:
        return Agreement(before.name, before.split, len(before.captions), None, {})
    images = before.captions.keys() | after.captions.keys()
    changed = sum(before.captions.get(image) != after.captions.get(image) for image in images)
    metrics = {
        name: (then, now)
        for name, then in before.metrics.items()
        if then is not None and (now := after.metrics.get(name)) is not None and abs(then - now) > 0.01
    }
    return Agreement(before.name, before.split, len(images), changed, metrics)

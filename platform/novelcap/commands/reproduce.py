"""`novelcap reproduce`: runs the job in a report folder again, and says whether the results agree."""

import json
import os
import sys
from collections.abc import Callable, Mapping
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
from novelcap.reports.columns import columns
from novelcap.reports.folder import whole_results
from novelcap.storage.files import read_versioned
from novelcap.storage.workspace import Workspace


class Verdict(NamedTuple):
    agrees: bool
    text: str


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
) -> tuple[Outcome, Verdict]:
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
    return outcome, _verdict(before, _read_results(outcome.folder))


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


def _verdict(before: dict[str, _Result], after: dict[str, _Result]) -> Verdict:
    lines = []
    for key, then in before.items():
        changes = _changes(then, after[key]) if key in after else ["not run", ""]
        if changes:
            lines.append([then.name, then.split, *changes])
    if lines:
        table = columns([["run", "split", "captions that differ", "largest change"], *lines], left=4)
        return Verdict(False, f"The results differ in {len(lines)} of {len(before)}:\n{table}")
    total = sum(len(result.captions) for result in before.values())
    return Verdict(True, f"The results agree: all {total:,} captions are the same, and so is every metric.")


def _changes(then: _Result, now: _Result) -> list[str]:
    """How many captions differ, and the metric that moved most. Empty if the two agree."""
    images = then.captions.keys() | now.captions.keys()
    changed = sum(then.captions.get(image) != now.captions.get(image) for image in images)
    largest, move = 0.01, ""  # a smaller change is rounding
    for name, old in then.metrics.items():
        new = now.metrics.get(name)
        if old is not None and new is not None and abs(new - old) > largest:
            largest, move = abs(new - old), f"{name} {old:.1f} to {new:.1f}"
    return [f"{changed:,} of {len(images):,}", move] if changed or move else []

"""What a report folder holds for its job to be repeated: the job, the user's code, and reproduce.json."""

from collections.abc import Sequence
from pathlib import Path

from novelcap.cache.keys import digest
from novelcap.cache.source import write_user_modules
from novelcap.cache.stage import Source
from novelcap.config.standalone import standalone_job
from novelcap.config.yaml_reader import as_yaml
from novelcap.driver.prepare import Prepared
from novelcap.driver.provenance import code_versions, without_passwords
from novelcap.planning.runs import Run
from novelcap.storage.files import write_json, write_text

FORMAT = 2
JOB, RECIPE, CODE = "job.yaml", "reproduce.json", "code"


def write_recipe(prepared: Prepared, runs: Sequence[Run], folder: Path) -> None:
    write_text(folder / JOB, as_yaml(without_passwords(standalone_job(prepared.file, folder))))
    write_user_modules(prepared.code, folder / CODE)
    threads = {
        name: stage.metadata.get("threads")
        for run in runs
        for model in run.plan.models
        for name, stage in model.trainings().items()
        if stage.done
    }
    recipe = {
        "format": FORMAT,
        "versions": code_versions(),
        "commits": prepared.planner.cache.commits,
        "contents": content_fingerprints(prepared),
        "data": size_fingerprints(prepared),
        "threads": threads,
    }
    write_json(folder / RECIPE, recipe, indent=1)


def content_fingerprints(prepared: Prepared) -> dict[str, str]:
    """The digests that the stages' keys hold of the user's files. Photos in a bucket have none that a copy shares."""
    return {source.title: source.content for source in _sources(prepared) if source.content}


def size_fingerprints(prepared: Prepared) -> dict[str, str]:
    """Of the captions by content, and of files by size. They stand in where a report or a run has no file's digest."""
    dataset = prepared.planner.dataset
    digests = {f"the {split} split": dataset.digest(split) for split in ("train", "val", "test")}
    digests["the novel objects"] = digest(dataset.objects)
    return digests | {source.title: source.sizes for source in _sources(prepared) if source.sizes}


def _sources(prepared: Prepared) -> list[Source]:
    return [source for stage in prepared.stages() for source in stage.sources()]

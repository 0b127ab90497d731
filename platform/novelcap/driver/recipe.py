"""What a report folder holds for its job to be repeated: the job, the user's code, and reproduce.json."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from novelcap.cache.keys import digest
from novelcap.cache.source import write_user_modules
from novelcap.config.standalone import standalone_job
from novelcap.config.yaml_reader import as_yaml
from novelcap.driver.prepare import Prepared
from novelcap.driver.provenance import code_versions, without_passwords
from novelcap.stages.corpus import CorpusStage
from novelcap.stages.features import FeaturesStage
from novelcap.stages.given_features import GivenFeaturesStage
from novelcap.stages.runs import Run
from novelcap.stages.vocabulary import VocabularyStage
from novelcap.storage.files import write_json, write_text
from novelcap.storage.paths import sizes_and_times

FORMAT = 1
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
    recipe = {"format": FORMAT, "versions": code_versions(), "data": data_fingerprints(prepared), "threads": threads}
    write_json(folder / RECIPE, recipe, indent=1)


def data_fingerprints(prepared: Prepared) -> dict[str, str]:
    """Of each input, in a way that copying it does not change. Captions count by content, and files by size."""
    dataset = prepared.planner.dataset
    found = {f"the {split} split": dataset.digest(split) for split in ("train", "val", "test")}
    found["the novel objects"] = digest(dataset.objects)
    for stage in prepared.stages():
        if isinstance(stage, FeaturesStage):
            kind = "class" if stage.files.images is dataset.classes else "captioned"
            found[f"the {kind} images"] = stage.files.sizes_digest
        elif isinstance(stage, GivenFeaturesStage):
            found[f"the features {stage.source.path.name}"] = digest(stage.source.sizes())
        elif isinstance(stage, CorpusStage):
            found[f"the corpus {stage.title}"] = _sizes(stage.files)
        elif isinstance(stage, VocabularyStage) and stage.glove:
            found[f"the word vectors {stage.glove.name}"] = _sizes([stage.glove])
    return found


def _sizes(paths: Iterable[Path]) -> str:
    return digest([size for size, _ in sizes_and_times(paths)])

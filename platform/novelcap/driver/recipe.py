"""What a report folder holds for its job to be repeated: the job, the user's code, and reproduce.json."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from novelcap.cache.keys import digest
from novelcap.cache.source import write_user_modules
from novelcap.config.standalone import standalone_job
from novelcap.config.yaml_reader import as_yaml
from novelcap.driver.prepare import Prepared
from novelcap.driver.provenance import code_versions, without_passwords
from novelcap.planning.runs import Run
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.corpus import CorpusStage
from novelcap.stages.features import FeaturesStage
from novelcap.stages.given_features import GivenFeaturesStage
from novelcap.stages.named_detector import NamesStage
from novelcap.stages.pretrained import PretrainedCaptionsStage, PretrainedWeightsStage
from novelcap.stages.vocabulary import VocabularyStage
from novelcap.storage.files import write_json, write_text
from novelcap.storage.paths import is_remote, sizes_and_times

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
    dataset = prepared.planner.dataset
    digests = {}
    for stage in prepared.stages():
        if isinstance(stage, FeaturesStage) and not is_remote(stage.files.images.root):
            kind = "class" if stage.files.images is dataset.classes else "captioned"
            digests[f"the {kind} images"] = digest(stage.fingerprints)
        elif isinstance(stage, PretrainedCaptionsStage) and not is_remote(dataset.captioned.root):
            digests[f"the {stage.split} images"] = stage.photos_digest
        elif isinstance(stage, GivenFeaturesStage):
            digests[f"the features {stage.source.path.name}"] = stage.content
        elif isinstance(stage, BackboneStage) and stage.file:
            digests[f"the weights {stage.settings.weights}"] = stage.weights_identity
        elif isinstance(stage, PretrainedWeightsStage | NamesStage):
            digests[f"the model {stage.model_name}"] = stage.weights_identity
        elif isinstance(stage, CorpusStage):
            digests[f"the corpus {stage.title}"] = stage.content
        elif isinstance(stage, VocabularyStage) and stage.glove and stage.glove_content:
            digests[f"the word vectors {stage.glove.name}"] = stage.glove_content
    return digests


def size_fingerprints(prepared: Prepared) -> dict[str, str]:
    """Of the captions by content, and of files by size. They stand in where a report or a run has no file's digest."""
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

"""`novelcap check`: the slower checks of the inputs, and the plan with what is cached."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from novelcap.cache.stage import Stage, upstream
from novelcap.data.dataset import Dataset
from novelcap.data.glove import vectors_for
from novelcap.data.near_forms import near_forms, near_forms_note
from novelcap.driver.prepare import Prepared
from novelcap.stages.image_files import ImageFiles
from novelcap.stages.vocabulary import VocabularyStage, no_vector_warning
from novelcap.storage.paths import within
from novelcap.vision.images import BadImage, load_rgb

# Decoding takes a few milliseconds an image, so a larger set is sampled unless asked.
_DECODED_BY_DEFAULT = 10_000


def check_inputs(prepared: Prepared, every_image: bool) -> list[str]:
    """Warnings. What cannot be survived is raised."""
    warnings, stages = [], prepared.stages()
    for stage in stages:
        if stage.done:
            warnings += stage.metadata.get("warnings", [])
    objects = prepared.planner.dataset.objects
    for glove in {
        stage.glove for stage in stages if isinstance(stage, VocabularyStage) and stage.glove and not stage.done
    }:
        tokens = [token for each in objects for token in each.tokens]
        found = dict(zip(tokens, vectors_for(tokens, glove)[1], strict=True))
        if lacking := [each.name for each in objects if not any(found[token] for token in each.tokens)]:
            warnings.append(no_vector_warning(lacking, glove))
    if not all(stage.done for stage in stages if stage.name == "features"):
        for files in prepared.planner.inputs.files:
            warnings += _check_images(files, prepared.job.data.max_bad_images, every_image)
    return list(dict.fromkeys(warnings))


def near_form_notes(dataset: Dataset) -> list[str]:
    """A line for each held-out object whose near forms, such as "skateboarder", stay in the pairs."""
    held_out = [novel for novel in dataset.objects if novel.removal]
    near = near_forms(held_out, (dataset.photos[row] for row in dataset.paired_rows))
    return [near_forms_note(novel.name, terms) for novel, terms in zip(held_out, near, strict=True) if terms]


def _check_images(files: ImageFiles, max_bad: float, every_image: bool) -> list[str]:
    names = [photo.file for photo in files.images.photos]
    sampled = not every_image and len(names) > _DECODED_BY_DEFAULT
    chosen = list(dict.fromkeys(files.empty + names[:: len(names) // 1000 if sampled else 1]))
    with ThreadPoolExecutor() as pool:
        causes = pool.map(_problem, (within(files.images.root, name) for name in chosen))
        bad = [f"{name} ({cause})" for name, cause in zip(chosen, causes, strict=True) if cause]
    files.refuse_too_many(bad, max_bad)
    warnings = [f"Will skip {each}." for each in bad]
    if sampled:
        warnings.append(
            f"Only {len(chosen):,} of the {len(names):,} images in {files.images.root} were opened; "
            "--all-images opens all."
        )
    return warnings


def _problem(path: Path) -> str | None:
    try:
        load_rgb(path, at_least=32)
    except BadImage as error:
        return str(error)
    return None


def planned_stages(prepared: Prepared) -> list[Stage]:
    """The stages that are known before any trial is drawn."""
    shared = [stage for sweep in prepared.sweeps for stage in sweep.shared_stages()]
    trained = [model.captioner for run in prepared.fixed for model in run.plan.models]
    untrained = [stage for run in prepared.fixed if not run.plan.models for stage in run.plan.captions.values()]
    return upstream([*trained, *untrained, *shared])

"""`novelcap check`: the slower checks of the inputs, and the plan with what is cached."""

from novelcap.cache.stage import Stage, upstream
from novelcap.data.dataset import Dataset
from novelcap.data.near_forms import near_forms, near_forms_note
from novelcap.driver.prepare import Prepared


def check_inputs(prepared: Prepared, every_image: bool) -> list[str]:
    """Warnings. What cannot be survived is raised."""
    warnings: list[str] = []
    for stage in prepared.stages():
        warnings += stage.metadata.get("warnings", []) if stage.done else stage.inspect(every_image)
    return list(dict.fromkeys(warnings))


def near_form_notes(dataset: Dataset) -> list[str]:
    """A line for each held-out object whose near forms, such as "skateboarder", stay in the pairs."""
    held_out = [novel for novel in dataset.objects if novel.removal]
    near = near_forms(held_out, (dataset.photos[row] for row in dataset.paired_indices))
    return [near_forms_note(novel.name, terms) for novel, terms in zip(held_out, near, strict=True) if terms]


def planned_stages(prepared: Prepared) -> list[Stage]:
    """The stages that are known before any trial is drawn."""
    shared = [stage for sweep in prepared.sweeps for stage in sweep.shared_stages()]
    trained = [model.captioner for run in prepared.fixed for model in run.plan.models]
    untrained = [stage for run in prepared.fixed if not run.plan.models for stage in run.plan.captions.values()]
    return upstream([*trained, *untrained, *shared])

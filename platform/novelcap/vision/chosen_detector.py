"""From a job's sections to its detectors, each with its settings and the way that it is trained."""

from dataclasses import dataclass
from typing import Any

from novelcap.config import schema
from novelcap.errors import UserError
from novelcap.registry import Choice, Track, widest
from novelcap.vision.detectors import DETECTORS
from novelcap.vision.detectors.contract import Detector, Input
from novelcap.vision.part_settings import choose_from, inherited_keys


class Recipe(schema.Settings):
    """The keys of a detector's section that novelcap itself applies in training it."""

    train: schema.Training = schema.Training()
    finetune: schema.Finetune | None = None
    merge_forms: bool = False
    calibration_share: float = 0.0


@dataclass(frozen=True)
class ChosenDetector(Choice[Detector]):
    """A detector, with the section of the job that chose it."""

    section: schema.Settings

    @classmethod
    def named(cls, name: str, job: schema.Job, options: dict[str, Any] | None = None) -> "ChosenDetector":
        section = dict(job)[DETECTORS.find(name).section]
        choice = choose_from(section, DETECTORS, name, options or {}, "detector.options")
        return cls(name, choice.part, choice.settings, section)

    @classmethod
    def of_caption_words(cls, job: schema.Job) -> "ChosenDetector":
        """The one that the job's `detector` section asks for."""
        names = [name for name, part in DETECTORS.built_in.items() if part.chosen_by(job.detector)]
        if job.detector.kind:
            names.append(job.detector.kind)
        if len(names) > 1:
            raise UserError(
                f"The detector section asks for two detectors, {names[0]} and {names[1]}. "
                "Set all but one of detector.kind, detector.names and detector.scores to null."
            )
        if job.detector.options and not job.detector.kind:
            raise UserError("detector.options are for your own detector. Set them only beside detector.kind.")
        return cls.named(names[0] if names else "mil", job, job.detector.options)

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.section.model_dump(include=set(Recipe.model_fields)))

    @property
    def reads(self) -> tuple[Input, ...]:
        return self.part.inputs(self.settings)

    @property
    def finetune(self) -> schema.Finetune | None:
        return self.recipe.finetune if self.part.trains else None

    @property
    def track(self) -> Track:
        beyond_the_paper = self.part.trains and (self.recipe.merge_forms or self.recipe.calibration_share)
        return widest([super().track, "closed" if beyond_the_paper else "paper"])

    @property
    def params(self) -> dict[str, Any]:
        """The job's settings that bear on it, under their section's name."""
        keys = {"kind", "options", *inherited_keys(self.part, self.section)}
        if self.part.trains:
            keys.update(["words", *Recipe.model_fields])
        return {self.part.section: self.section.model_dump(include=keys)}

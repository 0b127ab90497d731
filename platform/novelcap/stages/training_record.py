"""How a model was trained, and what that means for comparing its scores with published ones.

A job builds the record from its plan, and a saved model carries it in model.json. So a model has the same caveats
in the job that trained it and under `novelcap evaluate`.
"""

from dataclasses import dataclass

from novelcap.data.dataset import Dataset
from novelcap.data.objects import Matcher
from novelcap.errors import examples
from novelcap.stages.captioner import CaptionerStage


@dataclass(frozen=True)
class TrainingRecord:
    """What a model has seen. None stands for a fact that an early model.json does not hold."""

    trained_on: str  # the digest of its training split
    held_out: dict[str, list[str]]  # by novel object, the words that removed an image's captions from training
    selected_on: str | None  # the digest of the validation split that picked its epoch
    random_backbone: bool | None

    @classmethod
    def of(cls, captioner: CaptionerStage) -> "TrainingRecord":
        dataset = captioner.dataset
        return cls(
            trained_on=dataset.digest("train"),
            held_out=_removal_words(dataset),
            selected_on=dataset.digest("val"),
            random_backbone=captioner.job.backbone.weights == "random",
        )

    def caveats(self, dataset: Dataset) -> list[str]:
        """Why the model's scores on `dataset` are not comparable, apart from the data's own departures."""
        caveats = []
        if self.trained_on != dataset.digest("train"):
            caveats.append(
                "the model was trained on other data, which may hold these images or these objects' captions"
            )
        else:
            if self.held_out != _removal_words(dataset):
                caveats += self._other_pairs(dataset)
            if self.selected_on not in (None, dataset.digest("val")):
                caveats.append("the model was selected on other validation images, which may include these images")
        if self.random_backbone:
            caveats.append("the backbone has random weights")
        if self.random_backbone is None:
            caveats.append(
                "the model's card does not say whether its backbone has random weights, or on which images it was "
                "selected; running its job again records both"
            )
        return caveats

    def _other_pairs(self, dataset: Dataset) -> list[str]:
        """The training images are the same, so their captions tell which pairs one side has and the other lacks."""
        removed_for_model = Matcher(list(self.held_out.values()))
        seen = {
            dataset.objects[index].name
            for row, objects in dataset.removed_by.items()
            if objects and not removed_for_model(*dataset.photos[row].captions)
            for index in objects
        }
        shared = {form for novel in dataset.objects for form in novel.forms}
        only_for_model = Matcher([[form for form in forms if form not in shared] for forms in self.held_out.values()])
        names = list(self.held_out)
        unseen = {
            names[index] for row in dataset.paired_indices for index in only_for_model(*dataset.photos[row].captions)
        }
        caveats = []
        if seen:
            caveats.append(
                f"the model was trained on captions of {examples(sorted(seen), 8)}, which this job holds out"
            )
        if unseen:
            caveats.append(
                f"the model was trained without captions of {examples(sorted(unseen), 8)}, which this job trains on"
            )
        return caveats


def _removal_words(dataset: Dataset) -> dict[str, list[str]]:
    return {novel.name: list(novel.removal) for novel in dataset.objects}

"""What every detector offers, so that planning, training, scoring and saving are written once.

A detector gives each of its words a probability for an image. Captioners copy those words, and constrained search
obeys the scores of the novel objects. A `TrainedDetector` learns from the words of the training images.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from novelcap.config import schema
from novelcap.data.dataset import Dataset
from novelcap.data.labels import ImageWords
from novelcap.data.standardize import Standardize
from novelcap.errors import UserError
from novelcap.registry import Part

# pooled (batch, width), regions (batch, regions, width), or photos: a list of upright RGB PIL images.
# rows (batch,) are the images' numbers in the job's data set, for a detector that knows no other images.
Input = Literal["pooled", "regions", "photos", "rows"]


@dataclass(frozen=True)
class DetectorSetup:
    """What a detector is built from, when it is new and when it is loaded."""

    settings: Any  # an instance of its `settings_class`
    words: list[str]  # one for each column of its output
    widths: dict[str, int]  # of the `pooled` features and the `regions`, as far as it reads them
    details: dict[str, Any] = field(default_factory=dict)  # what else `prepared` wants saved, as JSON


@dataclass(frozen=True)
class JobData:
    """What a detector chooses its words from."""

    image_words: ImageWords
    usual_words: list[str]  # the `detector.words` commonest caption words, and the held-out words
    min_count: int  # a caption word that is rarer is in no vocabulary
    root: Path  # --data
    contents: dict[str, str]  # the digest of each of its `data_files`
    splits: tuple[str, ...]  # those whose scores the row needs

    def can_say(self, word: str) -> bool:
        """Whether the word is in the captioner's vocabulary."""
        return self.image_words.counts[word] >= self.min_count or word in self.image_words.novel


class NameVectors(NamedTuple):
    """SigLIP's vectors for the names of words."""

    source: str  # SigLIP's name or folder
    words: list[str]
    vectors: Tensor  # (words, width)


@dataclass(frozen=True)
class Material:
    """What a detector that does not train is prepared from."""

    data: JobData
    rows: np.ndarray  # the training images that could be read
    features: Callable[[str, np.ndarray], Tensor]  # the `pooled` features or the `regions` of some rows
    shares: Callable[[np.ndarray], Tensor]  # each word's share of some rows
    names: NameVectors | None  # if it `asks_for_names`
    trained: nn.Module | None  # the detector that it `builds_on`


class Detector(Part, nn.Module):
    """A detector that novelcap does not train, such as a pretrained one. A subclass writes `forward`.

    Args:
        setup: Its `settings`, which a job gives in `detector.options`, its `words`, and the features' `widths`.

    Attributes:
        reads: The arguments of `forward`, in order.
        section: The section of a job that holds its settings.

    Example:
        >>> class Owl(Detector):
        ...     reads = ("photos",)
        ...
        ...     def forward(self, photos):
        ...         return torch.stack([my_scores(photo, self.words) for photo in photos])
    """

    trains: ClassVar[bool] = False
    reads: ClassVar[tuple[Input, ...]] = ("pooled",)
    section: ClassVar[str] = "detector"

    def __init__(self, setup: DetectorSetup) -> None:
        super().__init__()
        self.setup, self.settings, self.words = setup, setup.settings, setup.words

    def forward(self, *inputs: Any) -> Tensor:
        """(batch, words) probabilities."""
        raise NotImplementedError

    @classmethod
    def inputs(cls, settings: Any) -> tuple[Input, ...]:
        """`reads`, unless that depends on the settings."""
        if not cls.reads or not set(cls.reads) <= set(get_args(Input)):
            raise UserError(f"{cls.__name__}.reads is {cls.reads!r}. Make it a tuple of some of {get_args(Input)}.")
        return cls.reads

    @classmethod
    def choose_words(cls, settings: Any, data: JobData) -> list[str]:
        """The words that it scores, each of which the captioner must be able to say."""
        return data.usual_words

    @classmethod
    def data_files(cls, settings: Any) -> list[str]:
        """The files under --data that `choose_words` and `prepared` read. Its cache key holds their content."""
        return []

    @classmethod
    def notes(cls, settings: Any, data: JobData) -> list[str]:
        """What the user should know of those files."""
        return []

    @classmethod
    def prepared(cls, setup: DetectorSetup, material: Material) -> Self:
        """The detector as it is saved. Override it to load weights once, or to measure the training images."""
        return cls(setup)

    @classmethod
    def chosen_by(cls, section: schema.Detector) -> bool:
        """Whether a key of the job's `detector` section puts this built-in detector in the MIL detector's place."""
        return False

    @classmethod
    def builds_on(cls, settings: Any) -> str | None:
        """The name of a detector to train first, which `prepared` is given."""
        return None

    @classmethod
    def asks_for_names(cls, settings: Any) -> schema.Names | None:
        """How to get SigLIP's vectors for its words' names, if `prepared` needs them."""
        return None

    def look_for(self, names: Sequence[str]) -> list[tuple[Tensor, list[str]]] | None:
        """For `teach` by name: the direction in pooled features of each new name, and its nouns that are like it."""
        return None


class TrainedDetector(Detector):
    """A detector that novelcap trains as `detector.train` says, on `pooled` features or on `regions`.

    A subclass writes `logits`. With `detector.finetune`, the backbone is trained with it.

    Attributes:
        standardize: Scales features by the training images' mean and deviation.
        word_settings: Settings that only choose its words. Its cache key holds the words instead.

    Example:
        >>> class BestRegion(TrainedDetector):
        ...     reads = ("regions",)
        ...
        ...     def __init__(self, setup):
        ...         super().__init__(setup)
        ...         self.linear = torch.nn.Linear(setup.widths["regions"], len(setup.words))
        ...
        ...     def logits(self, regions):
        ...         return self.linear(self.standardize(regions)).amax(1)
    """

    trains = True
    word_settings: ClassVar[tuple[str, ...]] = ()

    def __init__(self, setup: DetectorSetup) -> None:
        super().__init__(setup)
        self.standardize = Standardize(setup.widths[self.reads[0]])

    def logits(self, features: Tensor) -> Tensor:
        """(batch, words)."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        return torch.sigmoid(self.logits(features))

    def loss(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        """Summed over the batch.

        Args:
            features: What it reads.
            targets: (batch, words), 1 for each word that the image's captions or class have.
            known: (batch, words), DCC's mask: on an image with a novel word, it is 1 for the novel words alone.
        """
        return functional.binary_cross_entropy_with_logits(self.logits(features), targets, reduction="sum")

    @classmethod
    def inputs(cls, settings: Any) -> tuple[Input, ...]:
        if cls.reads not in (("pooled",), ("regions",)):
            raise UserError(f"{cls.__name__}.reads is {cls.reads!r}. Make it ('pooled',) or ('regions',).")
        return cls.reads

    @classmethod
    def training_rows(cls, settings: Any, dataset: Dataset) -> np.ndarray:
        """The images that it trains on."""
        return dataset.captioned_indices("train")

    def start_at(self, priors: Tensor, regions: int) -> None:
        """Called before training, with each word's share of the images, and the number of regions in an image."""

    def calibrate(self, batches: Iterable[Tensor], targets: Tensor) -> None:
        """Called after training, with the features and the words of the images that `calibration_share` set aside."""

"""What every captioner offers, so that training and decoding are written once."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from novelcap.config import schema
from novelcap.config.schema.model import ModelSettings
from novelcap.data.standardize import Standardize
from novelcap.data.vocabulary import Vocabulary
from novelcap.models.settings import job_keys, read_settings

State = tuple[Tensor, ...]  # each of shape (batch, ...)
Extra = Literal["regions", "pixels"]


class _Always(NamedTuple):
    features: Tensor  # (batch, feature width)
    objects: Tensor  # (batch, detected words): the detector's probabilities, the paper's delta


class Images(_Always):
    """A batch of images. It unpacks as `features, objects`. The rest is there for a captioner that asks for it."""

    regions: Tensor | None = None  # (batch, regions, region width)
    pixels: Tensor | None = None  # (batch, size, size, 3) RGB bytes, cut to size as the backbone's are

    def __new__(
        cls, features: Tensor, objects: Tensor, regions: Tensor | None = None, pixels: Tensor | None = None
    ) -> "Images":
        images = super().__new__(cls, features, objects)
        images.regions, images.pixels = regions, pixels
        return images

    def select(self, rows: Tensor | slice) -> "Images":
        extras = (None if part is None else part[rows] for part in (self.regions, self.pixels))
        return Images(self.features[rows], self.objects[rows], *extras)

    def with_objects(self, objects: Tensor) -> "Images":
        return Images(self.features, objects, self.regions, self.pixels)


class Text(NamedTuple):
    """A batch of sentences. Only real tokens are listed, so no loss is spent on padding."""

    inputs: Tensor  # (batch, steps): the start token, then each word but the last
    targets: Tensor  # (tokens,)
    positions: Tensor  # (tokens,): where each target stands in the flattened (batch, steps)
    owners: Tensor  # (tokens,): the sentence of each target

    def real(self, padded: Tensor) -> Tensor:
        """(batch, steps, ...) to (tokens, ...)."""
        return padded.flatten(0, 1).index_select(0, self.positions)


@dataclass(frozen=True)
class Setup:
    """What a captioner is built from."""

    settings: schema.Model  # the job's `model` section, as far as the captioner has declared that it reads it
    vocabulary: Vocabulary
    feature_width: int
    detected_words: list[int]  # the word of each column of `Images.objects`
    region_width: int = 0  # of `Images.regions`, for a captioner that asks for them


class Captioner(nn.Module):
    """Subclasses write `start` and `step`. All else has a working default. Losses are sums over the batch."""

    title: ClassVar[str] = ""
    # The narrowest track that its methods and any pretrained weights of its own fit. A row's may be wider.
    track: ClassVar[Literal["paper", "closed", "open"]] = "open"
    # Which detector fills `Images.objects`: the job's object detectors, DCC's lexical classifier, or none.
    detector: ClassVar[Literal["objects", "concepts"] | None] = None
    # What it needs of an image beyond its pooled features.
    sees: ClassVar[tuple[Extra, ...]] = ()
    # The unpaired data that joins each training step, through `text_loss` and `image_loss`.
    unpaired: ClassVar[tuple[Literal["text", "images"], ...]] = ()
    # The settings that it reads from `self.settings`, so that changing another does not train it again.
    settings_class: ClassVar[type[ModelSettings] | None] = None
    # The same as a list of `model.*` keys, for a model without such a class. None means all.
    uses: ClassVar[tuple[str, ...] | None] = None
    # novelcap itself applies these, so they count whatever a model declares.
    always_applied: ClassVar[tuple[str, ...]] = ("kind", "standardize")
    # A module with `loss(text)`, built from (settings, vocabulary), that is pre-trained into `self.language`.
    language_model: ClassVar[type[nn.Module] | None] = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if declared := vars(cls).get("settings_class"):
            cls.uses = (*job_keys(declared), *(vars(cls).get("uses") or ()))
        elif cls.settings_class and cls.uses is not None:
            # `self.settings` still offers all that the inherited class holds.
            cls.uses = tuple(dict.fromkeys([*job_keys(cls.settings_class), *cls.uses]))

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup
        if self.settings_class:
            self.settings: Any = read_settings(self.settings_class, setup.settings)
        self.standardize = Standardize(setup.feature_width)
        self.language: Any = self.language_model(setup.settings, setup.vocabulary) if self.language_model else None

    @classmethod
    def needs_glove(cls, settings: schema.Model) -> bool:
        return cls.uses is not None and "words" in cls.uses and "glove" in settings.words

    @classmethod
    def extra_inputs(cls, settings: schema.Model) -> tuple[Extra, ...]:
        """`sees`, unless that depends on the settings."""
        return cls.sees

    def start(self, images: Images) -> State:
        """The state before the start token."""
        raise NotImplementedError

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        """From the previous words (batch,) to log-probabilities (batch, vocabulary) and the next state."""
        raise NotImplementedError

    def reorder(self, state: State, index: Tensor) -> State:
        """The state of the batch rows in `index`, which may repeat or drop rows."""
        return tuple(part.index_select(0, index) for part in state)

    def pair_loss(self, images: Images, text: Text) -> Tensor:
        """Negative log-likelihood of captions. Override it to run all steps in one call."""
        return -self.log_likelihoods(images, text).sum()

    def imagined_loss(self, images: Images, text: Text) -> Tensor:
        """The loss on unpaired sentences, whose `images` were predicted from their words."""
        return self.pair_loss(images, text)

    def log_likelihoods(self, images: Images, text: Text) -> Tensor:
        """(tokens,) the log-probability that `step` gives each target."""
        state, steps = self.start(images), []
        for words in text.inputs.unbind(1):
            log_probabilities, state = self.step(words, state)
            steps.append(log_probabilities)
        return -nn.functional.nll_loss(text.real(torch.stack(steps, 1)), text.targets, reduction="none")

    def text_loss(self, text: Text) -> Tensor:
        loss: Tensor = self.language.loss(text)
        return loss

    def image_loss(self, images: Images, words: Tensor) -> Tensor:
        """`words` (batch, vocabulary) is 1 for each word that the image's captions or class have."""
        raise NotImplementedError

    def begin_paired_training(self) -> None:
        """Called once the pre-trained language model is in place."""

    def rate_scale(self, parameter: str, epoch: int, epochs: int) -> float:
        """The named parameter's share of the learning rate. 0 freezes it."""
        return 1.0

    def selectable(self, epoch: int, epochs: int) -> bool:
        """Whether the model is whole enough after this epoch for validation to pick it."""
        return True

    def finished(self) -> "Captioner":
        """The model as it would be used if training ended now. It must leave `self` unchanged."""
        return self

    def copy_shares(self, images: Images, text: Text) -> Tensor | None:
        """(tokens,) the share of each word's probability that was copied, if the model copies."""
        return None

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """Named tables about the trained model, for MLflow."""
        return {}


class GeneratingCaptioner(Captioner):
    """A captioner with a tokenizer and a search of its own, as a pretrained language model has.

    Subclasses write `tokenize`, `pair_loss` and `generate`, and neither `start` nor `step`.
    """

    def tokenize(self, sentences: list[str]) -> Any:
        """The `text` that its losses take, on the model's device."""
        raise NotImplementedError

    def generate(self, images: Images, settings: schema.Decode) -> list[str]:
        """A caption for each image."""
        raise NotImplementedError

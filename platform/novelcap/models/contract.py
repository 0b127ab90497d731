"""What every captioner offers, so that training and decoding are written once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from novelcap.config import schema
from novelcap.config.schema.model import LanguageSettings
from novelcap.data.standardize import Standardize
from novelcap.data.vocabulary import Vocabulary
from novelcap.models.settings import own_settings
from novelcap.registry import Part
from novelcap.storage.language_models import load_frozen

State = tuple[Tensor, ...]  # each of shape (batch, ...)
Extra = Literal["regions", "pixels", "files"]

_WORDS = {"one_hot": "one-hot", "glove": "GloVe", "one_hot+glove": "one-hot+GloVe"}


@dataclass(frozen=True)
class Images:
    """A batch of images. What may be None is there for a captioner that `sees` it."""

    features: Tensor  # (batch, feature width)
    objects: Tensor  # (batch, detected words): the detector's probabilities, the paper's delta
    regions: Tensor | None = None  # (batch, regions, region width)
    pixels: Tensor | None = None  # (batch, size, size, 3) RGB bytes, cut to size as the backbone's are
    ids: list[str] | None = None  # with "files": as the data set's captions name them
    paths: list[Path] | None = None  # with "files"

    def select(self, indexes: Tensor | slice) -> "Images":
        parts: dict[str, Any] = {}
        for name, part in vars(self).items():
            if isinstance(part, list) and isinstance(indexes, Tensor):
                parts[name] = [part[index] for index in indexes.tolist()]
            elif part is not None:
                parts[name] = part[indexes]
        return Images(**parts)

    def with_objects(self, objects: Tensor) -> "Images":
        return replace(self, objects=objects)


class Text(NamedTuple):
    """A batch of sentences. Only real tokens are listed, so no loss is spent on padding."""

    inputs: Tensor  # (batch, steps): the start token, then each token but the last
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
    pretrained: str | None = None  # where `Captioner.load_pretrained` finds its model on this node


class AnyCaptioner(Part):
    """What `model.kind` names: a model that is trained here, or another source of a row's captions."""

    title: ClassVar[str] = ""  # in tables
    trains: ClassVar[bool]

    @classmethod
    def details(cls, settings: Any) -> list[str]:
        """What follows the title in the name of a row that has none, such as `GloVe` and `λ=0.2`."""
        return []


class Captioner(AnyCaptioner, nn.Module):
    """Subclasses write `start` and `step`. All else has a working default. Losses are sums over the batch.

    Example:
        >>> class Bigrams(Captioner):
        ...     def __init__(self, setup):
        ...         super().__init__(setup)
        ...         self.next_word = nn.Embedding(len(setup.vocabulary), len(setup.vocabulary))
        ...
        ...     def start(self, images):
        ...         return (images.features,)
        ...
        ...     def step(self, words, state):
        ...         return self.next_word(words).log_softmax(1), state
    """

    trains = True
    # `self.settings` is its instance, and changing any other setting does not train the model again.
    settings_class: ClassVar[type[schema.Settings]] = schema.Model
    # Which detector fills `Images.objects`: the job's object detectors, DCC's lexical classifier, or none.
    detector: ClassVar[Literal["objects", "concepts"] | None] = None
    # What it needs of an image beyond its pooled features.
    sees: ClassVar[tuple[Extra, ...]] = ()
    # The unpaired data that joins each training step, through `text_loss` and `image_loss`.
    unpaired: ClassVar[tuple[Literal["text", "images"], ...]] = ()
    # novelcap itself applies these, so they count whatever a model declares.
    always_applied: ClassVar[tuple[str, ...]] = ("kind", "standardize")
    # A module with `loss(text)`, built from (settings, vocabulary), that is pre-trained into `self.language`.
    language_model: ClassVar[type[nn.Module] | None] = None

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup
        self.settings: Any = own_settings(type(self), setup.settings)
        self.standardize = Standardize(setup.feature_width)
        self.language: Any = self.language_model(setup.settings, setup.vocabulary) if self.language_model else None

    @classmethod
    def details(cls, settings: Any) -> list[str]:
        return [_WORDS[settings.words]] if issubclass(cls.settings_class, LanguageSettings) else []

    @classmethod
    def defaults_under(cls, training: schema.CaptionerTraining) -> dict[str, Any]:
        """Values for those of its `model.*` settings that a job leaves null, where they depend on the training."""
        return {}

    @classmethod
    def needs_glove(cls, settings: Any) -> bool:
        return issubclass(cls.settings_class, LanguageSettings) and "glove" in settings.words

    @classmethod
    def has_fixed_lambda(cls, settings: Any) -> bool:
        """Whether it can be decoded at another lambda than it was trained with."""
        return False

    @classmethod
    def extra_inputs(cls, settings: Any) -> tuple[Extra, ...]:
        """`sees`, unless that depends on the settings."""
        return cls.sees

    @classmethod
    def pretrained_name(cls, settings: Any) -> str | None:
        """The causal language model that it is built on: a folder, or NAME or NAME@REVISION on the Hub."""
        return None

    def load_pretrained(self) -> tuple[Any, Any]:
        """That model, frozen, and its tokenizer. Those of its weights that stay frozen are not stored with this one."""
        assert self.setup.pretrained, "pretrained_name names no model"
        return load_frozen(self.setup.pretrained)

    def spell(self, words: Sequence[str]) -> list[list[int]] | None:
        """Each word in the model's own tokens, which `step` and `Text` then hold. None makes each word a token.

        `novelcap.spelt_by` answers it from a tokenizer. `words` begin with `<end>`, `<start>` and `<unknown>`.
        """
        return None

    def start(self, images: Images) -> State:
        """The state before the start token."""
        raise NotImplementedError

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        """From the previous tokens (batch,) to log-probabilities (batch, all tokens) and the next state."""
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

    def with_words(self, setup: Setup, words: list[int], like: list[list[int]]) -> "Captioner | None":
        """For `teach`: this model on `setup`'s larger vocabulary, or None if it cannot grow.

        Each of `words` gets the mean vector of the nouns that it is `like`.
        """
        return None

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """Named tables about the trained model, for MLflow."""
        return {}


class GeneratingCaptioner(Captioner):
    """A captioner with a search of its own.

    Subclasses write `tokenize`, `pair_loss` and `generate`, and neither `start` nor `step`.
    """

    def tokenize(self, sentences: list[str]) -> Any:
        """The `text` that its losses take, on the model's device."""
        raise NotImplementedError

    def generate(self, images: Images, settings: schema.Decode) -> list[str]:
        """A caption for each image."""
        raise NotImplementedError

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


class Images(NamedTuple):
    features: Tensor  # (batch, feature width)
    objects: Tensor  # (batch, detected words): the detector's probabilities, the paper's delta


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

    settings: schema.Model  # the job's whole `model` section
    vocabulary: Vocabulary
    feature_width: int
    detected_words: list[int]  # the word of each column of `Images.objects`


class Captioner(nn.Module):
    """Subclasses write `start` and `step`. All else has a working default. Losses are sums over the batch."""

    title: ClassVar[str] = ""
    # Which detector fills `Images.objects`: the job's object detectors, DCC's lexical classifier, or none.
    detector: ClassVar[Literal["objects", "concepts"] | None] = None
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
        state, steps = self.start(images), []
        for words in text.inputs.unbind(1):
            log_probabilities, state = self.step(words, state)
            steps.append(log_probabilities)
        return nn.functional.nll_loss(text.real(torch.stack(steps, 1)), text.targets, reduction="sum")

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

"""The Novel Object Captioner (Venugopalan et al., CVPR 2017)."""

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from novelcap.config.schema import Fraction, Settings
from novelcap.config.schema.model import BorrowingSettings, LanguageSettings
from novelcap.data.vocabulary import Vocabulary
from novelcap.models.chunks import cross_entropy
from novelcap.models.contract import Captioner, Images, Setup, State, Text
from novelcap.models.language import LanguageModel

# Few words fit any one image. The same start for all leaves the language model's softmax as it was.
_RARE_WORD_LOGIT = -5.0


class NocOptions(Settings):
    image_dropout: Fraction = 0.5
    """Dropout on the image feature."""
    image_rate: PositiveFloat = 1.0
    """The image weights' share of the learning rate."""


class NocSettings(BorrowingSettings):
    noc: NocOptions = NocOptions()
    """NOC's own settings."""


class NocLanguage(LanguageModel):
    def __init__(self, settings: LanguageSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.output = nn.Linear(self.words.width + settings.hidden, self.words.width)

    def logits(self, previous: Tensor, outputs: Tensor) -> Tensor:
        return self.scores(torch.cat([previous, outputs], dim=1), self.output)[:, : len(self.words.embedding)]  # f_LM


class Noc(Captioner):
    """Adds the logits of a language model and of an image classifier, and trains both on unpaired data too."""

    name = "noc"
    title = "NOC"
    track = "paper"
    unpaired = ("text", "images")
    settings_class = NocSettings
    language_model = NocLanguage

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.image_dropout = nn.Dropout(self.settings.noc.image_dropout)
        self.from_image = nn.Linear(setup.feature_width, len(setup.vocabulary))
        nn.init.zeros_(self.from_image.weight)
        nn.init.constant_(self.from_image.bias, _RARE_WORD_LOGIT)

    def begin_paired_training(self) -> None:
        self.language.freeze_words(self.settings, self.setup.vocabulary)

    def rate_scale(self, parameter: str, epoch: int, epochs: int) -> float:
        return self.settings.noc.image_rate if parameter == "from_image.weight" else 1.0

    def start(self, images: Images) -> State:
        return *self.language.blank_state(images.features), self._image_logits(images)

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        vectors, hidden, cell = self.language.advance(words, state[0], state[1])
        return (self.language.logits(vectors, hidden) + state[2]).log_softmax(1), (hidden, cell, state[2])

    def pair_loss(self, images: Images, text: Text) -> Tensor:
        read = self.language.read(text)
        by_image = self._image_logits(images)

        def logits(previous: Tensor, outputs: Tensor, owners: Tensor) -> Tensor:
            return self.language.logits(previous, outputs) + by_image.index_select(0, owners)

        return cross_entropy(logits, len(self.setup.vocabulary), text.targets, *read, text.owners)

    def image_loss(self, images: Images, words: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(self._image_logits(images), words, reduction="sum")

    def _image_logits(self, images: Images) -> Tensor:
        logits: Tensor = self.from_image(self.image_dropout(self.standardize(images.features)))  # f_IM
        return logits

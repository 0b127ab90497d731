"""The Deep Compositional Captioner (Hendricks et al., CVPR 2016)."""

import copy
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelcap.config.schema import Settings
from novelcap.config.schema.model import LanguageSettings
from novelcap.data.vocabulary import Vocabulary
from novelcap.models.chunks import cross_entropy
from novelcap.models.contract import Captioner, Images, Setup, State, Text
from novelcap.models.language import LanguageModel


class DccOptions(Settings):
    transfer: Literal["direct", "delta", "none"] = "direct"
    """How a novel word gets the weights of its nearest seen concept. `none` is the control."""
    own_weight: NonNegativeFloat = 6.0
    """The starting weight from each seen concept to its own word."""
    delta_epochs: PositiveInt = 1
    """With `delta`, the last epochs, which tune the language weights as well as the image weights."""
    delta_rate: PositiveFloat = 0.1
    """The share of the learning rate in those epochs."""


class DccSettings(LanguageSettings):
    dcc: DccOptions = DccOptions()
    """DCC's own settings."""


class DccLanguage(LanguageModel):
    def __init__(self, settings: LanguageSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.output = nn.Linear(self.words.width + settings.hidden, len(vocabulary))

    def logits(self, previous: Tensor, outputs: Tensor) -> Tensor:
        logits: Tensor = self.output(torch.cat([previous, outputs], dim=1))
        return logits


class Dcc(Captioner):
    """A linear layer over a frozen language model and concept scores. Novel words get the weights of similar ones."""

    name = "dcc"
    title = "DCC"
    track = "paper"
    detector = "concepts"
    settings_class = DccSettings
    language_model = DccLanguage

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        # The multimodal unit: W_L and b, then W_I.
        self.from_language = nn.Linear(self.language.output.in_features, len(setup.vocabulary))
        self.from_image = nn.Linear(len(setup.detected_words), len(setup.vocabulary), bias=False)
        nn.init.zeros_(self.from_image.weight)

    @classmethod
    def needs_glove(cls, settings: DccSettings) -> bool:
        return super().needs_glove(settings) or settings.dcc.transfer != "none"

    def begin_paired_training(self) -> None:
        self.language.requires_grad_(False)
        self.from_language.load_state_dict(self.language.output.state_dict())
        # From zero, a word's evidence spreads over all concepts that occur with it, and none of that transfers.
        for column, word in enumerate(self.setup.detected_words):
            if self.setup.vocabulary.paired_counts[word]:
                self.from_image.weight.data[word, column] = self.settings.dcc.own_weight

    def train(self, mode: bool = True) -> "Dcc":
        super().train(mode)
        self.language.eval()  # frozen, so its dropout would only be noise
        return self

    def rate_scale(self, parameter: str, epoch: int, epochs: int) -> float:
        if self.settings.dcc.transfer != "delta":
            return 1.0
        # Delta transfer trains W_I alone, then tunes everything briefly.
        if self.selectable(epoch, epochs):
            return self.settings.dcc.delta_rate
        return 1.0 if "from_image" in parameter else 0.0

    def selectable(self, epoch: int, epochs: int) -> bool:
        settings = self.settings.dcc
        return settings.transfer != "delta" or epoch >= epochs - settings.delta_epochs

    def start(self, images: Images) -> State:
        return *self.language.blank_state(images.objects), images.objects

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        vectors, hidden, cell = self.language.advance(words, state[0], state[1])
        logits = self.from_language(torch.cat([vectors, hidden], dim=1)) + self.from_image(state[2])
        return logits.log_softmax(1), (hidden, cell, state[2])

    def pair_loss(self, images: Images, text: Text) -> Tensor:
        by_image = self.from_image(images.objects)

        def logits(features: Tensor, owners: Tensor) -> Tensor:
            return self.from_language(features) + by_image.index_select(0, owners)

        features = torch.cat(self.language.read(text), dim=1)  # f_L
        return cross_entropy(logits, len(self.setup.vocabulary), text.targets, features, text.owners)

    def transfer_pairs(self) -> dict[int, int]:
        """Each new word with its nearest seen concept that is a noun."""
        vocabulary, concepts = self.setup.vocabulary, self.setup.detected_words
        if self.settings.dcc.transfer == "none":
            return {}
        seen = [word for word in concepts if vocabulary.paired_counts[word] and vocabulary.has_vector[word]]
        seen = [word for word in seen if vocabulary.nouns[word]] or seen
        new = [word for word in vocabulary.novel if word in concepts and vocabulary.has_vector[word]]
        return {word: vocabulary.nearest(word, seen, 1)[0] for word in new if seen}

    @torch.no_grad()
    def finished(self) -> "Dcc":
        model = copy.deepcopy(self, {id(self.setup): self.setup, id(self.language): self.language})
        concept = {word: column for column, word in enumerate(self.setup.detected_words)}
        image, pairs = model.from_image.weight, self.transfer_pairs()
        for new, seen in pairs.items():
            for name in ("weight", "bias"):
                rows, pretrained = getattr(model.from_language, name), getattr(self.language.output, name)
                rows[new] = rows[seen]
                if self.settings.dcc.transfer == "delta":
                    rows[new] += pretrained[new] - pretrained[seen]
            image[new] = self.from_image.weight[seen]
            image[new, concept[new]] = self.from_image.weight[seen, concept[seen]]
            image[new, concept[seen]] = 0
            image[seen, concept[new]] = 0
        return model

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        words = self.setup.vocabulary.words
        return {"transfer": [{"new": words[new], "seen": words[seen]} for new, seen in self.transfer_pairs().items()]}

"""LRCN (Donahue et al., CVPR 2015), the factored two-layer form. It learns from pairs alone."""

import torch
from torch import Tensor, nn

from novelcap.config.schema.model import LanguageSettings
from novelcap.data.vocabulary import END, SPECIAL
from novelcap.models.chunks import cross_entropy
from novelcap.models.contract import Captioner, Images, Setup, State, Text
from novelcap.models.language import lstm_outputs, lstm_step
from novelcap.models.words import WordVectors

# Low enough never to be chosen, yet finite, so that constrained search can still force the word in.
_NEVER = -60.0
_TYPICAL_LENGTH = 11


class Lrcn(Captioner):
    """One LSTM reads the words, and a second reads its output beside the image."""

    name = "lrcn"
    title = "LRCN"
    track = "paper"
    settings_class = LanguageSettings

    unpaired_words: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        hidden = self.settings.hidden
        self.words = WordVectors(self.settings, setup.vocabulary)
        self.first = nn.LSTM(self.words.width, hidden, batch_first=True)
        self.second = nn.LSTM(hidden + setup.feature_width, hidden, batch_first=True)
        self.output = nn.Linear(hidden, len(setup.vocabulary))
        self.dropout = nn.Dropout(self.settings.dropout)
        # At the usual scales the image drowns the words, and the first epochs only learn word frequencies.
        nn.init.normal_(self.words.embedding)
        frequencies = torch.tensor(setup.vocabulary.paired_counts) + 1.0
        frequencies[END] = frequencies.sum() / _TYPICAL_LENGTH
        self.output.bias.data[:] = (frequencies / frequencies.sum()).log()
        unpaired = torch.tensor(setup.vocabulary.paired_counts == 0)
        unpaired[: len(SPECIAL)] = False
        self.register_buffer("unpaired_words", unpaired, persistent=False)

    def start(self, images: Images) -> State:
        zeros = images.features.new_zeros(len(images.features), self.first.hidden_size)
        return zeros, zeros, zeros, zeros, self.standardize(images.features)

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        first = lstm_step(self.first, self.words(words), state[0], state[1])
        second = lstm_step(self.second, torch.cat([first[0], state[4]], dim=1), state[2], state[3])
        return self._logits(second[0]).log_softmax(1), (*first, *second, state[4])

    def pair_loss(self, images: Images, text: Text) -> Tensor:
        first = self.dropout(lstm_outputs(self.first, self.words(text.inputs)))
        image = self.dropout(self.standardize(images.features))[:, None].expand(-1, first.shape[1], -1)
        second = lstm_outputs(self.second, torch.cat([first, image], dim=2))
        return cross_entropy(self._logits, len(self.setup.vocabulary), text.targets, self.dropout(text.real(second)))

    def _logits(self, outputs: Tensor) -> Tensor:
        # Its vocabulary is the pairs', though it shares the other models' numbering.
        return nn.functional.linear(
            outputs, self.output.weight, self.output.bias.masked_fill(self.unpaired_words, _NEVER)
        )

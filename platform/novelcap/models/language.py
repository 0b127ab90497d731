"""The LSTM language model that LSTM-C, DCC and NOC pre-train, each with its own output layer."""

import torch
from torch import Tensor, nn

from novelcap.config.schema.model import BorrowingSettings, LanguageSettings
from novelcap.data.vocabulary import Vocabulary
from novelcap.models.chunks import cross_entropy
from novelcap.models.contract import Text
from novelcap.models.words import WordVectors, aligned, donors_of_unseen_words, padded


def lstm_step(lstm: nn.LSTM, inputs: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """One step of a one-layer LSTM, with all tensors of shape (batch, width)."""
    weights = (lstm.weight_ih_l0, lstm.weight_hh_l0, lstm.bias_ih_l0, lstm.bias_hh_l0)
    return torch.lstm_cell(inputs, (hidden, cell), *weights)  # type: ignore[arg-type]


def lstm_outputs(lstm: nn.LSTM, inputs: Tensor) -> Tensor:
    """(batch, steps, width) to (batch, steps, hidden), always in float32.

    Autocast would run cuDNN's LSTM in float16 even when asked for bf16, and a large batch's gradients underflow there.
    """
    with torch.autocast(inputs.device.type, enabled=False):
        outputs: Tensor = lstm(inputs.float())[0]
    return outputs


def aligned_linear(vectors: Tensor, weight: Tensor) -> Tensor:
    """A linear layer on word vectors, whose width is padded for the product."""
    width = aligned(weight.shape[1])
    return nn.functional.linear(padded(vectors, width), padded(weight, width))


class LanguageModel(nn.Module):
    """Word vectors and one LSTM layer. A subclass adds `logits`."""

    settings_class = LanguageSettings

    def __init__(self, settings: LanguageSettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.words = WordVectors(settings, vocabulary)
        self.word_input = nn.Linear(self.words.width, settings.hidden, bias=False)  # T_s
        self.lstm = nn.LSTM(settings.hidden, settings.hidden, batch_first=True)
        self.dropout = nn.Dropout(settings.dropout)

    def logits(self, previous: Tensor, outputs: Tensor) -> Tensor:
        """Previous words' vectors (tokens, word width) and outputs (tokens, hidden) to (tokens, vocabulary)."""
        raise NotImplementedError

    def scores(self, inputs: Tensor, projection: nn.Linear, bias: Tensor | None = None) -> Tensor:
        """The product of `projection(inputs)` with each row of the padded word table, plus `bias`."""
        table = self.words.padded_table()
        (rows, width), (tokens, size) = table.shape, inputs.shape
        weight = padded(projection.weight, width, size)
        # Folding the projection into the table costs as much as projecting a token for each word. With its gradients
        # counted, that pays for a large batch while the table trains, and never once it is frozen.
        folds = table.requires_grad and rows * size * width < tokens * (size * width + rows * (width - size))
        if folds and projection.bias is None:
            return nn.functional.linear(inputs, table @ weight, bias)
        own_bias = None if projection.bias is None else padded(projection.bias, width)
        return nn.functional.linear(nn.functional.linear(inputs, weight, own_bias), table, bias)

    def read(self, text: Text, first: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The arguments of `logits` for every real token. `first` (batch, hidden) enters before the start token."""
        vectors = self.words(text.inputs)
        inputs = aligned_linear(self.dropout(vectors), self.word_input.weight)  # Eq. 4
        if first is not None:
            inputs = torch.cat([first[:, None], inputs], dim=1)
        outputs = lstm_outputs(self.lstm, inputs)[:, -text.inputs.shape[1] :]  # Eq. 5
        return text.real(vectors), self.dropout(text.real(outputs))

    def advance(self, words: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One step of `read`: the words' vectors, then the next hidden and cell states."""
        vectors = self.words(words)
        return vectors, *lstm_step(self.lstm, self.word_input(vectors), hidden, cell)

    def blank_state(self, like: Tensor) -> tuple[Tensor, Tensor]:
        zeros = like.new_zeros(len(like), self.lstm.hidden_size)
        return zeros, zeros

    def loss(self, text: Text) -> Tensor:
        return cross_entropy(self.logits, len(self.words.embedding), text.targets, *self.read(text))

    def freeze_words(self, settings: BorrowingSettings, vocabulary: Vocabulary) -> None:
        """Gives unseen novel words a vector, then fixes all vectors, so that pairs cannot push novel words away."""
        for word, donors in donors_of_unseen_words(settings, vocabulary).items():
            self.words.borrow(word, donors, whole=settings.borrow == "whole")
        if settings.freeze_words:
            self.words.requires_grad_(False)

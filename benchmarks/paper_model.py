"""LSTM-C at the paper's sizes with random weights, and the same model in plain PyTorch."""

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks import generated
from benchmarks.options import sized
from novelcap.data.vocabulary import END, SPECIAL, START, UNKNOWN, build_vocabulary
from novelcap.models.contract import Setup
from novelcap.models.lstm_c import LstmC
from novelcap.models.section import ModelSection

WORDS, COPIED, FEATURES, WIDTH = sized((8800, 1000, 4096, 1024), (300, 30, 32, 32))
LAMBDA = 0.2


def paper_model(device: torch.device, dropout: float = 0.0) -> LstmC:
    torch.manual_seed(0)
    words = generated.words(WORDS - len(SPECIAL))
    vocabulary = build_vocabulary([words], [words], {}, [], min_count=1)
    vocabulary.vectors = 0.3 * np.random.default_rng(0).standard_normal((WORDS, 300), np.float32)
    vocabulary.has_vector[:] = True
    settings = ModelSection(embedding=WIDTH, hidden=WIDTH, dropout=dropout, standardize=False)
    model = LstmC(Setup(settings, vocabulary, FEATURES, vocabulary.encode(words[:COPIED])))
    model.begin_paired_training()
    return model.to(device)


class Plain(nn.Module):
    """Eq. 3 to 9 as they are written, on the layers of `model`."""

    def __init__(self, model: LstmC) -> None:
        super().__init__()
        language = model.language
        self.image_input, self.copy, self.copied = model.image_input, model.copy, model.copied
        self.word_input, self.lstm, self.generate = language.word_input, language.lstm, language.generate
        self.dropout, self.vectors = language.dropout, language.words.table().detach()
        in_copy = model.copy_column >= 0
        self.generate_weight = torch.where(in_copy, np.log(LAMBDA), 0.0)
        self.copy_weight = torch.where(in_copy, np.log(1 - LAMBDA), -torch.inf)

    def keys(self) -> Tensor:
        return torch.tanh(self.copy(self.vectors))

    def delta(self, objects: Tensor) -> Tensor:
        return objects.new_zeros(len(objects), WORDS).index_copy(1, self.copied, objects)

    def log_probabilities(self, outputs: Tensor, keys: Tensor, delta: Tensor) -> Tensor:
        generate = self.generate(outputs) @ self.vectors.T + self.generate_weight
        return torch.logaddexp(generate, outputs @ keys.T * delta + self.copy_weight).log_softmax(-1)

    def _inputs(self, targets: Tensor) -> Tensor:
        previous = nn.functional.pad(targets[:, :-1].clamp(min=END), (1, 0), value=START)
        return self.word_input(self.dropout(self.vectors[previous]))

    def pair_loss(self, features: Tensor, objects: Tensor, targets: Tensor) -> Tensor:
        """`targets` (batch, steps) is padded with -100."""
        inputs = torch.cat([self.image_input(self.dropout(features))[:, None], self._inputs(targets)], dim=1)
        outputs = self.dropout(self.lstm(inputs)[0][:, 1:])
        scores = self.log_probabilities(outputs, self.keys(), self.delta(objects)[:, None])
        return nn.functional.nll_loss(scores.flatten(0, 1), targets.flatten(), reduction="sum")

    def text_loss(self, targets: Tensor) -> Tensor:
        logits = self.generate(self.dropout(self.lstm(self._inputs(targets))[0])) @ self.vectors.T
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="sum")

    def search(self, features: Tensor, objects: Tensor, beam: int, max_words: int, keys: Tensor) -> list[int]:
        """One image. `keys` are those of the copy vocabulary, computed once for all images. A beam of 1 is greedy."""
        cell = (self.lstm.weight_ih_l0, self.lstm.weight_hh_l0, self.lstm.bias_ih_l0, self.lstm.bias_hh_l0)
        zeros = features.new_zeros(1, WIDTH)
        state = torch.lstm_cell(self.image_input(features[None]), (zeros, zeros), *cell)
        words, totals = torch.tensor([START], device=features.device), features.new_zeros(1)
        captions: list[list[int]] = [[]]
        best: tuple[float, list[int]] = (-np.inf, [])
        for _ in range(max_words):
            state = torch.lstm_cell(self.word_input(self.vectors[words]), state, *cell)
            scores = self.generate(state[0]) @ self.vectors.T + self.generate_weight
            by_copy = state[0] @ keys.T * objects + self.copy_weight[self.copied]
            scores[:, self.copied] = torch.logaddexp(scores[:, self.copied], by_copy)
            scores = scores.log_softmax(1).scatter(1, words[:, None], -torch.inf) + totals[:, None]
            scores[:, [START, UNKNOWN]] = -torch.inf
            if beam == 1 and scores.argmax() == END:
                return captions[0]
            if beam > 1:
                best = max(best, *zip(scores[:, END].tolist(), captions, strict=True))
            scores[:, END] = -torch.inf
            totals, places = scores.flatten().topk(beam)
            parents, words = places // WORDS, places % WORDS
            captions = [[*captions[at], word] for at, word in zip(parents.tolist(), words.tolist(), strict=True)]
            state = (state[0][parents], state[1][parents])
            if totals[0] <= best[0]:
                return best[1]
        return max(best, (float(totals[0]), captions[0]))[1]

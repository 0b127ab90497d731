"""LSTM-C (Yao, Pan, Li and Mei, CVPR 2017). Equation numbers are the paper's."""

from typing import Any, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid, pad, softplus

from novelcap.config.schema import CaptionerTraining, Share
from novelcap.config.schema.model import BorrowingSettings, LanguageSettings
from novelcap.data.english import FUNCTION_WORDS
from novelcap.data.vocabulary import SPECIAL, UNKNOWN, Vocabulary
from novelcap.models import chunks
from novelcap.models.chunks import sum_in_chunks
from novelcap.models.contract import Captioner, Images, Setup, State, Text
from novelcap.models.language import LanguageModel, aligned_linear, lstm_step
from novelcap.models.words import aligned, padded, usable_counts
from novelcap.registry import Track

# The share of the text's tokens that the novel words of external corpora count for, however rare they are.
_EXTERNAL_SHARE = 0.1
# M_c's gradient is in proportion to the copied share, which is next to nothing beside a pre-trained generator.
# Adam scales a small gradient up, but at the common rate SGD may never start to copy.
_COPY_RATE_OF_SGD = 20.0
_NEVER = -1e4  # the log of a weight of 0. If every copy score were minus infinity, their sum would have no gradient
# The score of the word table's first spare row, which is too low to count. Its log-probability tells the normaliser of
# the generative scores, so one fused softmax is the only pass over them.
_ANCHOR = -60.0
_AS_IN_THE_PAPERS_TEXT = {
    "novel_words": "copy_only",
    "copy_words": "all",
    "novel_in_pairs": True,
    "freeze_words": True,
    "text_branches": "generative",
    "gate": "fixed",
    "delta_power": 1,
}


class LstmCSettings(BorrowingSettings):
    lambda_: Share = Field(0.2, alias="lambda")
    """The weight of generating a word that can also be copied. Copying has the rest."""
    novel_words: Literal["both", "copy_only"] = "copy_only"
    """The paper generates only the words of the pairs. `both` also generates those of the unpaired text."""
    copy_words: Literal["all", "content"] = "all"
    """The detector's words that can be copied. `content` leaves out function words."""
    novel_in_pairs: bool = True
    """Whether a novel word counts as a wrong answer in the pairs. False leaves it out of their softmax."""
    text_branches: Literal["generative", "both"] = "generative"
    """The branches that the text loss trains. With `both`, a sentence's own words count as detected."""
    copy_rate: PositiveFloat | None = None
    """The copy branch's learning rate, as a multiple of the job's. Null is 20 under SGD, and 1 under Adam."""
    delta_power: PositiveFloat = 1.0
    """The detector's probabilities are raised to this power."""
    gate: Literal["fixed", "learnt"] = "fixed"
    """`learnt` predicts lambda at each step, starting from `lambda`."""


class Generative(LanguageModel):
    def __init__(self, settings: LanguageSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.generate = nn.Linear(settings.hidden, self.words.width, bias=False)  # M_g; a bias would absorb lambda

    def logits(self, previous: Tensor, outputs: Tensor) -> Tensor:
        return self.scores(outputs, self.generate)[:, : len(self.words.embedding)]  # Eq. 6

    def loss(self, text: Text) -> Tensor:
        """Over the padded table, whose spare rows a bias rules out, since cutting them off would copy all scores."""
        words, outputs = len(self.words.embedding), self.read(text)[1]
        spare = pad(outputs.new_zeros(words), (0, aligned(words + 1) - words), value=-torch.inf)
        return chunks.cross_entropy(lambda part: self.scores(part, self.generate, spare), words, text.targets, outputs)


class LstmC(Captioner):
    """An LSTM decoder that either generates the next word or copies it from the detector's words."""

    name = "lstm_c"
    title = "LSTM-C"
    track = "paper"
    detector = "objects"
    unpaired = ("text",)
    settings_class = LstmCSettings
    language_model = Generative

    copied: Tensor  # (copy words,) W_c
    detector_column: Tensor  # (copy words,) each one's index among the detector's words
    generated: Tensor  # (vocabulary,) whether a word is in W_g
    copy_column: Tensor  # (vocabulary,) a word's index in W_c, or -1
    unpaired_words: Tensor  # (vocabulary,) whether a word is novel, and no pair holds it
    text_copy_weights: Tensor  # (vocabulary,) the weight of copying each word in the text loss; mostly 0
    log_lambdas: Tensor  # (2,) the logs of lambda and of 1 - lambda

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings = self.settings
        self.image_input = nn.Linear(setup.feature_width, settings.hidden, bias=False)  # T_I
        self.copy = nn.Linear(self.language.words.width, settings.hidden, bias=False)  # M_c
        self.gate = nn.Linear(settings.hidden, 1) if settings.gate == "learnt" else None

        lambdas = torch.tensor([settings.lambda_, 1 - settings.lambda_])
        for name, value in (_word_tables(setup, settings) | {"log_lambdas": lambdas.log()}).items():
            self.register_buffer(name, value, persistent=False)
        self.copies_from_text = bool(self.text_copy_weights.any())
        if self.gate is not None:
            nn.init.zeros_(self.gate.weight)
            nn.init.constant_(self.gate.bias, float(torch.logit(lambdas[0], eps=0.01)))

    @classmethod
    def track_with(cls, settings: LstmCSettings) -> Track:
        faithful = all(getattr(settings, name) == value for name, value in _AS_IN_THE_PAPERS_TEXT.items())
        return "paper" if faithful else "closed"

    @classmethod
    def details(cls, settings: LstmCSettings) -> list[str]:
        mixing = f"λ={settings.lambda_:.3g}" if cls.has_fixed_lambda(settings) else "learnt λ"
        return [*super().details(settings), mixing]

    @classmethod
    def defaults_under(cls, training: CaptionerTraining) -> dict[str, Any]:
        return {"copy_rate": _COPY_RATE_OF_SGD} if training.optimizer == "sgd" else {}

    @classmethod
    def has_fixed_lambda(cls, settings: LstmCSettings) -> bool:
        return settings.gate == "fixed"

    def begin_paired_training(self) -> None:
        self.language.freeze_words(self.settings, self.setup.vocabulary)

    def rate_scale(self, parameter: str, epoch: int, epochs: int) -> float:
        return (self.settings.copy_rate or 1.0) if parameter == "copy.weight" else 1.0

    def start(self, images: Images) -> State:
        first = self._image(images)
        return *lstm_step(self.language.lstm, first, *self.language.blank_state(first)), self._delta(images)

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        _, hidden, cell = self.language.advance(words, state[0], state[1])
        generative, copy = self._branches(hidden, state[2])
        share, by_copy = _normalised(generative[:, len(self.generated), None], copy)
        merged = generative[:, : len(self.generated)] + share
        merged = merged.index_copy(1, self.copied, torch.logaddexp(merged[:, self.copied], by_copy))
        return merged, (hidden, cell, state[2])

    def pair_loss(self, images: Images, text: Text) -> Tensor:
        return self._loss(*self._per_token(images, text), with_novel=self.settings.novel_in_pairs)

    def imagined_loss(self, images: Images, text: Text) -> Tensor:
        return self._loss(*self._per_token(images, text))

    def text_loss(self, text: Text) -> Tensor:
        if self.settings.text_branches == "both":
            return self._text_loss_of_both_branches(text)
        if self.copies_from_text:
            return self._text_loss_with_external_words(text)
        return super().text_loss(text)

    def copy_shares(self, images: Images, text: Text) -> Tensor:
        by_generation, by_copy = self._of_targets(*self._per_token(images, text))
        return torch.sigmoid(by_copy - by_generation)

    def with_words(self, setup: Setup, words: list[int], like: list[list[int]]) -> "LstmC":
        model, weights = type(self)(setup), self.state_dict()
        added = len(setup.vocabulary) - len(self.setup.vocabulary)
        for name in ("language.words.embedding", "language.words.glove"):
            table = torch.cat([weights[name], weights[name].new_zeros(added, weights[name].shape[1])])
            for word, nouns in zip(words, like, strict=True):
                table[word] = table[nouns].mean(0)
            weights[name] = table
        model.load_state_dict(weights)
        return model

    def _image(self, images: Images) -> Tensor:
        first: Tensor = self.image_input(self.language.dropout(self.standardize(images.features)))  # Eq. 3
        return first

    def _delta(self, images: Images) -> Tensor:
        return images.objects[:, self.detector_column] ** self.settings.delta_power

    def _text_loss_of_both_branches(self, text: Text) -> Tensor:
        """A sentence has no image, so its own words stand for what the detector would find."""
        column = self.copy_column[text.targets]
        delta = torch.zeros(len(text.inputs), len(self.copied) + 1, device=column.device)
        delta[text.owners, column] = 1  # the words that cannot be copied all land in the last column
        targets = text.targets.where(self.generated[text.targets] | (column >= 0), UNKNOWN)
        return self._loss(self.language.read(text)[1], delta[text.owners, :-1], targets)

    def _text_loss_with_external_words(self, text: Text) -> Tensor:
        """Where a sentence has a novel word of external text, copying it must also outweigh all that is generated.

        Only M_c learns from that. The LSTM would learn a state for it that no caption reaches.
        """

        def loss(previous: Tensor, outputs: Tensor, targets: Tensor) -> Tensor:
            generate = self.language.logits(previous, outputs)
            copy = (outputs.detach() * torch.tanh(self.copy(self.language.words(targets)))).sum(1)  # Eq. 7, delta 1
            of_copying = self.text_copy_weights[targets] * softplus(generate.detach().logsumexp(1) - copy)
            return cross_entropy(generate, targets, reduction="sum") + of_copying.sum()

        return sum_in_chunks(loss, len(self.generated), *self.language.read(text), text.targets)

    def _loss(self, *per_token: Tensor, with_novel: bool = True) -> Tensor:
        def loss(outputs: Tensor, delta: Tensor, targets: Tensor) -> Tensor:
            return -torch.logaddexp(*self._of_targets(outputs, delta, targets, with_novel)).sum()  # Eq. 9

        return sum_in_chunks(loss, len(self.generated) + len(self.copied), *per_token)

    def _branches(self, outputs: Tensor, delta: Tensor, with_novel: bool = True) -> tuple[Tensor, Tensor]:
        """Eq. 8's terms as logs, before its normaliser.

        Returns:
            The generative branch's (tokens, padded vocabulary), normalised among themselves, and the copy branch's
            (tokens, copy words).
        """
        words, copy_words = len(self.generated), len(self.copied)
        log_lambda, log_rest = self.log_lambdas
        if self.gate is not None:
            opening = self.gate(outputs)
            log_lambda, log_rest = logsigmoid(opening), logsigmoid(-opening)
        # A word of one vocabulary has weight 1 there; only a word of both is shared out by lambda.
        generate_weight = torch.where(self.generated, torch.where(self.copy_column >= 0, log_lambda, 0.0), -torch.inf)
        copy_weight = torch.where(self.generated[self.copied], log_rest.clamp(min=_NEVER), 0.0)
        if not with_novel:
            generate_weight = generate_weight.masked_fill(self.unpaired_words, -torch.inf)
            copy_weight = copy_weight.masked_fill(self.unpaired_words[self.copied], _NEVER)
        bias = pad(pad(generate_weight, (0, 1), value=_ANCHOR), (0, aligned(words + 1) - words - 1), value=-torch.inf)
        generative = self.language.scores(outputs, self.language.generate, bias).float().log_softmax(1)  # Eq. 6
        keys = torch.tanh(aligned_linear(self.language.words(self.copied), self.copy.weight))
        copy = (outputs @ padded(keys, aligned(copy_words), keys.shape[1]).T)[:, :copy_words] * delta  # Eq. 7
        return generative, copy + copy_weight

    def _per_token(self, images: Images, text: Text) -> tuple[Tensor, Tensor, Tensor]:
        """For each token: the LSTM's output, delta and the target."""
        return self.language.read(text, self._image(images))[1], self._delta(images)[text.owners], text.targets

    def _of_targets(
        self, outputs: Tensor, delta: Tensor, targets: Tensor, with_novel: bool = True
    ) -> tuple[Tensor, Tensor]:
        """(tokens,) log-probabilities of generating and of copying each target."""
        generative, copy = self._branches(outputs, delta, with_novel)
        # In one call, since the backward pass of each fills an array of all scores.
        of_target, anchor = generative.gather(1, pad(targets[:, None], (0, 1), value=len(self.generated))).split(1, 1)
        share, by_copy = _normalised(anchor, copy)
        column = self.copy_column[targets, None]
        copied = by_copy.gather(1, column.clamp(min=0)).masked_fill(column < 0, -torch.inf)
        return (of_target + share)[:, 0], copied[:, 0]


def _normalised(anchor: Tensor, copy: Tensor) -> tuple[Tensor, Tensor]:
    """Under Eq. 8's one normaliser K, the logs of the generative branch's share (tokens, 1) and of the copy terms.

    `anchor` (tokens, 1) is the anchor's log-probability within the generative branch.
    """
    generative_sum = _ANCHOR - anchor
    normaliser = torch.logaddexp(generative_sum, copy.logsumexp(1, keepdim=True))
    return generative_sum - normaliser, copy - normaliser


def _word_tables(setup: Setup, settings: LstmCSettings) -> dict[str, Tensor]:
    """Which words each branch may say, as the buffers that `LstmC` describes."""
    vocabulary = setup.vocabulary
    in_pairs, in_text = torch.tensor(vocabulary.paired_counts > 0), torch.tensor(vocabulary.text_counts > 0)
    novel = torch.zeros_like(in_pairs)
    novel[vocabulary.novel] = True
    # The generative branch learns such a word in sentences unlike any caption, so it is left to the copy branch.
    only_external = novel & in_text & torch.tensor(usable_counts(settings, vocabulary) == 0)
    generated = in_pairs | (in_text & ~only_external) if settings.novel_words == "both" else in_pairs.clone()
    generated[: len(SPECIAL)] = True
    detected = torch.tensor(setup.detected_words, dtype=torch.long)
    left_out = FUNCTION_WORDS if settings.copy_words == "content" else ()
    can_be_copied = [vocabulary.words[word] not in left_out for word in setup.detected_words]
    detector_column = torch.arange(len(detected))[can_be_copied]
    copied = detected[detector_column]
    unpaired = novel & ~in_pairs
    column = torch.full((len(vocabulary),), -1).index_put((copied,), torch.arange(len(copied)))
    taught = only_external & (column >= 0)
    share = vocabulary.text_counts[taught.numpy()].sum() / max(1, vocabulary.text_counts.sum())
    return {
        "copied": copied,
        "detector_column": detector_column,
        "generated": generated,
        "unpaired_words": unpaired,
        "copy_column": column,
        "text_copy_weights": taught * (float(_EXTERNAL_SHARE / share) if share else 0.0),
    }

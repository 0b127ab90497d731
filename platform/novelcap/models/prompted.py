"""A pretrained causal language model that is prompted with an image and with the detector's words.

Its input is a few vectors made from the image, then the best-scoring words as text, then the caption. The language
model stays frozen, and LoRA teaches it to write captions that take up the prompt's words. That is copying without a
copy branch, and a new name needs no new weights, since the tokenizer can already spell it.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from novelcap.config.schema import Fraction, Settings
from novelcap.config.schema.model import ModelSettings
from novelcap.data.english import FUNCTION_WORDS
from novelcap.errors import UserError
from novelcap.models.chunks import cross_entropy
from novelcap.models.contract import Captioner, Images, Setup, State, Text
from novelcap.models.spelling import spelt_by
from novelcap.storage.weights import own_weights, set_own_weights

_NEVER = -1e4  # a logit
# The image's weights sum over hundreds of inputs, so at LoRA's rate they would jump about.
_IMAGE_RATE = 0.25


class PromptedOptions(Settings):
    name: str = "distilbert/distilgpt2"
    """A causal language model: a folder, or NAME or NAME@REVISION on the Hugging Face Hub."""
    rank: PositiveInt = 16
    """The rank of LoRA, on every linear layer but the output."""
    prefix: PositiveInt = 2
    """The vectors that stand for the image."""
    prompt: PositiveInt = 8
    """The tokens that the detector's best-scoring content words fill."""
    image_dropout: Fraction = 0.1
    """Dropout on the image's features and scores."""


class PromptedSettings(ModelSettings):
    prompted: PromptedOptions = PromptedOptions()
    """The prompted language model's own settings."""


class Prompted(Captioner):
    """A frozen language model with LoRA, which reads an image prefix and the detector's words before the caption."""

    name = "prompted"
    title = "Prompted"
    track = "closed"
    detector = "objects"
    settings_class = PromptedSettings

    # It numbers only the tokens that spell the vocabulary: their softmax is a small part of the whole one's cost.
    ids: Tensor  # (tokens,) the tokenizer's number for each
    in_pairs: Tensor  # (tokens,) whether it competes in a real pair's softmax
    columns: Tensor  # (content words,) the columns of `Images.objects` that may enter the prompt
    column_tokens: Tensor  # (content words, prompt) their spellings, padded with -1

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.own = self.settings.prompted
        self.pretrained, self.tokenizer = self.load_pretrained()
        _add_lora(self.pretrained, self.own.rank)
        spellings = spelt_by(self.tokenizer, setup.vocabulary.words)
        ids = sorted({token for tokens in spellings for token in tokens})
        self.number_of = {token: number for number, token in enumerate(ids)}
        tables = _token_tables(setup, self.spell(setup.vocabulary.words), len(ids), self.own.prompt)
        for name, value in (tables | {"ids": torch.tensor(ids)}).items():
            self.register_buffer(name, value, persistent=False)

        embedded = self._embed(torch.arange(len(ids)))
        width, self.scale = embedded.shape[1], float(embedded.detach().std())
        self.from_features = nn.Linear(setup.feature_width, self.own.prefix * width)
        self.from_scores = nn.Linear(len(setup.detected_words), self.own.prefix * width, bias=False)
        self.confidence = nn.Linear(2, width, bias=False)
        nn.init.normal_(self.confidence.weight, std=0.2)
        self.image_dropout = nn.Dropout(self.own.image_dropout)
        _refuse_without_cache(self.pretrained.base_model, embedded[None, :1], self.own.name)

    @classmethod
    def pretrained_name(cls, settings: PromptedSettings) -> str:
        return settings.prompted.name

    @classmethod
    def details(cls, settings: PromptedSettings) -> list[str]:
        return [settings.prompted.name.rstrip("/").rpartition("/")[2]]

    def spell(self, words: Sequence[str]) -> list[list[int]]:
        return [[self.number_of[token] for token in tokens] for tokens in spelt_by(self.tokenizer, words)]

    def train(self, mode: bool = True) -> "Prompted":
        super().train(mode)
        self.pretrained.eval()  # it is frozen, so its dropout would only be noise
        return self

    def rate_scale(self, parameter: str, epoch: int, epochs: int) -> float:
        return _IMAGE_RATE if parameter.startswith("from_features") else 1.0

    def start(self, images: Images) -> State:
        """The language model's cache of keys and values, which `step` and `reorder` change in place."""
        return (self.pretrained.base_model(inputs_embeds=self._prompt(images), use_cache=True).past_key_values,)

    def step(self, words: Tensor, state: State) -> tuple[Tensor, State]:
        inputs = self._embed(words)[:, None]
        outputs = self.pretrained.base_model(inputs_embeds=inputs, cache=state[0], use_cache=True)
        return self._logits(outputs.last_hidden_state[:, 0]).log_softmax(1), (outputs.past_key_values,)

    def reorder(self, state: Any, index: Tensor) -> State:
        state[0].reorder_cache(index)
        return (state[0],)

    def pair_loss(self, images: Images, text: Text) -> Tensor:
        def logits(hidden: Tensor) -> Tensor:
            return self._logits(hidden).masked_fill(~self.in_pairs, _NEVER)

        return cross_entropy(logits, len(self.ids), text.targets, self._read(images, text))

    def imagined_loss(self, images: Images, text: Text) -> Tensor:
        return cross_entropy(self._logits, len(self.ids), text.targets, self._read(images, text))

    def log_likelihoods(self, images: Images, text: Text) -> Tensor:
        return -functional.cross_entropy(self._logits(self._read(images, text)), text.targets, reduction="none")

    def with_words(self, setup: Setup, words: list[int], like: list[list[int]]) -> "Prompted":
        """A taught word enters the prompt as it is spelt. Its score moves no vector of the prefix."""
        model, weights = type(self)(setup), own_weights(self)
        column_of = {word: column for column, word in enumerate(self.setup.detected_words) if word not in words}
        padded = functional.pad(weights["from_scores.weight"], (0, 1))
        weights["from_scores.weight"] = padded[:, [column_of.get(word, -1) for word in setup.detected_words]]
        set_own_weights(model, weights)
        model.scale = self.scale
        return model

    def _embed(self, tokens: Tensor) -> Tensor:
        vectors: Tensor = self.pretrained.get_input_embeddings()(self.ids[tokens])
        return vectors

    def _prompt(self, images: Images) -> Tensor:
        """(batch, prefix + prompt, width). The words fill a fixed number of tokens, so no prompt is padded."""
        prefix = self.from_features(self.image_dropout(self.standardize(images.features)))
        prefix = prefix + self.from_scores(self.image_dropout(images.objects.sqrt()))
        best, which = images.objects[:, self.columns].topk(min(self.own.prompt, len(self.columns)))
        tokens = self.column_tokens[which].flatten(1)
        places = (tokens < 0).byte().argsort(dim=1, stable=True)[:, : min(self.own.prompt, len(self.columns))]
        scores = best.gather(1, places // self.own.prompt)
        confidence = self.confidence(torch.stack([4 * scores, scores.clamp(min=1e-3).log()], dim=2))
        words = self._embed(tokens.gather(1, places)) + self.scale * confidence
        return torch.cat([self.scale * prefix.unflatten(1, (self.own.prefix, -1)).to(words), words], dim=1)

    def _read(self, images: Images, text: Text) -> Tensor:
        """(tokens, width) the last layer's output before each target."""
        inputs = torch.cat([self._prompt(images), self._embed(text.inputs)], dim=1)
        hidden = self.pretrained.base_model(inputs_embeds=inputs, use_cache=False).last_hidden_state
        return text.real(hidden[:, -text.inputs.shape[1] :])

    def _logits(self, hidden: Tensor) -> Tensor:
        head = self.pretrained.get_output_embeddings()
        bias = None if head.bias is None else head.bias[self.ids]
        return functional.linear(hidden, head.weight[self.ids], bias).float()


def _add_lora(model: Any, rank: int) -> None:
    import peft

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it by itself for GPT-2's layers
        peft.inject_adapter_in_model(peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"), model)


@torch.no_grad()
def _refuse_without_cache(decoder: Any, token: Tensor, name: str) -> None:
    """Training would work, and then each step of a search would forget the caption so far."""
    cache = decoder(inputs_embeds=token, use_cache=True).get("past_key_values")
    if cache is None or decoder(inputs_embeds=token, cache=cache, use_cache=True).get("past_key_values") is not cache:
        raise UserError(
            f"{name} does not take back its cache of keys and values. That takes a transformer, and transformers 5.27."
        )


def _token_tables(setup: Setup, spellings: list[list[int]], tokens: int, prompt: int) -> dict[str, Tensor]:
    """The buffers that `Prompted` describes."""
    vocabulary = setup.vocabulary
    # No real pair can hold a novel word, so a token that only such words have does not count as a wrong answer there.
    unpaired = {word for word in vocabulary.novel if not vocabulary.paired_counts[word]}
    in_pairs = torch.zeros(tokens, dtype=torch.bool)
    in_pairs[[token for word, own in enumerate(spellings) if word not in unpaired for token in own]] = True
    # A form that no sentence has would only repeat its object's name in the prompt.
    known = vocabulary.text_counts + vocabulary.paired_counts > 0
    known[[forms[0] for forms in vocabulary.objects.values()]] = True
    columns = {
        column: spellings[word][:prompt]
        for column, word in enumerate(setup.detected_words)
        if known[word] and spellings[word] and vocabulary.words[word] not in FUNCTION_WORDS
    }
    padded = [own + [-1] * (prompt - len(own)) for own in columns.values()]
    return {"in_pairs": in_pairs, "columns": torch.tensor(list(columns)), "column_tokens": torch.tensor(padded)}

"""What the loop trains for a captioner: first its language model, then pairs beside unpaired data."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from novelcap.config.schema import CaptionerTraining
from novelcap.data.vocabulary import SPECIAL
from novelcap.models.contract import Captioner, GeneratingCaptioner
from novelcap.models.spelling import spelling_of
from novelcap.models.text_batch import text_batch
from novelcap.training.batches import TextMix, endless_batches, shuffled_batches
from novelcap.training.captioner_data import CaptionerData
from novelcap.training.imagination import Imagination
from novelcap.training.loop import Metrics, Task
from novelcap.training.workers import Worker

_PAIRS_FOR_COPIED_SHARE = 128


def _divisor(lengths: np.ndarray, token_weight: float | None) -> float:
    """What the summed loss of a batch of sentences is divided by."""
    return len(lengths) if token_weight is None else int(lengths.sum()) / token_weight


class LanguageTask(Task):
    """Pre-trains a language model on text alone."""

    compared_batches = 1000

    def __init__(
        self, model: nn.Module, text: TextMix, batch_size: int, worker: Worker, token_weight: float | None = None
    ) -> None:
        self.model: Any = model
        self.text, self.batch_size, self.worker, self.token_weight = text, batch_size, worker, token_weight
        self.steps_per_epoch = math.ceil(sum(text.sizes) / batch_size)

    def batches(self, rng: np.random.Generator) -> list[np.ndarray]:
        return self.text.batches(self.batch_size, rng)

    def size_of(self, batch: np.ndarray) -> int:
        return int(self.text.lengths(batch).sum())

    def losses(self, batch: np.ndarray) -> dict[str, Tensor]:
        mine = self.worker.share(batch)
        if not len(mine):
            return {}
        loss = self.model.loss(text_batch(*self.text.padded(mine), self.worker.device))
        return {"loss": loss / _divisor(self.text.lengths(batch), self.token_weight)}


class CaptionerTask(Task):
    """Each step adds the loss on a batch of pairs to the losses on whatever unpaired data the model takes."""

    model: Captioner
    compared_batches = 1000

    def __init__(
        self,
        model: Captioner,
        data: CaptionerData,
        settings: CaptionerTraining,
        worker: Worker,
        score: Callable[[Captioner], Callable[[], Metrics]],
        seed: int = 0,
    ) -> None:
        self.model, self.data, self.settings, self.worker, self.score = model, data, settings, worker, score
        self.steps_per_epoch = math.ceil(len(data.pairs) / settings.batch_size)
        self.with_text = "text" in model.unpaired and settings.text_weight > 0
        self.with_images = "images" in model.unpaired and settings.image_weight > 0
        self.loss_names = ("pair_loss",)
        if self.with_text:
            self.loss_names += ("text_loss",)
        if self.with_images:
            self.loss_names += ("paired_image_loss", "image_loss")
        if settings.imagined:
            self.imagination = Imagination(data, model.setup.vocabulary, settings.imagined, seed)
            self.loss_names += ("imagined_loss",)

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        data, settings = self.data, self.settings
        pairs = shuffled_batches(data.pairs, settings.batch_size, rng, data.captions.lengths[data.pairs])
        text = data.text.batches(settings.text_batch_size, rng, limit=len(pairs)) if self.with_text else []
        images = endless_batches(data.image_only, settings.image_batch_size, rng)
        imagined = self.imagined_batches(rng, len(pairs))
        for step, captions in enumerate(pairs):
            batch = {"pair_loss": captions}
            if self.with_text:
                batch["text_loss"] = text[step]
            if self.with_images:
                batch["paired_image_loss"] = data.caption_rows[captions]
                batch["image_loss"] = next(images) if len(data.image_only) else data.image_only
            if imagined:
                batch["imagined_loss"] = imagined[step]
            yield batch

    def imagined_batches(self, rng: np.random.Generator, count: int) -> list[np.ndarray]:
        """Each of shape (sentences, 2): an unpaired sentence, and the pair that lends it its error."""
        if not (self.settings.imagined and self.data.unpaired):
            return []
        batches = self.data.unpaired.batches(self.settings.imagined.batch_size, rng, limit=count)
        return [np.stack([batch, rng.choice(self.data.pairs, len(batch))], axis=1) for batch in batches]

    def size_of(self, batch: dict[str, np.ndarray]) -> int:
        words = self.data.captions.lengths[batch["pair_loss"]].sum()
        if self.with_text:
            words += self.data.text.lengths(batch["text_loss"]).sum()
        return int(words)

    def losses(self, batch: dict[str, np.ndarray]) -> dict[str, Tensor]:
        losses = {}
        for name, items in batch.items():
            mine = self.worker.share(items)
            if len(mine):
                losses[name] = self._loss(name, mine) / self._divisor(name, items)
        return losses

    def _divisor(self, name: str, items: np.ndarray) -> float:
        if name == "pair_loss":
            return _divisor(self.data.captions.lengths[items], self.settings.token_weight)
        if name == "text_loss":
            return _divisor(self.data.text.lengths(items), self.settings.token_weight)
        if name == "imagined_loss" and self.data.unpaired:
            return _divisor(self.data.unpaired.lengths(items[:, 0]), self.settings.token_weight)
        return len(items)

    def _loss(self, name: str, items: np.ndarray) -> Tensor:
        data, device = self.data, self.worker.device
        if name == "pair_loss":
            images = data.images(data.caption_rows[items])
            if isinstance(self.model, GeneratingCaptioner):
                return self.model.pair_loss(images, self.model.tokenize([data.written[item] for item in items]))
            return self.model.pair_loss(images, self._text(*data.captions.padded(items)))
        if name == "imagined_loss":
            assert self.settings.imagined and data.unpaired
            words, real = data.unpaired.padded(items[:, 0])
            loss = self.model.imagined_loss(self.imagination(words, items[:, 1]), self._text(words, real))
            return self.settings.imagined.weight * loss
        if name == "text_loss":
            return self.settings.text_weight * self.model.text_loss(self._text(*data.text.padded(items)))
        return self.settings.image_weight * self.model.image_loss(
            data.images(items), data.image_words.dense(items, device)
        )

    def _text(self, words: np.ndarray, real: np.ndarray) -> Any:
        """Unpaired text is stored encoded, so a `GeneratingCaptioner` gets it without the unknown words."""
        if not isinstance(self.model, GeneratingCaptioner):
            return spelling_of(self.model).text(words, real, self.worker.device)
        vocabulary = self.model.setup.vocabulary
        return self.model.tokenize([vocabulary.decode(row[row >= len(SPECIAL)]) for row in words])

    def rate_scale(self, parameter: str, epoch: int, epochs: int) -> float:
        return self.model.rate_scale(parameter, epoch, epochs)

    def validate(self, epoch: int, epochs: int) -> tuple[nn.Module, Callable[[], Metrics]]:
        finished = self.model.finished()
        score = self.score(finished) if self.model.selectable(epoch, epochs) else dict
        copied = self._copied_share(finished)

        def metrics() -> Metrics:
            values = score()
            if self.settings.keep == "last" and epoch < epochs - 1:
                values.pop("selection", None)
            return values | copied

        return finished, metrics

    @torch.no_grad()
    def _copied_share(self, model: Captioner) -> dict[str, float]:
        """How much of the words' probability is copied, on the same few pairs each time. Near 0, copying is idle."""
        if type(model).copy_shares is Captioner.copy_shares:
            return {}
        data = self.data
        pairs = data.pairs[:: math.ceil(len(data.pairs) / _PAIRS_FOR_COPIED_SHARE)]
        text = self._text(*data.captions.padded(pairs))
        shares = model.eval().copy_shares(data.images(data.caption_rows[pairs]), text)
        return {} if shares is None else {"copied_share": 100 * shares.float().mean().item()}

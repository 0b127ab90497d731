"""Self-critical training: a sampled caption that scores above its image's other samples becomes more likely.

Rewards on the pairs alone would teach a model to drop the novel words, which no pair has. So the loss on imagined
inputs goes on beside them, if the job has one.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from novelcap.config.schema import Decode, SelfCritical
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import END
from novelcap.decoding.greedy import greedy
from novelcap.decoding.rules import Rules
from novelcap.devices import to_device
from novelcap.models.spelling import spelling_of
from novelcap.training.batches import shuffled_batches
from novelcap.training.captioning import CaptionerTask
from novelcap.training.loop import Metrics, Task
from novelcap.training.rewards import CiderReward, object_f1

# The supervised loss is some tens of nats a sentence, and a sample's advantage a fraction of one.
_IMAGINED_WEIGHT = 0.1


class SelfCriticalTask(Task):
    def __init__(self, supervised: CaptionerTask, settings: SelfCritical, decoding: Decode) -> None:
        """`supervised` is the model's first training. `decoding` holds the rules that samples obey."""
        self.supervised, self.settings, self.model = supervised, settings, supervised.model
        self.data = data = supervised.data
        setup = supervised.model.setup
        self.cider = CiderReward(data.captions, data.caption_rows, data.pairs)
        self.rows = np.array(sorted(self.cider.references))
        if settings.f1_weight:
            self.rows = np.concatenate([self.rows, data.image_only])
        self.object_of = {
            word: number for number, forms in enumerate(setup.vocabulary.objects.values()) for word in forms
        }
        self.rules = Rules(decoding.model_copy(update={"temperature": 1.0}), supervised.model, supervised.worker.device)
        self.steps_per_epoch = math.ceil(len(self.rows) / settings.batch_size)
        # The shortfall has no gradient. It is there to be logged, as 1 less the samples' mean reward.
        self.loss_names = (
            "policy_loss",
            "reward_shortfall",
            *(["imagined_loss"] if supervised.settings.imagined else []),
        )

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        images = shuffled_batches(self.rows, self.settings.batch_size, rng)
        imagined = self.supervised.imagined_batches(rng, len(images))
        for step, rows in enumerate(images):
            yield rows, {"imagined_loss": imagined[step]} if imagined else {}

    def losses(self, batch: tuple[np.ndarray, dict[str, np.ndarray]]) -> dict[str, Tensor]:
        (rows, unpaired), count = batch, self.settings.samples
        losses = {name: _IMAGINED_WEIGHT * loss for name, loss in self.supervised.losses(unpaired).items()}
        mine = self.supervised.worker.share(rows)
        if not len(mine):
            return losses
        model, device, longest = self.supervised.model, self.supervised.worker.device, self.rules.settings.max_words
        images = self.supervised.data.images(mine.repeat(count))
        # Without dropout, so that the gradient is of the very model that drew the samples.
        _without_dropout(model)
        with torch.no_grad():
            draws = 1 - torch.rand(len(mine), count, self.rules.steps, device=device)
            drawn, _ = greedy(model, self.data.images(mine), self.rules, draws)
        torch.clear_autocast_cache()  # it now holds bf16 copies of the weights that pass no gradient back
        samples = self.rules.tree.words(drawn.flatten(0, 1))
        rewards = self._rewards(mine.repeat(count), samples).reshape(len(mine), count)
        advantages = (rewards - rewards.mean(1, keepdims=True)) * count / (count - 1)
        text = spelling_of(model).text(*Sentences.of(samples, longest).padded(np.arange(len(samples))), device)
        weights = to_device(advantages.ravel().astype(np.float32), device)[text.owners]
        losses["policy_loss"] = -(weights * model.log_likelihoods(images, text)).sum() / (len(rows) * count)
        losses["reward_shortfall"] = torch.tensor(float((1 - rewards).sum()) / (len(rows) * count), device=device)
        model.train()
        return losses

    def validate(self, epoch: int, epochs: int) -> tuple[torch.nn.Module, Callable[[], Metrics]]:
        return self.model, self.supervised.score(self.supervised.model)

    def _rewards(self, rows: np.ndarray, samples: list[list[int]]) -> np.ndarray:
        """For each sample, whose image is the row in the same place."""
        shown = [self._objects_in(self.supervised.data.image_words.sets[row]) for row in rows.tolist()]
        f1 = np.array(list(map(object_f1, map(self._objects_in, samples), shown)))
        ciders = self.cider.scores(rows, [[*sample, END] for sample in samples])
        return np.asarray(ciders + self.settings.f1_weight * f1)

    def _objects_in(self, words: list[int]) -> set[int]:
        return {self.object_of[word] for word in words if word in self.object_of}


def _without_dropout(model: torch.nn.Module) -> None:
    """Not `eval`, in which cuDNN's recurrent layers give no gradient."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.eval()

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from novelcap.config.schema import Training
from novelcap.data.sentences import Sentences
from novelcap.training.batches import TextMix, shuffled_batches
from novelcap.training.loop import WEIGHTS, Diverged, Observer, Task, best_epoch, fit, learning_rate
from novelcap.training.workers import Worker


class Regression(Task):
    steps_per_epoch = 4

    def __init__(self, selection=()):
        torch.manual_seed(0)
        self.model = torch.nn.Sequential(torch.nn.Dropout(0.3), torch.nn.Linear(3, 1))
        self.inputs, self.selection, self.weights = torch.randn(16, 3), selection, []

    def batches(self, rng):
        return shuffled_batches(np.arange(16), 4, rng)

    def losses(self, batch):
        return {"loss": (self.model(self.inputs[batch]) - 1).square().mean()}

    def validate(self, epoch, epochs):
        self.weights.append(self.model[1].weight.detach().clone())
        return self.model, {"selection": self.selection[epoch]} if self.selection else {}


def train(task, folder, observer=None, patience=None, **settings):
    worker = Worker(device=torch.device("cpu"))
    return fit(
        task, Training(**{"epochs": 5, "rate": 0.05} | settings), folder, 0, worker, observer or Observer(), patience
    )


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_a_resumed_training_ends_with_the_same_bits(tmp_path, optimizer):
    whole = train(Regression(), tmp_path / "whole", optimizer=optimizer)

    def die(done, total):
        if done == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(Regression(), tmp_path / "cut", Observer(on_step=die), optimizer=optimizer)
    resumed = Regression()
    assert train(resumed, tmp_path / "cut", optimizer=optimizer) == whole
    assert len(resumed.weights) == 3
    torch.testing.assert_close(*(load_file(tmp_path / name / WEIGHTS) for name in ("cut", "whole")), rtol=0, atol=0)


def test_it_stops_early_and_keeps_the_first_best_epoch(tmp_path):
    task = Regression(selection=[1, 3, 3, 2, 9])
    history = train(task, tmp_path, patience=2)
    assert (len(history), best_epoch(history)) == (4, 1)
    assert load_file(tmp_path / WEIGHTS)["1.weight"].equal(task.weights[1])


def test_max_steps_cuts_the_last_epoch(tmp_path):
    steps = []
    train(Regression(), tmp_path, Observer(on_step=lambda *step: steps.append(step)), max_steps=6)
    assert steps == [(done, 6) for done in range(1, 7)]


def test_a_loss_that_explodes_is_an_error(tmp_path):
    with pytest.raises(Diverged, match="Lower the rate"):
        train(Regression(), tmp_path, optimizer="sgd", rate=1e30, clip=None)


def test_schedules():
    halving = Training(rate=0.01, schedule="step", step_every=20)
    assert [learning_rate(halving, step, 100) for step in (0, 19, 20, 45)] == [0.01, 0.01, 0.005, 0.0025]
    assert learning_rate(Training(rate=0.01), 50, 100) == pytest.approx(0.005)


def test_a_corpus_weight_is_its_passes_in_an_epoch():
    mix = TextMix([Sentences.of([[5]] * 10, 20), Sentences.of([[6, 7]] * 100, 20)], [2.0, 0.3])
    batches = mix.batches(8, np.random.default_rng(0))
    counts = np.bincount(np.concatenate(batches), minlength=110)
    assert counts[:10].tolist() == [2] * 10
    assert (counts[10:].sum(), counts[10:].max()) == (30, 1)
    words, real = mix.padded(np.array([3, 50]))
    assert (words.tolist(), real.sum(1).tolist()) == ([[5, 0, 0], [6, 7, 0]], [2, 3])
    assert [len(batch) for batch in mix.batches(8, np.random.default_rng(0), limit=20)] == [8] * 20


def test_a_cut_sentence_has_no_end_token():
    sentences = Sentences.of([[5, 6, 7, 8], [5, 6, 7]], 3)
    assert (sentences.words.tolist(), sentences.lengths.tolist()) == ([5, 6, 7, 5, 6, 7, 0], [3, 4])

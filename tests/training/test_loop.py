import threading

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from novelcap.config.schema import Training
from novelcap.data.sentences import Sentences
from novelcap.storage.weights import load_weights
from novelcap.training import loop
from novelcap.training.batches import TextMix, shuffled_batches
from novelcap.training.loop import CHECKPOINT, WEIGHTS, Diverged, Observer, Task, best_epoch, fit, learning_rate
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
        return self.model, lambda: {"selection": self.selection[epoch]} if self.selection else {}


def train(task, folder, observer=None, patience=None, **settings):
    worker = Worker(device=torch.device("cpu"))
    return fit(
        task, Training(**{"epochs": 5, "rate": 0.05} | settings), folder, 0, worker, observer or Observer(), patience
    )


def interrupt(folder, at, task=None, **settings):
    def die(done, total):
        if done == at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(task or Regression(), folder, Observer(on_step=die), **settings)


def steps_into(steps):
    return Observer(on_step=lambda done, total: steps.append(done))


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize(("stretch", "cut_at", "resumed_at"), [(500, 10, 9), (3, 12, 12), (1, 3, 3)])
def test_a_resumed_training_ends_with_the_same_bits(tmp_path, monkeypatch, optimizer, stretch, cut_at, resumed_at):
    monkeypatch.setattr(loop, "STRETCH", stretch)
    whole = train(Regression(), tmp_path / "whole", optimizer=optimizer)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    interrupt(tmp_path / "cut", cut_at, optimizer=optimizer)
    steps = []
    assert train(Regression(), tmp_path / "cut", steps_into(steps), optimizer=optimizer) == whole
    assert steps == list(range(resumed_at, 21))
    torch.testing.assert_close(*(load_file(tmp_path / name / WEIGHTS) for name in ("cut", "whole")), rtol=0, atol=0)


@pytest.mark.parametrize("name", [CHECKPOINT, WEIGHTS])
def test_a_cut_file_makes_it_start_again(tmp_path, name):
    selection = [9, 1, 1, 1, 1]
    interrupt(tmp_path, 10, Regression(selection))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-4])
    task = Regression(selection)
    assert len(train(task, tmp_path)) == len(task.weights) == 5
    assert load_file(tmp_path / WEIGHTS)["1.weight"].equal(task.weights[0])


class Tied(Regression):
    def __init__(self):
        super().__init__()
        self.model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3))
        self.model[1].weight = self.model[0].weight


def test_tied_weights_are_saved_resumed_and_loaded(tmp_path):
    whole, resumed, loaded = Tied(), Tied(), Tied().model
    train(whole, tmp_path / "whole")
    interrupt(tmp_path / "cut", 10, Tied())
    train(resumed, tmp_path / "cut")
    load_weights(loaded, tmp_path / "cut" / WEIGHTS)
    assert loaded[0].weight is loaded[1].weight
    torch.testing.assert_close(loaded.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_it_stops_early_and_keeps_the_first_best_epoch(tmp_path):
    task = Regression(selection=[1, 3, 3, 2, 9])
    history = train(task, tmp_path, patience=2)
    assert (len(history), best_epoch(history)) == (4, 1)
    assert load_file(tmp_path / WEIGHTS)["1.weight"].equal(task.weights[1])


def test_the_next_epoch_trains_while_one_is_scored_and_the_kept_weights_are_that_epochs(tmp_path):
    task, went_on = Regression(selection=[9, 1, 1, 1, 1]), threading.Event()
    validate = task.validate

    def validate_slowly(epoch, epochs):
        model, score = validate(epoch, epochs)
        return model, lambda: went_on.wait(60) and score()

    task.validate = validate_slowly
    history = train(task, tmp_path, Observer(on_step=lambda done, total: done == 7 and went_on.set()))
    assert history == train(Regression(task.selection), tmp_path / "plain")
    assert load_file(tmp_path / WEIGHTS)["1.weight"].equal(task.weights[0])


def test_parameters_that_are_treated_alike_share_a_group():
    named = dict(torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(3))).named_parameters())
    scales = {name: (0.1 if name == "2.weight" else 1.0,) for name in named}
    groups = loop.make_optimizer(named, Training(weight_decay=0.1), scales).param_groups
    found = [(len(group["params"]), group["weight_decay"], group["scales"]) for group in groups]
    assert found == [(2, 0.1, (1.0,)), (3, 0.0, (1.0,)), (1, 0.1, (0.1,))]


def test_max_steps_cuts_the_last_epoch(tmp_path):
    steps = []
    train(Regression(), tmp_path, Observer(on_step=lambda *step: steps.append(step)), max_steps=6)
    assert steps == [(done, 6) for done in range(1, 7)]


@pytest.mark.parametrize(("rate", "message"), [(1e30, "became NaN or infinite"), (1e3, "exploded from")])
def test_divergence_is_an_error_before_the_epoch_ends(tmp_path, monkeypatch, rate, message):
    monkeypatch.setattr(loop, "STRETCH", 2)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(Diverged, match=f"{message}.* by step 2, in epoch 1. Lower the rate"):
        train(Regression(), tmp_path, optimizer="sgd", rate=rate, clip=None)
    assert not (tmp_path / CHECKPOINT).exists()


def test_schedules():
    halving = Training(rate=0.01, schedule="step", step_every=20)
    assert [learning_rate(halving, step, 100) for step in (0, 19, 20, 45)] == [0.01, 0.01, 0.005, 0.0025]
    warming = Training(rate=0.01, schedule="constant", warm_up=3)
    assert [learning_rate(warming, step, 100) for step in (0, 1, 3, 9)] == [0.0025, 0.005, 0.01, 0.01]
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

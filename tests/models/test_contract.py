import pytest
import torch

from helpers import CPU, small_batch, small_model
from novelcap import Captioner
from novelcap.config.schema import Decode
from novelcap.data.vocabulary import START
from novelcap.decoding.decode import decode
from novelcap.models.contract import Images
from novelcap.models.registry import kinds_without_download
from novelcap.models.saved_captioner import describe_captioner, load_captioner
from novelcap.storage.weights import save_weights

KINDS = kinds_without_download()
LSTMS = [kind for kind in KINDS if kind != "transformer"]
VARIANTS = [{"kind": kind, "words": words} for kind in LSTMS for words in ("one_hot", "glove", "one_hot+glove")]
VARIANTS += [{"kind": "lstm_c", "gate": "learnt"}, {"kind": "transformer"}]


@pytest.fixture(params=VARIANTS, ids=lambda settings: "-".join(settings.values()))
def model(request, tmp_path):
    return small_model(tmp_path, **request.param)


def test_a_step_is_a_distribution_that_depends_on_the_image(model):
    images, _ = small_batch(model)
    scores, _ = model.step(torch.full((4,), START), model.start(images))
    assert scores.shape == (4, len(model.setup.vocabulary))
    torch.testing.assert_close(scores.exp().sum(1), torch.ones(4))
    assert not torch.allclose(scores[0], scores[1])


def test_the_training_loss_is_the_sum_over_steps(model):
    batch = small_batch(model, [["a", "dog"], ["the", "cat", "on", "a", "bed"], ["grass"]])
    torch.testing.assert_close(
        model.pair_loss(*batch), -Captioner.log_likelihoods(model, *batch).sum(), rtol=1e-4, atol=1e-4
    )


def test_reordering_the_state_reorders_the_scores(model):
    images, text = small_batch(model)
    _, state = model.step(text.inputs[:, 0], model.start(images))
    index = torch.tensor([2, 2, 0])
    reordered, _ = model.step(text.inputs[index, 1], model.reorder(state, index))
    torch.testing.assert_close(reordered, model.step(text.inputs[:, 1], state)[0][index])


def test_it_learns_its_pairs(model):
    model.begin_paired_training()
    batch = small_batch(model)
    optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], 0.05)
    before = model.pair_loss(*batch).item()
    for _ in range(30):
        optimizer.zero_grad()
        model.pair_loss(*batch).backward()
        optimizer.step()
    assert model.pair_loss(*batch) < before / 2


@pytest.mark.parametrize("method", ["greedy", "sample", "beam", "constrained"])
def test_saving_keeps_its_captions(model, tmp_path, method):
    images, _ = small_batch(model)
    settings, detected = Decode(method=method, max_words=6, samples=3), torch.tensor([[0.9, 0.0]] * 4)
    describe_captioner(model.setup, tmp_path)
    save_weights(model, tmp_path / "weights.safetensors")
    captions = decode(model, images, settings, detected)
    assert decode(load_captioner(tmp_path, model.setup.vocabulary, CPU), images, settings, detected) == captions
    assert not any("<" in caption.text for caption in captions)
    assert method != "constrained" or all("zebra" in caption.words for caption in captions)


def test_selecting_images_selects_all_that_they_hold():
    images = Images(torch.rand(3, 2), torch.rand(3, 4), regions=torch.rand(3, 5, 2))
    chosen = images.select(torch.tensor([2, 0]))
    for name in ("features", "objects", "regions"):
        assert getattr(chosen, name).equal(getattr(images, name)[[2, 0]])
    assert chosen.pixels is None

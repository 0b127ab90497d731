import math
from dataclasses import replace

import pytest
import torch
from safetensors.numpy import load_file, save_file
from torch.utils.flop_counter import FlopCounterMode

from helpers import small_batch, small_model
from novelcap.data.vocabulary import START, Vocabulary


def equation_8(model, features, delta, prefix):
    """The paper's Eq. 3 to 8 for one image, a word at a time, sharing no code with the model."""
    weights = {name: tensor.double() for name, tensor in model.state_dict().items()}
    settings, vocabulary = model.setup.settings, model.setup.vocabulary
    vectors = torch.cat([weights["language.words.embedding"], weights["language.words.glove"]], dim=1)
    inputs = [weights["image_input.weight"] @ features.double()]
    inputs += [weights["language.word_input.weight"] @ vectors[word] for word in prefix]
    h = c = torch.zeros(settings.hidden, dtype=torch.double)
    for x in inputs:
        gates = weights["language.lstm.weight_ih_l0"] @ x + weights["language.lstm.weight_hh_l0"] @ h
        i, f, g, o = (gates + weights["language.lstm.bias_ih_l0"] + weights["language.lstm.bias_hh_l0"]).chunk(4)
        c = g.tanh() * i.sigmoid() + c * f.sigmoid()
        h = c.tanh() * o.sigmoid()

    not_generated = {"okapi"} if settings.novel_words == "both" else {"okapi", "zebra"}
    terms, cases = [], set()
    for word, name in enumerate(vocabulary.words):
        generate = math.exp(vectors[word] @ weights["language.generate.weight"] @ h)
        if word not in model.setup.detected_words:
            terms.append(generate)
            cases.add("generated")
            continue
        score = delta[model.setup.detected_words.index(word)].double()
        copy = math.exp((weights["copy.weight"] @ vectors[word]).tanh() @ h * score)
        if name in not_generated:
            terms.append(copy)
            cases.add("copied")
        else:
            terms.append(settings.lambda_ * generate + (1 - settings.lambda_) * copy)
            cases.add("both")
    assert cases == {"generated", "copied", "both"}
    return torch.tensor(terms) / sum(terms)


@pytest.mark.parametrize("novel_words", ["both", "copy_only"])
@pytest.mark.parametrize("value", [0.0, 0.2, 1.0])
def test_steps_follow_equation_8(tmp_path, value, novel_words):
    model = small_model(tmp_path, **{"lambda": value, "novel_words": novel_words})
    images, _ = small_batch(model)
    images.objects[0] = 0  # an undetected word gets exp(0), not zero
    prefix, state = [START, *model.setup.vocabulary.encode(["a", "zebra"])], model.start(images)
    for length, word in enumerate(prefix, 1):
        scores, state = model.step(torch.full((4,), word), state)
        assert scores.isfinite().all()
        torch.testing.assert_close(scores.exp().sum(1), torch.ones(4))
        for image in range(4):
            expected = equation_8(model, images.features[image], images.objects[image], prefix[:length])
            torch.testing.assert_close(scores[image].exp(), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_the_ends_of_lambda_have_finite_gradients(tmp_path, value):
    model = small_model(tmp_path, **{"lambda": value})
    loss = model.pair_loss(*small_batch(model))
    loss.backward()
    assert loss.isfinite()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(("value", "share_of_dog"), [(0.0, 1.0), (1.0, 0.0)])
def test_copy_shares_by_word_case(tmp_path, value, share_of_dog):
    model = small_model(tmp_path, **{"lambda": value})
    shares = model.copy_shares(*small_batch(model, [["a", "dog", "okapi"]]))
    assert shares.tolist() == [0.0, share_of_dog, 1.0, 0.0]


def test_an_untrained_gate_is_the_fixed_lambda(tmp_path):
    fixed = small_model(tmp_path, **{"lambda": 0.3})
    gated = type(fixed)(small_model(tmp_path, **{"lambda": 0.3, "gate": "learnt"}).setup).eval()
    gated.load_state_dict(fixed.state_dict(), strict=False)
    batch = small_batch(fixed)
    torch.testing.assert_close(gated.pair_loss(*batch), fixed.pair_loss(*batch))


@pytest.mark.parametrize("borrow", ["embedding", "whole"])
def test_a_word_without_text_borrows_from_seen_nouns(tmp_path, borrow):
    model = small_model(tmp_path, borrow=borrow, neighbours=2)
    vocabulary, before = model.setup.vocabulary, model.language.words.table().detach().clone()
    model.begin_paired_training()
    okapi, after = vocabulary.index["okapi"], model.language.words.table()
    donors = vocabulary.nearest(okapi, vocabulary.encode(["dog", "cat", "grass", "bed"]), 2)
    width = 6 if borrow == "embedding" else 11
    torch.testing.assert_close(after[okapi, :width], before[donors, :width].mean(0))
    assert after[okapi, width:].equal(before[okapi, width:])
    assert after[vocabulary.index["zebra"]].equal(before[vocabulary.index["zebra"]])
    assert not after.requires_grad


def test_function_words_can_be_left_to_the_generative_branch(tmp_path):
    model = small_model(tmp_path, **{"lambda": 0.0, "copy_words": "content"})
    images, text = small_batch(model, [["dog", "on", "zebra"]])
    assert model.copy_shares(images, text).tolist() == [1.0, 0.0, 1.0, 0.0]
    before = model.pair_loss(images, text)
    images.objects[0, 2] = 1 - images.objects[0, 2]  # on
    assert model.pair_loss(images, text) == before
    images.objects[0, 3] = 1 - images.objects[0, 3]  # zebra
    assert model.pair_loss(images, text) != before


def test_novel_words_can_be_left_out_of_the_pairs_softmax(tmp_path):
    model = small_model(tmp_path, novel_in_pairs=False)
    images, text = small_batch(model, [["a", "dog"]])
    state, expected = model.start(images), 0
    for previous, target in zip(text.inputs[0], text.targets, strict=True):
        scores, state = model.step(previous[None], state)
        expected -= scores[0, target] - torch.log1p(-scores[0, model.setup.vocabulary.novel].exp().sum())
    torch.testing.assert_close(model.pair_loss(images, text), expected)
    # An imagined sentence does hold novel words.
    assert model.imagined_loss(*small_batch(model, [["a", "zebra"]])).isfinite()


@pytest.mark.parametrize("novel_words", ["both", "copy_only"])
def test_the_text_loss_can_train_the_copy_branch(tmp_path, novel_words):
    def copy_gradient(branches):
        model = small_model(tmp_path, text_branches=branches, novel_words=novel_words)
        model.text_loss(small_batch(model, [["a", "zebra", "on", "grass"], ["the", "bed"]])[1]).backward()
        return model.copy.weight.grad

    assert copy_gradient("generative") is None
    gradient = copy_gradient("both")
    assert gradient.isfinite().all() and gradient.any()


@pytest.mark.parametrize("frozen", [True, False])
def test_the_learnt_embedding_can_go_on_training(tmp_path, frozen):
    model = small_model(tmp_path, freeze_words=frozen)
    model.begin_paired_training()
    model.pair_loss(*small_batch(model)).backward()
    assert (model.language.words.embedding.grad is None) == frozen


def with_okapi_in_a_corpus(tmp_path, **settings):
    model = small_model(tmp_path, borrow="whole", neighbours=2, **settings)
    vocabulary = model.setup.vocabulary
    for counts in (vocabulary.text_counts, vocabulary.external_counts):
        counts[vocabulary.encode(["okapi", "zebra"])] += 100
    return type(model)(model.setup).eval()


@pytest.mark.parametrize("external_words", ["borrow", "own"])
def test_a_word_of_external_text_alone_borrows_its_vector_and_is_copied(tmp_path, external_words):
    model = with_okapi_in_a_corpus(tmp_path, external_words=external_words, novel_words="both")
    borrows = external_words == "borrow"
    okapi, zebra = model.setup.vocabulary.encode(["okapi", "zebra"])
    before = model.language.words.table().detach().clone()
    model.begin_paired_training()
    assert (model.language.words.table() != before).any(1).nonzero().flatten().tolist() == [okapi] * borrows
    images, text = small_batch(model, [["a", "okapi", "on", "zebra"]])
    shares = model.copy_shares(images, text)
    assert (shares[1] == 1) == borrows and shares[3] < 1 and model.generated[zebra]
    model.text_loss(text).backward()
    assert (model.copy.weight.grad is not None) == borrows


def test_copying_a_word_of_external_text_trains_the_copy_weights_alone(tmp_path):
    model = with_okapi_in_a_corpus(tmp_path)
    model.begin_paired_training()

    def added_gradients(sentence):
        text = small_batch(model, [sentence])[1]
        weights = {name: each for name, each in model.named_parameters() if each.requires_grad}
        added = model.text_loss(text) - model.language.loss(text)
        found = torch.autograd.grad(added, list(weights.values()), materialize_grads=True)
        return [name for name, each in zip(weights, found, strict=True) if each.abs().max() > 1e-5]

    assert added_gradients(["a", "okapi", "on", "grass"]) == ["copy.weight"]
    assert added_gradients(["a", "zebra", "on", "grass"]) == []
    counts = model.setup.vocabulary.text_counts
    assert model.text_copy_weights.numpy() @ counts == pytest.approx(0.1 * counts.sum())


def test_a_model_stored_without_external_counts_generates_as_it_was_trained_to(tmp_path):
    trained = with_okapi_in_a_corpus(tmp_path, external_words="own")
    trained.setup.vocabulary.save(tmp_path)
    arrays = load_file(tmp_path / "vocabulary.safetensors")
    del arrays["external_counts"]
    save_file(arrays, tmp_path / "vocabulary.safetensors")
    loaded = type(trained)(replace(small_model(tmp_path).setup, vocabulary=Vocabulary.load(tmp_path))).eval()
    loaded.load_state_dict(trained.state_dict())
    batch = small_batch(trained, [["a", "okapi"]])
    assert loaded.log_likelihoods(*batch).equal(trained.log_likelihoods(*batch))


def test_folding_the_projection_into_the_table_changes_no_loss_or_gradient(tmp_path):
    """A batch of many more tokens than words is folded, and a sentence alone is not."""
    model = small_model(tmp_path, embedding=40)
    sentence, parameters = [["a", "dog", "on", "grass"]], list(model.language.parameters())
    outcomes, operations = [], []
    for copies in (1, 50):
        with FlopCounterMode(display=False) as counter:
            loss = model.text_loss(small_batch(model, sentence * copies)[1]) / copies
        outcomes.append([loss, *torch.autograd.grad(loss, parameters)])
        operations.append(counter.get_total_flops() / copies)
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-5)
    assert operations[1] < 0.8 * operations[0]


def test_the_padded_table_is_kept_only_while_it_cannot_change(tmp_path):
    words = small_model(tmp_path).language.words.requires_grad_(False)
    kept = words.padded_table()
    assert kept.shape == (16, 16) and words.padded_table() is kept
    words.load_state_dict({name: 2 * tensor for name, tensor in words.state_dict().items()})
    assert words.padded_table().equal(2 * kept)
    assert words.requires_grad_().padded_table().requires_grad

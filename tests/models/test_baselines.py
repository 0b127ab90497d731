import pytest
import torch

from helpers import small_batch, small_model
from novelcap.data.vocabulary import START


def test_lrcn_cannot_say_a_word_that_no_pair_has(tmp_path):
    model = small_model(tmp_path, kind="lrcn")
    scores, _ = model.step(torch.full((4,), START), model.start(small_batch(model)[0]))
    assert scores[:, model.setup.vocabulary.novel].exp().max() < 1e-15


@pytest.mark.parametrize("transfer", ["direct", "delta"])
def test_dcc_transfer(tmp_path, transfer):
    model = small_model(tmp_path, kind="dcc", dcc={"transfer": transfer})
    vocabulary, before = model.setup.vocabulary, {name: value.clone() for name, value in model.state_dict().items()}
    new = vocabulary.index["zebra"]
    seen = vocabulary.nearest(new, vocabulary.encode(["dog", "cat"]), 1)[0]
    after = model.finished().state_dict()

    for part in ("weight", "bias"):
        tuned, pretrained = before[f"from_language.{part}"], before[f"language.output.{part}"]
        expected = tuned[seen] if transfer == "direct" else pretrained[new] + tuned[seen] - pretrained[seen]
        torch.testing.assert_close(after[f"from_language.{part}"][new], expected)
        assert after[f"from_language.{part}"][seen].equal(tuned[seen])
    column, old, image = model.setup.detected_words.index, before["from_image.weight"], after["from_image.weight"]
    assert image[new, column(new)] == old[seen, column(seen)]
    assert image[new, column(seen)] == image[seen, column(new)] == 0
    assert image[new, column(vocabulary.index["on"])] == old[seen, column(vocabulary.index["on"])]
    assert {"new": "zebra", "seen": vocabulary.words[seen]} in model.tables()["transfer"]
    assert all(value.equal(before[name]) for name, value in model.state_dict().items())


def test_dcc_without_transfer_is_unchanged(tmp_path):
    model = small_model(tmp_path, kind="dcc", dcc={"transfer": "none"})
    torch.testing.assert_close(model.finished().state_dict(), model.state_dict())


def test_pairs_move_only_dccs_multimodal_unit(tmp_path):
    model = small_model(tmp_path, kind="dcc")
    model.begin_paired_training()
    model.pair_loss(*small_batch(model)).backward()
    moved = {name for name, parameter in model.named_parameters() if parameter.grad is not None}
    assert moved == {"from_language.weight", "from_language.bias", "from_image.weight"}


def test_delta_transfer_trains_the_image_weights_first(tmp_path):
    model = small_model(tmp_path, kind="dcc", dcc={"transfer": "delta"})
    scales = [
        [model.rate_scale(f"{name}.weight", epoch, 3) for name in ("from_image", "from_language")] for epoch in range(3)
    ]
    assert scales == [[1, 0], [1, 0], [0.1, 0.1]]
    assert [model.selectable(epoch, 3) for epoch in range(3)] == [False, False, True]


def test_nocs_three_losses_share_their_weights(tmp_path):
    model = small_model(tmp_path, kind="noc")
    images, text = small_batch(model)

    def reached(loss):
        gradients = torch.autograd.grad(
            loss, [model.from_image.weight, model.language.output.weight], allow_unused=True
        )
        return [gradient is not None for gradient in gradients]

    assert reached(model.pair_loss(images, text)) == [True, True]
    assert reached(model.text_loss(text)) == [False, True]
    assert reached(model.image_loss(images, torch.zeros(4, len(model.setup.vocabulary)))) == [True, False]

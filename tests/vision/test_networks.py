import pytest
import timm
import torch
import torchvision
from safetensors.torch import load_file, save_file
from transformers import Dinov2Config, Dinov2Model

from helpers import CPU
from novelcap.config import schema
from novelcap.errors import UserError
from novelcap.vision.backbones import build, preprocessing_of
from novelcap.vision.detectors.contract import DetectorSetup
from novelcap.vision.detectors.lexical import Lexical
from novelcap.vision.detectors.mil import Mil
from novelcap.vision.detectors.softmax import Softmax
from novelcap.vision.families.dinov2 import Dinov2Network, timm_weights
from novelcap.vision.saved_backbone import for_inference


def head_of(part, width=4, words=("a", "b"), **settings):
    return part(DetectorSetup(part.settings_class(**settings), list(words), {"pooled": width, "regions": width}))


def pixels(size, count=2):
    return torch.randint(256, (count, size, size, 3), dtype=torch.uint8)


@torch.no_grad()
def test_convolutional_vgg_is_fc7_at_224_pixels_and_12_by_12_at_565(tmp_path):
    stock, image = torchvision.models.vgg16().eval(), torch.randn(1, 3, 224, 224)
    fc7 = stock.classifier[:5](stock.features(image).flatten(1))
    save_file(stock.state_dict(), tmp_path / "w.safetensors")
    network = build(schema.Backbone(name="torchvision/vgg16", layer="fc8"), tmp_path / "w.safetensors").network
    fc8, regions = network(image)
    torch.testing.assert_close(regions.flatten(1), fc7, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(fc8, stock.classifier[6](fc7), atol=1e-4, rtol=1e-3)
    assert [len(block) for block in network.blocks()] == [4, 4, 6, 6, 6, 4]
    assert network.to("meta")(torch.empty(1, 3, 565, 565, device="meta"))[1].shape == (1, 4096, 12, 12)


@pytest.mark.parametrize(
    ("name", "size", "width", "channels"),
    [
        ("timm/resnet18", 96, 512, 512),
        ("torchvision/resnet18", 96, 512, 512),
        ("facebook/dinov2-small", 56, 768, 384),
        ("timm/test_vit", 64, 64, 64),
    ],
)
@torch.no_grad()
def test_shapes_and_that_the_fast_form_gives_the_same(name, size, width, channels):
    backbone, batch = build(schema.Backbone(name=name, image_size=size, grid=2)), pixels(size)
    for norm in (module for module in backbone.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.running_mean.normal_(0, 0.1)
        norm.weight.uniform_(0.5, 1)
    assert sum(map(len, backbone.network.blocks())) == len(list(backbone.parameters()))
    pooled, regions = backbone(batch)
    assert (pooled.shape, regions.shape) == ((2, width), (2, 4, channels))
    torch.testing.assert_close(for_inference(backbone, CPU)(batch), (pooled, regions), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("size", [70, 42])
@torch.no_grad()
def test_converted_dinov2_gives_what_transformers_gives(tmp_path, size):
    """70 pixels are the checkpoint's own size. At 42 its position embeddings are resized."""
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=70, patch_size=14)
    theirs = Dinov2Model(config).eval()
    for parameter in theirs.parameters():
        parameter.normal_(0, 0.3)
    theirs.save_pretrained(tmp_path)
    ours = Dinov2Network("vit_small_patch14_dinov2", size, embed_dim=32, depth=2, num_heads=2).eval()
    ours.model.load_state_dict(timm_weights(load_file(tmp_path / "model.safetensors"), size))

    batch = torch.randn(2, 3, size, size)
    tokens = theirs(batch).last_hidden_state
    pooled, cells = ours(batch)
    torch.testing.assert_close(cells.flatten(2).transpose(1, 2), tokens[:, 1:], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(pooled, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1), atol=1e-4, rtol=1e-4)


def test_a_local_weights_file(tmp_path):
    stock, settings = timm.create_model("test_resnet").eval(), schema.Backbone(name="timm/test_resnet")
    save_file(stock.state_dict(), tmp_path / "w.safetensors")
    backbone = build(settings, tmp_path / "w.safetensors")
    assert backbone.network.model.conv1[0].weight.equal(stock.conv1[0].weight)
    with pytest.raises(UserError, match="does not hold weights of torchvision/resnet18"):
        build(schema.Backbone(name="torchvision/resnet18"), tmp_path / "w.safetensors")


def test_a_misspelt_backbone():
    with pytest.raises(UserError, match="Did you mean 'facebook/dinov2-small'"):
        preprocessing_of(schema.Backbone(name="facebook/dino2-small"))


def test_mil_is_a_noisy_or_that_starts_at_the_prior():
    head, regions, priors = head_of(Mil), torch.randn(3, 144, 4), torch.tensor([0.9, 0.001])
    head.start_at(priors, 144)
    torch.testing.assert_close(head(regions), priors.expand(3, 2), rtol=1e-3, atol=0)
    torch.nn.init.normal_(head.output.weight)
    expected = 1 - (1 - head.output(regions).double().sigmoid()).prod(1)
    torch.testing.assert_close(head(regions), expected.float())


@pytest.mark.parametrize("bias", [-200.0, 200.0])
def test_a_saturated_mil_has_a_finite_loss(bias):
    head = head_of(Mil, bias=bias)
    head.start_at(torch.tensor([0.5, 0.5]), 9)
    loss = head.loss(torch.randn(1, 9, 4), torch.tensor([[0.0, 1.0]]), torch.ones(1, 2))
    loss.backward()
    assert loss.isfinite()
    assert head.output.bias.grad.isfinite().all()


def test_calibration_undoes_overconfidence():
    head, log_odds = head_of(Mil, 1, ["a"]), torch.randn(20_000, 1)
    torch.nn.init.ones_(head.output.weight)  # so that an image's one region is its log-odds
    head.calibrate([2 * log_odds[:, None] + 1], torch.bernoulli(log_odds.sigmoid()))
    assert head.calibration.tolist() == pytest.approx([0.5, -0.5], abs=0.05)


def test_unknown_concepts_do_not_train_and_background_is_never_named():
    lexical, features = head_of(Lexical), torch.randn(1, 4)
    lexical.loss(features, torch.ones(1, 2), torch.tensor([[0.0, 1.0]])).backward()
    assert (lexical.output.bias.grad != 0).tolist() == [False, True]
    softmax = head_of(Softmax, background=True)
    softmax.loss(features, torch.zeros(1, 2), torch.ones(1, 2)).backward()
    assert (softmax.output.bias.grad < 0).tolist() == [False, False, True]
    assert softmax(features).shape == (1, 2)

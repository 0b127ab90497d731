"""Each backbone gives what its publisher's own code gives, and a saved one what it gave when it was saved."""

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn.functional import cosine_similarity

from novelcap.config import schema
from novelcap.errors import UserError
from novelcap.storage.files import write_json
from novelcap.storage.weights import save_weights
from novelcap.vision.backbones import build, family_of, preprocessing_of
from novelcap.vision.families import FAMILIES, family_name
from novelcap.vision.families.timm_models import TimmNetwork
from novelcap.vision.saved_backbone import described_backbone, load_backbone, save_backbone


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def photo(width, height):
    """Generated: smooth patches of colour, so that a shift of half a pixel matters little and a wrong window much."""
    colours = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize((width, height), Image.Resampling.BICUBIC)


@pytest.mark.parametrize("architecture", ["vgg11", "vgg16", "vgg19_bn"])
def test_a_vgg_is_one_network_whatever_it_is_called(architecture):
    seen = []
    for name in (f"torchvision/{architecture}", f"timm/{architecture}", f"timm/{architecture}.tv_in1k"):
        settings = schema.Backbone(name=name, layer="fc8")
        with torch.device("meta"):
            backbone = build(settings)
        layers = {name: parameter.shape for name, parameter in backbone.named_parameters()}
        seen.append((family_of(settings).repository, backbone.preprocessing, len(backbone.network.blocks()), layers))
    assert seen[0] == seen[1] == seen[2]
    assert (seen[0][0], seen[0][2]) == (f"timm/{architecture}.tv_in1k", 6)


def test_vgg_reads_timms_layout(tmp_path):
    theirs, pixels = timm.create_model("vgg11").eval(), torch.randn(1, 3, 224, 224)
    save_file(theirs.state_dict(), tmp_path / "w.safetensors")
    ours = build(schema.Backbone(name="torchvision/vgg11", layer="fc8"), tmp_path / "w.safetensors")
    fc8, regions = ours.network(pixels)
    pool5 = theirs.forward_features(pixels)
    torch.testing.assert_close(regions.flatten(1), theirs.forward_head(pool5, pre_logits=True), atol=1e-5, rtol=1e-3)
    torch.testing.assert_close(fc8, theirs.forward_head(pool5), atol=1e-5, rtol=1e-3)


@pytest.mark.realdata
def test_vgg16_gives_torchvisions_fc7_and_fc8_on_real_photos(real_data):
    # Filled in the order of the layers, so that no name is translated as novelcap translates it.
    checkpoint = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    with torch.device("meta"):
        theirs, timm_names = torchvision.models.vgg16().eval(), timm.create_model("vgg16").state_dict()
    layers = zip(theirs.state_dict().items(), timm_names, strict=True)
    theirs.load_state_dict({name: checkpoint[other].view(empty.shape) for (name, empty), other in layers}, assign=True)
    published = torchvision.models.VGG16_Weights.IMAGENET1K_V1

    def their_fc7_and_fc8(pixels):
        fc7 = theirs.classifier[:5](theirs.avgpool(theirs.features(pixels)).flatten(1))
        return fc7, theirs.classifier[5:](fc7)

    paths = sorted((real_data / "coco-mini").rglob("COCO_val2014_*.jpg"))[:3]
    ours = build(schema.Backbone(name="torchvision/vgg16", layer="fc8"), "pretrained")
    pixels = torch.from_numpy(np.stack([ours.preprocessing(path) for path in paths]))
    fc8, regions = ours(pixels)
    fc7 = regions[:, 0]
    same_pixels = their_fc7_and_fc8((pixels.permute(0, 3, 1, 2) - ours.mean) / ours.std)
    torch.testing.assert_close((fc7, fc8), same_pixels, atol=1e-3, rtol=1e-3)

    # torchvision rounds its resize and its crop to whole pixels, so its window is up to a pixel away from ours.
    their_pixels = torch.stack([published.transforms()(Image.open(path).convert("RGB")) for path in paths])
    for own, expected in zip((fc7, fc8), their_fc7_and_fc8(their_pixels), strict=True):
        assert cosine_similarity(own, expected).min() > 0.98

    by_timms_name = build(schema.Backbone(name="timm/vgg16.tv_in1k"), "pretrained")
    torch.testing.assert_close(by_timms_name(pixels[:1])[0], fc7[:1], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["torchvision/vgg16", "facebook/dinov2-small", "timm/test_resnet"])
def test_the_commit_that_is_asked_for_is_the_one_downloaded(name, monkeypatch):
    asked = []

    def download(repo_id, filename, revision=None, **_):
        asked.append((repo_id, revision))
        raise OSError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("timm.models._hub.hf_hub_download", download)
    settings = schema.Backbone(name=name)
    with pytest.raises(UserError, match="Cannot get the weights"):
        build(settings, "pretrained", "abc123")
    assert asked == [(family_of(settings).repository, "abc123")]


@pytest.mark.parametrize(("version", "resample"), [("siglip", 3), ("siglip2", 2)])
def test_siglips_pixels_are_its_processors(version, resample):
    """`resample` is that of the checkpoint's preprocessor_config.json."""
    picture = Image.effect_noise((400, 300), 60).convert("RGB")
    processor = transformers.SiglipImageProcessorPil(resample=resample, do_rescale=False, do_normalize=False)
    ours = preprocessing_of(schema.Backbone(name=f"google/{version}-base-patch16-224"))(picture)
    np.testing.assert_array_equal(ours.transpose(2, 0, 1), processor(picture).pixel_values[0])


@pytest.mark.parametrize("shape", [(640, 420), (300, 500)])
@pytest.mark.parametrize(
    ("name", "crop_mode"),
    [
        ("resnet18.a1_in1k", "center"),
        ("volo_d4_448.sail_in1k", "center"),  # its window is larger than the picture
        ("convnext_base.fb_in22k_ft_in1k_384", "squash"),
        ("deepseek_vit_412m", "border"),
    ],
)
def test_a_timm_checkpoints_pixels_are_timms(name, crop_mode, shape):
    config = timm.data.resolve_data_config(pretrained_cfg=timm.get_pretrained_cfg(name).to_dict())
    assert config["crop_mode"] == crop_mode
    theirs = timm.data.create_transform(**config, normalize=False)(photo(*shape)).permute(1, 2, 0).numpy()
    ours = preprocessing_of(schema.Backbone(name=f"timm/{name}"))(photo(*shape))
    assert np.abs(ours.astype(int) - theirs).mean() < 1.5


@pytest.mark.parametrize(
    ("name", "regions"),
    [
        ("crossvit_tiny_240", (196, 192)),
        ("coat_lite_tiny", (49, 320)),
        ("coat_tiny", (49, 152)),
        ("volo_d1_224", (196, 384)),
        ("pit_ti_224", (49, 256)),
        ("pit_ti_distilled_224", (49, 256)),
        ("efficientvim_m1", (16, 320)),
    ],
)
def test_networks_that_end_in_class_tokens_or_branches_give_their_map(name, regions):
    backbone = build(schema.Backbone(name=f"timm/{name}", grid=14))
    size, model = backbone.preprocessing.size, backbone.network.model
    pixels = torch.randint(256, (1, size, size, 3), dtype=torch.uint8)
    pooled, cells = backbone(pixels)
    assert cells.shape[1:] == regions
    raw = model.forward_features((pixels.permute(0, 3, 1, 2) - backbone.mean) / backbone.std)
    torch.testing.assert_close(pooled, model.forward_head(raw, pre_logits=True))
    assert pooled.ndim == 2


def test_each_of_timms_names_goes_to_the_family_that_can_run_it():
    by_family = {name: set() for name in FAMILIES.built_in}
    for name in FAMILIES.find("timm").names():
        by_family[family_name(name)].add(name.removeprefix("timm/").partition(".")[0])
    assert by_family["timm_stages"] == set(timm.list_models(module=["coat", "crossvit", "efficientvim", "pit", "volo"]))
    assert by_family["vgg"] == set(timm.list_models(module="vgg"))


def test_a_network_without_blocks_cannot_be_fine_tuned():
    with pytest.raises(UserError, match="timm does not divide pit_ti_224 into blocks"):
        build(schema.Backbone(name="timm/pit_ti_224")).network.blocks()


def test_a_file_that_lacks_some_of_a_timm_networks_weights_is_refused(tmp_path):
    tensors = timm.create_model("test_resnet").state_dict()
    save_file({f"encoder.{name}": tensor for name, tensor in tensors.items()}, tmp_path / "w.safetensors")
    with pytest.raises(UserError, match="does not hold weights of timm/test_resnet: it lacks conv1"):
        build(schema.Backbone(name="timm/test_resnet"), tmp_path / "w.safetensors")


def test_only_backbones_whose_features_changed_have_a_new_version():
    same = ["facebook/dinov2-small", "timm/resnet18.a1_in1k", "torchvision/vgg16", "torchvision/resnet18"]
    changed = ["timm/vgg16", "google/siglip2-base-patch16-224", "timm/pit_ti_224", "timm/deepseek_vit_412m"]
    assert [family_of(schema.Backbone(name=name)).checkpoint_version for name in same + changed] == [1] * 4 + [2] * 4


def test_a_saved_backbone_keeps_its_preprocessing_when_timm_changes_its_own(tmp_path, monkeypatch):
    settings = schema.Backbone(name="timm/test_resnet")
    backbone = build(settings)
    save_backbone(backbone, settings, tmp_path)
    card = timm.get_pretrained_cfg("test_resnet")
    card.crop_mode, card.interpolation = "squash", "nearest"
    monkeypatch.setattr(timm, "get_pretrained_cfg", lambda _: card)
    loaded = load_backbone(tmp_path, "crop", 4)
    np.testing.assert_array_equal(loaded.preprocessing(photo(300, 200)), backbone.preprocessing(photo(300, 200)))


def describe_in_format_1(name, folder):
    write_json(folder / "backbone.json", {"format": 1, "settings": {"name": name, "layer": "fc7", "image_size": None}})


@pytest.mark.parametrize(
    ("name", "interpolation", "regions"),
    [
        ("google/siglip2-base-patch16-224", "bicubic", (196, 768)),
        ("timm/convnext_base.fb_in22k_ft_in1k_384", "bicubic", (144, 1024)),
        ("timm/vgg16.tv_in1k", "bilinear", (49, 512)),
        ("torchvision/vgg16", "bilinear", (1, 4096)),
    ],
)
def test_format_1_is_read_as_it_was_written(tmp_path, name, interpolation, regions):
    describe_in_format_1(name, tmp_path)
    with torch.device("meta"):
        backbone = described_backbone(tmp_path, "crop", None)
        size = backbone.preprocessing.size
        assert backbone(torch.empty(1, size, size, 3))[1].shape[1:] == regions
    assert (backbone.preprocessing.crop_mode, backbone.preprocessing.interpolation) == ("center", interpolation)


def test_a_pit_of_format_1_keeps_the_one_region_that_its_detector_learnt_from(tmp_path):
    saved = torch.nn.ModuleDict({"network": TimmNetwork(timm.create_model("pit_ti_224", num_classes=0))})
    save_weights(saved, tmp_path / "weights.safetensors")
    describe_in_format_1("timm/pit_ti_224", tmp_path)
    pooled, regions = load_backbone(tmp_path, "crop", 4)(torch.zeros(1, 224, 224, 3))
    assert regions.equal(pooled[:, None])

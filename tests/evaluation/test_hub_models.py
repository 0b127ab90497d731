"""Pretrained rows and image_text, on tiny random models of the real classes."""

import numpy as np
import pytest
import torch
from PIL import Image

import novelcap
from novelcap.errors import UserError
from novelcap.stages.predictions import Captioning
from novelcap.stages.pretrained import PretrainedCaptionsStage, PretrainedSettings
from novelcap.stages.runner import Runner

transformers = pytest.importorskip("transformers")
WORDS = ["a", "red", "blue", "star", "ring", "on", "wall", "describe", "user", "assistant"]
SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = SMALL | {"image_size": 16, "patch_size": 8, "initializer_range": 1.0}
CHAT = "user {% for part in messages[0].content %}{{ part.text or '<image>' }} {% endfor %}assistant"


def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(["<pad>", "<s>", "</s>", *WORDS])}, "<pad>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", bos_token="<s>", eos_token="</s>"
    )


def text_settings(words):
    return SMALL | {
        "vocab_size": len(words),
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "initializer_range": 1.0,
    }


def chat_model():
    """SmolVLM-256M's classes."""
    size = {"longest_edge": 16}
    images = transformers.Idefics3ImageProcessor(size=size, max_image_size=size, do_image_splitting=False)
    processor = transformers.Idefics3Processor(images, tokenizer(), image_seq_len=1, chat_template=CHAT)
    config = transformers.Idefics3Config(
        vision_config=VISION,
        text_config=text_settings(processor.tokenizer) | {"model_type": "llama"},
        image_token_id=processor.tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
    )
    return transformers.Idefics3ForConditionalGeneration(config), processor


def plain_model():
    processor = transformers.BlipProcessor(
        transformers.BlipImageProcessor(size={"height": 16, "width": 16}), tokenizer()
    )
    text = text_settings(processor.tokenizer) | {"sep_token_id": 2}
    config = transformers.BlipConfig(vision_config=VISION, text_config=text, initializer_range=1.0)
    return transformers.BlipForConditionalGeneration(config), processor


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def captions_stage(project, dataset, max_bad=0.0, **settings):
    options = PretrainedSettings(**{"name": "tiny", "max_tokens": 4, "precision": "float32"} | settings)
    return PretrainedCaptionsStage(options, "val", Captioning(project.cache, dataset, project.data, max_bad, False))


def test_a_chat_models_captions_are_its_answers_to_each_image(project, dataset):
    model, processor = chat_model()
    saved(project.data / "tiny", model, processor)
    Runner().ensure([stage := captions_stage(project, dataset, prompt="describe")])
    rows, captions = stage.captions()
    expected = []
    for row in dataset.evaluation_indices("val"):
        image = Image.open(dataset.path(row)).convert("RGB")
        inputs = processor(text="user <image> describe assistant", images=[image], return_tensors="pt")
        answer = model.eval().generate(**inputs, max_new_tokens=4)[0, inputs["input_ids"].shape[1] :]
        expected.append(processor.decode(answer, skip_special_tokens=True))
    assert captions == expected
    assert len(set(captions)) > 1
    assert stage.predictions().origin == "pretrained"
    assert captions_stage(project, dataset, prompt="describe", batch_size=3).done
    assert not captions_stage(project, dataset, prompt="describe a star").done
    dataset.path(rows[0]).write_bytes(b"changed")
    assert not captions_stage(project, dataset, prompt="describe").done


def test_a_plain_model_captions_too_and_bad_images_are_counted(project, dataset):
    saved(project.data / "tiny", *plain_model())
    dataset.path(dataset.evaluation_indices("val")[0]).write_bytes(b"no image")
    with pytest.raises(UserError, match=r"1 of the \d+ val images cannot be read"):
        Runner().ensure([captions_stage(project, dataset)])
    Runner().ensure([stage := captions_stage(project, dataset, max_bad=0.2)])
    assert stage.skipped == 1
    assert {word for caption in stage.captions()[1] for word in caption.split()} <= set(WORDS)
    assert any(stage.captions()[1])


def test_a_folder_without_a_model_is_refused(project, dataset):
    (project.data / "tiny").mkdir()
    with pytest.raises(UserError, match=r"Cannot load '.*tiny'"):
        Runner().ensure([captions_stage(project, dataset)])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_image_text_is_siglips_probability_and_needs_no_references(write, write_captions, tmp_path):
    images = transformers.SiglipImageProcessor(size={"height": 16, "width": 16})
    processor = transformers.SiglipProcessor(images, tokenizer())
    text = text_settings(processor.tokenizer) | {"max_position_embeddings": 6}
    model = transformers.SiglipModel(transformers.SiglipConfig(vision_config=VISION, text_config=text)).eval()
    model.logit_scale.data.fill_(1.5)
    model.logit_bias.data.fill_(-0.5)
    pictures = [Image.fromarray(np.random.default_rng(key).integers(0, 255, (20, 30, 3), np.uint8)) for key in (1, 2)]
    for key, picture in enumerate(pictures, 1):
        picture.save(tmp_path / f"{key}.png")
    listed = write("images.json", {"images": [{"id": key, "file_name": f"{key}.png"} for key in (1, 2)]})
    results = write_captions("results.json", {1: "A Red star", 2: "a blue ring on a red wall on a wall"})
    options = {"metrics": "image_text", "image_text_model": saved(tmp_path / "siglip", model, processor)}

    inputs = processor(
        pictures, ["a red star", "a blue ring on a red"], padding="max_length", max_length=6, return_tensors="pt"
    )
    with torch.no_grad():
        logits = model(inputs["input_ids"], inputs["pixel_values"]).logits_per_image.diagonal()
    found = novelcap.score(listed, results, images=tmp_path, **options)
    assert found["image_text"] == pytest.approx(100 * logits.sigmoid().mean().item(), abs=1e-3)
    with pytest.raises(UserError, match=r"cannot read .*1\.png: the file is missing"):
        novelcap.score(listed, results, images=tmp_path / "siglip", **options)

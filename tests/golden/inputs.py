"""The generated files and the tiny random models that the golden cases read."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from helpers import write_vectors
from novelcap.data.scenes import SHAPES

WORDS = [*SHAPES, "red", "blue", "green", "wall", "a", "wombat", "crab"]
SMALL = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
SPLITS = ["train"] * 16 + ["val"] * 4 + ["test"] * 4


def write_inputs(folder):
    write_vectors(folder / "vectors.txt", WORDS)
    notes = [f"The {shape} is a shape. A {shape} lies on a wall.\n" for shape in SHAPES]
    (folder / "notes.txt").write_text("".join(notes))
    _write_classes(folder / "classes")
    _write_packed(folder)
    _write_siglip(folder / "siglip")
    _write_blip(folder / "blip")
    _write_gpt2(folder / "gpt2")


def _picture(rng, colour):
    return Image.fromarray((colour + rng.integers(0, 50, (32, 32, 3))).astype(np.uint8))


def _write_classes(folder):
    rng = np.random.default_rng(0)
    for name in ("crab", "wombat"):
        (folder / name).mkdir(parents=True)
        colour = rng.integers(0, 200, 3)
        for number in range(12):
            _picture(rng, colour).save(folder / name / f"{number}.bmp")


def _write_packed(folder):
    """Photos in a Parquet file, with someone else's features, detections and validation captions for them."""
    rng = np.random.default_rng(1)
    records, features, results = [], {}, []
    detections = ["image,label,score"]
    for number, split in enumerate(SPLITS):
        name, shape = f"{number}.bmp", ["star", "ring", "circle", "square"][number % 4]
        content = io.BytesIO()
        _picture(rng, rng.integers(0, 200, 3)).save(content, "BMP")
        captions = [f"a red {shape} on a wall", f"a {shape}"]
        records.append({"image": {"bytes": content.getvalue(), "path": name}, "caption": captions, "split": split})
        features[name] = rng.random((2 + number % 2, 6), np.float32)
        detections.append(f"{name},{shape},{0.5 + number / 100}")
        if split == "val":
            results.append({"file_name": name, "caption": f"a blue {shape}"})
    (folder / "packed").mkdir()
    pq.write_table(pa.Table.from_pylist(records), folder / "packed" / "all.parquet")
    np.savez(folder / "features.npz", **features)
    (folder / "detections.csv").write_text("\n".join(detections))
    (folder / "results.json").write_text(json.dumps(results))


def _tokenizer():
    numbers = {word: number for number, word in enumerate(["<pad>", "<s>", "</s>", *WORDS])}
    words = Tokenizer(models.WordLevel(numbers, "<pad>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", bos_token="<s>", eos_token="</s>"
    )


def _text_config():
    return SMALL | {"vocab_size": 3 + len(WORDS), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def _save_seeded(model, folder):
    """With NumPy's draws, which are the same on every CPU and in every release of transformers."""
    rng = np.random.default_rng(2)
    for name, parameter in sorted(model.named_parameters()):
        if parameter.ndim > 1:
            parameter.data = torch.tensor(rng.normal(0, 0.3, parameter.shape), dtype=torch.float32)
        else:
            parameter.data.fill_(name.endswith("weight"))  # a norm's scale, or else a bias
    model.save_pretrained(folder)


def _write_siglip(folder):
    text = _text_config() | {"max_position_embeddings": 4}
    _save_seeded(transformers.SiglipModel(transformers.SiglipConfig(vision_config=SMALL, text_config=text)), folder)
    _tokenizer().save_pretrained(folder)


def _write_blip(folder):
    vision, text = SMALL | {"image_size": 16, "patch_size": 8}, _text_config() | {"sep_token_id": 2}
    config = transformers.BlipConfig(vision_config=vision, text_config=text)
    _save_seeded(transformers.BlipForConditionalGeneration(config), folder)
    images = transformers.BlipImageProcessor(size={"height": 16, "width": 16})
    transformers.BlipProcessor(images, _tokenizer()).save_pretrained(folder)


def _write_gpt2(folder):
    config = transformers.GPT2Config(
        vocab_size=3 + len(WORDS), n_embd=16, n_layer=1, n_head=2, bos_token_id=1, eos_token_id=2
    )
    _save_seeded(transformers.GPT2LMHeadModel(config), folder)
    _tokenizer().save_pretrained(folder)

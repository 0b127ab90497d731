"""SigLIP's text half: from sentences, or an object's name, to vectors that can be compared with an image's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from novelcap.devices import default_device
from novelcap.errors import UserError
from novelcap.storage import hub

_BATCH = 16


def load_siglip(source: str, purpose: str) -> Any:
    hub.require_transformers(purpose)
    model = hub.load("AutoModel", source, dtype=torch.float32).to(default_device()).eval()
    if not hasattr(model, "logit_bias"):
        raise UserError(f"{purpose} needs a SigLIP model, and '{source}' is a {type(model).__name__}.")
    return model


@torch.no_grad()
def text_vectors(model: Any, tokenizer: Any, texts: Sequence[str]) -> Tensor:
    """(texts, width), each of length 1, on the CPU."""
    vectors = []
    for start in range(0, len(texts), _BATCH):
        # SigLIP was trained on lower case, padded to the full length with no mask.
        tokens = tokenizer(
            [text.lower() for text in texts[start : start + _BATCH]],
            padding="max_length",
            max_length=model.config.text_config.max_position_embeddings,
            truncation=True,
            return_tensors="pt",
        )
        vectors.append(model.get_text_features(input_ids=tokens["input_ids"].to(model.device)).pooler_output.cpu())
    return normalize(torch.cat(vectors), dim=1)


def name_vectors(source: str, names: Sequence[str], prompts: Sequence[str]) -> Tensor:
    """(names, width): the mean over the prompts, of length 1."""
    model, tokenizer = load_siglip(source, "Detecting by name"), hub.load("AutoTokenizer", source)
    vectors = text_vectors(model, tokenizer, [prompt.replace("{}", name) for name in names for prompt in prompts])
    return normalize(vectors.unflatten(0, (len(names), len(prompts))).mean(1), dim=1)

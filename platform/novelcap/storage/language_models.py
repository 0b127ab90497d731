"""Pretrained causal language models. A source is a folder's path or NAME@COMMIT, as in hub.py."""

from pathlib import Path
from typing import Any

import torch

from novelcap.errors import UserError, examples
from novelcap.storage import hub
from novelcap.storage.weights import mark_stored_elsewhere

LANGUAGE_MODEL_PACKAGES = ("transformers", "peft")
_ADVICE = "Choose one that continues text, such as distilbert/distilgpt2."


def causal_config(source: str) -> Any:
    """Refuses any other kind of model, from its configuration and its tokenizer alone."""
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    config = hub.load("AutoConfig", source)
    causal = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type)
    # transformers would put a causal head on BERT too, which was never trained to use one.
    if not causal or causal not in (config.architectures or [causal]):
        kind = (config.architectures or [config.model_type])[0]
        raise UserError(f"'{source}' is a {kind}, which has no causal language-model head. {_ADVICE}")
    if hasattr(config, "vision_config"):
        raise UserError(f"'{source}' has seen images with their text. Use it as `model.kind: pretrained`.")
    if hub.load("AutoTokenizer", source).eos_token_id is None:
        raise UserError(f"The tokenizer of '{source}' has no end token, so no caption could end. {_ADVICE}")
    return config


def load_frozen(source: str, dtype: torch.dtype | str = torch.float32) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    model, loading = hub.load("AutoModelForCausalLM", source, dtype=dtype, output_loading_info=True)
    if loading["missing_keys"]:  # they would be drawn anew at each loading
        raise UserError(f"The weights of '{source}' lack {examples(sorted(loading['missing_keys']))}. {_ADVICE}")
    for name, module in list(model.named_modules()):
        # GPT-2's activation is written out as eight operations, which take a fifth of a step on a CPU.
        if type(module).__name__ == "NewGELUActivation":
            model.set_submodule(name, torch.nn.GELU("tanh"))
    mark_stored_elsewhere(model.requires_grad_(False).parameters())
    return model, hub.load("AutoTokenizer", source)


def copy_language_model(source: str, folder: Path) -> None:
    """As safetensors, at the precision that it has."""
    for part in load_frozen(source, "auto"):
        part.save_pretrained(folder)

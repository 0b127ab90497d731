"""Sweeps and evaluation for novel-object image captioning. What this module exports is the API; all else is private."""

from typing import TYPE_CHECKING, Any

from novelcap.errors import UserError

if TYPE_CHECKING:
    from novelcap.api import load_model, load_results, run, score
    from novelcap.models.contract import Captioner

__version__ = "0.1.0"
__all__ = ["Captioner", "UserError", "__version__", "load_model", "load_results", "run", "score"]


def __getattr__(name: str) -> Any:
    import importlib

    if name not in __all__:
        raise AttributeError(f"module 'novelcap' has no attribute '{name}'")
    return getattr(importlib.import_module("novelcap.models.contract" if name == "Captioner" else "novelcap.api"), name)

"""Sweeps and evaluation for novel-object image captioning. What this module exports is the API; all else is private."""

import importlib
from typing import TYPE_CHECKING, Any

from novelcap.errors import UserError
from novelcap.package import __version__

if TYPE_CHECKING:
    from novelcap.api.jobs import run
    from novelcap.api.models import load_model
    from novelcap.api.results import load_results
    from novelcap.api.scoring import compare, score, score_images
    from novelcap.config.schema.base import Settings
    from novelcap.config.schema.model import LanguageSettings, ModelSettings
    from novelcap.data.protocols import BenchmarkRules
    from novelcap.evaluation.benchmark import Benchmark
    from novelcap.evaluation.metric import Metric
    from novelcap.models.contract import Captioner, GeneratingCaptioner
    from novelcap.vision.detectors.contract import Detector, DetectorSetup, TrainedDetector
    from novelcap.vision.families.contract import BackboneFamily, BackboneNetwork
    from novelcap.vision.images import Preprocessing

__all__ = [
    "BackboneFamily",
    "BackboneNetwork",
    "Benchmark",
    "BenchmarkRules",
    "Captioner",
    "Detector",
    "DetectorSetup",
    "GeneratingCaptioner",
    "LanguageSettings",
    "Metric",
    "ModelSettings",
    "Preprocessing",
    "Settings",
    "TrainedDetector",
    "UserError",
    "__version__",
    "compare",
    "load_model",
    "load_results",
    "run",
    "score",
    "score_images",
]

# Imported on first use, since PyTorch takes seconds to load.
_MODULES = {
    "BackboneFamily": "vision.families.contract",
    "BackboneNetwork": "vision.families.contract",
    "Benchmark": "evaluation.benchmark",
    "BenchmarkRules": "data.protocols",
    "Captioner": "models.contract",
    "Detector": "vision.detectors.contract",
    "DetectorSetup": "vision.detectors.contract",
    "GeneratingCaptioner": "models.contract",
    "LanguageSettings": "config.schema.model",
    "Metric": "evaluation.metric",
    "ModelSettings": "config.schema.model",
    "Preprocessing": "vision.images",
    "Settings": "config.schema.base",
    "TrainedDetector": "vision.detectors.contract",
    "compare": "api.scoring",
    "load_model": "api.models",
    "load_results": "api.results",
    "run": "api.jobs",
    "score": "api.scoring",
    "score_images": "api.scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'novelcap' has no attribute '{name}'")
    return getattr(importlib.import_module(f"novelcap.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Sweeps and evaluation for novel-object image captioning. What this module exports is the API; all else is private."""

import importlib
from typing import TYPE_CHECKING, Any

from novelcap.errors import UserError
from novelcap.package import __version__

if TYPE_CHECKING:
    from novelcap.api.jobs import run as run
    from novelcap.api.models import load_model as load_model
    from novelcap.api.results import load_results as load_results
    from novelcap.api.scoring import compare as compare
    from novelcap.api.scoring import score as score
    from novelcap.api.scoring import score_images as score_images
    from novelcap.config.schema.base import Settings as Settings
    from novelcap.config.schema.model import LanguageSettings as LanguageSettings
    from novelcap.config.schema.model import ModelSettings as ModelSettings
    from novelcap.data.protocols import BenchmarkRules as BenchmarkRules
    from novelcap.evaluation.benchmark import Benchmark as Benchmark
    from novelcap.evaluation.metric import Metric as Metric
    from novelcap.models.contract import Captioner as Captioner
    from novelcap.models.contract import GeneratingCaptioner as GeneratingCaptioner
    from novelcap.models.spelling import spelt_by as spelt_by
    from novelcap.vision.detectors.contract import Detector as Detector
    from novelcap.vision.detectors.contract import DetectorSetup as DetectorSetup
    from novelcap.vision.detectors.contract import TrainedDetector as TrainedDetector
    from novelcap.vision.families.contract import BackboneFamily as BackboneFamily
    from novelcap.vision.families.contract import BackboneNetwork as BackboneNetwork
    from novelcap.vision.images import Preprocessing as Preprocessing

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
    "spelt_by": "models.spelling",
}
__all__ = ["UserError", "__version__"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'novelcap' has no attribute '{name}'")
    return getattr(importlib.import_module(f"novelcap.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

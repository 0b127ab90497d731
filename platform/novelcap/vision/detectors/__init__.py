"""The detectors, a file each. `contract.py` says what a detector declares."""

from novelcap.registry import Registry
from novelcap.vision.detectors.contract import Detector

DETECTORS = Registry(Detector, __name__, "detector")

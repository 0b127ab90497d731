"""From `model.kind` to the class of a captioner that trains."""

from novelcap.models.contract import Captioner
from novelcap.registry import Registry

TRAINED_CAPTIONERS = Registry(Captioner, "novelcap.models", "captioner")
captioner_class = TRAINED_CAPTIONERS.find

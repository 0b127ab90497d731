"""From `model.kind` to the class of a captioner that trains."""

from novelcap.models.contract import Captioner
from novelcap.registry import Registry

TRAINED_CAPTIONERS = Registry(Captioner, "novelcap.models", "captioner")
captioner_class = TRAINED_CAPTIONERS.find


def kinds_without_download() -> list[str]:
    """The built-in captioners that need no pretrained language model, so that any machine can try them."""
    built_in = TRAINED_CAPTIONERS.built_in
    return [name for name, kind in built_in.items() if not kind.pretrained_name(kind.settings_class())]

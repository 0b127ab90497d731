"""A captioner in format 1, and the source of a plug-in that was written for it."""

from typing import Any

from novelcap.config.schema import model as shared_settings
from novelcap.models import contract, dcc, language, lstm_c, noc, transformer
from novelcap.models.registry import TRAINED_CAPTIONERS


def upgrade_captioner(about: dict[str, Any]) -> dict[str, Any]:
    """Of captioner.json. Call it before importing a plug-in's source, which it makes able to run."""
    if about["format"] > 1:
        return about
    if ":" in about["settings"]["kind"]:
        _restore_earlier_names()
    # It holds the whole `model` section, and its model could read settings that it had not declared.
    return {"region_width": 0, "reads_every_setting": True} | about


def _restore_earlier_names() -> None:
    """Nothing in novelcap reads these, so they change no other model."""
    # A subclass could extend this list of the settings that count in a key. A saved model has no key.
    for reader in (language.LanguageModel, *TRAINED_CAPTIONERS.built_in.values()):
        reader.uses = ()  # type: ignore[attr-defined]
    # `Images` was the tuple (features, objects). With this method it can be indexed and unpacked again.
    contract.Images.__getitem__ = lambda images, index: (images.features, images.objects)[index]  # type: ignore[misc]
    for moved in (lstm_c.LstmCSettings, dcc.DccSettings, noc.NocSettings, transformer.TransformerSettings):
        setattr(shared_settings, moved.__name__, moved)

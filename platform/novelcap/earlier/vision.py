"""Earlier descriptions of a saved backbone and a saved detector."""

from dataclasses import asdict, replace
from typing import Any

from novelcap.config import schema
from novelcap.vision.families import chosen_family, family_name


def upgrade_backbone(about: dict[str, Any]) -> dict[str, Any]:
    """Format 1 holds only the settings. It ran all of timm's networks alike, and cropped the centre for every one."""
    if about["format"] > 1:
        return about
    settings = schema.Backbone(**about["settings"])
    family = "timm" if settings.name.startswith("timm/") else family_name(settings.name)
    choice = chosen_family(settings, family)
    publishers = choice.part(choice.settings).preprocessing()
    preprocessing = replace(publishers, size=settings.image_size or publishers.size, crop_mode="center")
    if family == "siglip":
        preprocessing = replace(preprocessing, interpolation="bicubic")
    return about | {"family": family, "preprocessing": asdict(preprocessing)}


def upgrade_detector(about: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has fields of its own for each of the four detectors of its time."""
    if about["format"] > 1:
        return about
    if about["kind"] == "named":
        widths = dict(zip(("pooled", "regions"), about["widths"], strict=True))
        details = {"source": about["source"], "named": about["named"]}
        return about | {"widths": widths, "details": details, "fit": None}
    widths = {"regions" if about["kind"] == "mil" else "pooled": about["width"]}
    settings = {key: value for key, value in about["settings"].items() if key != "names"}
    finetune = settings.get("finetune")
    return about | {"settings": settings, "widths": widths, "details": {}, "fit": finetune and finetune["fit"]}

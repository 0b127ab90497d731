"""The families of backbones, a file each. `contract.py` says what a family declares.

Planning a job imports every file here. So timm and torchvision, which take seconds, are imported only where used.
"""

from novelcap.config import schema
from novelcap.errors import UserError, nearest
from novelcap.registry import Choice, Registry
from novelcap.vision.families.contract import BackboneFamily
from novelcap.vision.part_settings import choose_from

FAMILIES = Registry(BackboneFamily, __name__, "backbone family")


def chosen_family(section: schema.Backbone, family: str | None = None) -> Choice[BackboneFamily]:
    """The family of a job's backbone, with its settings. `family` names it outright, as a saved backbone does."""
    return choose_from(section, FAMILIES, family or family_name(section.name), section.options, "backbone.options")


def family_name(backbone_name: str) -> str:
    """The family with the longest prefix of the name: `vgg` for `timm/vgg16.tv_in1k`. A user's is `module:Class`."""
    if ":" in backbone_name:
        return backbone_name
    owners = {prefix: name for name, family in FAMILIES.built_in.items() for prefix in family.prefixes}
    fitting = [prefix for prefix in owners if backbone_name.startswith(prefix)]
    if not fitting:
        raise unknown_backbone(backbone_name)
    return owners[max(fitting, key=len)]


def unknown_backbone(backbone_name: str) -> UserError:
    known = [name for family in FAMILIES.built_in.values() for name in family.names()]
    return UserError(f"backbone.name: there is no backbone '{backbone_name}'. {nearest(backbone_name, known)}")

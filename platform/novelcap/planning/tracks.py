"""Which track a row is in, since rows that may use different things must not be ranked together in silence.

A row's track is the widest of its parts'. A part that is not known to be narrower is `open`.
"""

import re

from novelcap.config import dotted, schema
from novelcap.planning.captioners import captioner_of
from novelcap.registry import widest

# Settings for methods that neither the paper nor its baselines have, each with the values that leave it off.
_PAPERS_METHODS = {
    "decode.method": ("greedy", "sample"),
    "decode.ban_repeats": (None,),
    "decode.ban_echo": (False,),
    "decode.lambda": (None,),
    "detector.pooling": ("noisy_or",),
    "detector.merge_forms": (False,),
    "detector.calibration_share": (0,),
}

# A timm tag, such as `fb_in22k_ft_in1k`, is made of these words if the checkpoint is known to have seen no captions.
_IMAGE_DATA = {"in1k", "in12k", "in21k", "in22k", "inw21k", "lvd142m", "lvd1689m", "sat493m", "dino", "mae", "fcmae"}
_PUBLISHERS = (
    "apple|bd|cvnets|deit|dm|fb|gluon|goog|idstcv|miil|ms|msft|mx|nav|naver|nv|paddle|pycls|sail|snap|sw|tf|timm|tv2?"
)
_RECIPES = (
    "[a-d][1-3]?h?|aa|ad|adv|agc|ah|am|ap|aug|augreg2?|b[12]k|bt|c2ns|ch|dinov3|dist|distilled|ens|ft|green|ijepa|ix|"
    "jft|lamb|lion|nadamuon|ns|orig|pd|ra[2-4]?|racm|ram|rmsp|rsb|rvgg|sam|sbb2?|seer|ssl|teacher|usi|yfcc100m"
)
_SIZES = r"(e|r|s|patch)?\d+(e|ep)?"
_HARMLESS_WORD = re.compile("|".join([*_IMAGE_DATA, _PUBLISHERS, _RECIPES, _SIZES]))
# Their tags name ImageNet alone, but they learnt from captions, or from a model that had.
_TAUGHT_BY_CAPTIONS = re.compile(r"beit|eva|tiny_vit.*dist")


def track_of(job: schema.Job) -> str:
    if job.track:
        return job.track
    captioner = captioner_of(job)
    if not captioner.part.trains:
        return captioner.part.track  # it has no other parts
    if job.detector.names:
        return "open"
    return widest([captioner.track, _backbone_track(job.backbone), _methods_track(job)])


def _backbone_track(settings: schema.Backbone) -> str:
    if settings.features or settings.weights not in ("pretrained", "random"):
        return "open"
    return "paper" if settings.weights == "random" or _saw_images_alone(settings.name) else "open"


def _saw_images_alone(backbone_name: str) -> bool:
    library, _, name = backbone_name.partition("/")
    if library != "timm":
        return backbone_name.startswith(("torchvision/", "facebook/dinov2-"))
    architecture, _, tag = name.partition(".")
    if not tag:
        import timm

        tag = getattr(timm.get_pretrained_cfg(architecture), "tag", None) or ""
    words = tag.split("_")
    if _IMAGE_DATA.isdisjoint(words) or _TAUGHT_BY_CAPTIONS.match(f"{architecture}.{tag}"):
        return False
    return all(_HARMLESS_WORD.fullmatch(word) for word in words)


def _methods_track(job: schema.Job) -> str:
    settings = dotted.flatten(job.model_dump(include={"decode", "detector"}))
    beyond_the_paper = any(settings[name] not in off for name, off in _PAPERS_METHODS.items())
    return "closed" if beyond_the_paper or job.train.imagined or job.self_critical else "paper"

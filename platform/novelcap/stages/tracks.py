"""Which track a row is in, since rows that may use different things must not be ranked together in silence."""

import re

from novelcap.config import dotted
from novelcap.config.schema import Job

_PAPERS_MODELS = ("lstm_c", "noc", "dcc", "lrcn")
# Settings for methods that neither the paper nor its baselines have, each with the values that leave it off.
_OFF = {
    "decode.method": ("greedy", "sample"),
    "decode.ban_repeats": (None,),
    "decode.ban_echo": (False,),
    "decode.lambda": (None,),
    "model.gate": ("fixed",),
    "model.delta_power": (1,),
    "detector.pooling": ("noisy_or",),
    "detector.merge_forms": (False,),
    "detector.calibration_share": (0,),
}
_IMAGE_TEXT_WEIGHTS = re.compile(r"clip|siglip|aimv2|_pe_")  # as timm names them


def track_of(job: Job) -> str:
    if job.track:
        return job.track
    if job.predictions is None and job.model.kind == "human":
        return "human"
    if not job.trains or _IMAGE_TEXT_WEIGHTS.search(job.backbone.name) or job.backbone.features:
        return "open"
    settings = dotted.flatten(job.model_dump(include={"decode", "model", "detector"}))
    papers_methods = job.model.kind in _PAPERS_MODELS and all(settings[name] in off for name, off in _OFF.items())
    return "paper" if papers_methods and not (job.train.imagined or job.self_critical) else "closed"

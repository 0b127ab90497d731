"""Which track a row is in, since rows that may use different things must not be ranked together in silence.

A row's track is the widest of its parts'. A part that is not known to be narrower is `open`.
"""

from novelcap.config import dotted, schema
from novelcap.evaluation.registry import selection_tracks
from novelcap.planning.captioners import captioner_of
from novelcap.planning.detectors import vision_tracks
from novelcap.registry import widest

# Settings for methods that neither the paper nor its baselines have, each with the values that leave it off.
_PAPERS_METHODS = {
    "decode.method": ("greedy", "sample"),
    "decode.ban_repeats": (None,),
    "decode.ban_echo": (False,),
    "decode.lambda": (None,),
}


def track_of(job: schema.Job) -> str:
    if job.track:
        return job.track
    captioner = captioner_of(job)
    if not captioner.part.trains:
        return captioner.part.track  # it has no other parts
    return widest([captioner.track, *vision_tracks(job), *selection_tracks(job), _methods_track(job)])


def _methods_track(job: schema.Job) -> str:
    settings = dotted.flatten(job.model_dump(include={"decode"}))
    beyond_the_paper = any(settings[name] not in off for name, off in _PAPERS_METHODS.items())
    return "closed" if beyond_the_paper or job.train.imagined or job.self_critical else "paper"

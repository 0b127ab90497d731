"""Which track a row is in, since rows that may use different things must not be ranked together in silence.

A row's track is the widest of its parts'. A part that is not known to be narrower is `open`.
"""

from novelcap.config import schema
from novelcap.evaluation.registry import selection_tracks
from novelcap.planning.captioners import captioner_of
from novelcap.planning.detectors import vision_tracks
from novelcap.registry import Track, widest


def track_of(job: schema.Job) -> str:
    if job.track:
        return job.track
    captioner = captioner_of(job)
    if not captioner.part.trains:
        return captioner.part.track  # it has no other parts
    return widest([captioner.track, *vision_tracks(job), *selection_tracks(job), _methods_track(job)])


def _methods_track(job: schema.Job) -> Track:
    """Of the ways to train and to decode, which any captioner can be given."""
    decode = job.decode
    papers_search = decode.method in ("greedy", "sample") and decode.lambda_ is None
    further_methods = decode.ban_repeats or decode.ban_echo or job.train.imagined or job.self_critical
    return "paper" if papers_search and not further_methods else "closed"

"""What `--smoke` changes: every stage runs, at the job's own sizes, on a few images and steps."""

from typing import Any

from novelcap.config import dotted
from novelcap.config.schema import Job

IMAGES = {"train": 12, "val": 4, "test": 4}
CLASSES = 3
SENTENCES = 200
TRIALS = 2


def shrink(job: Job) -> Job:
    if not job.smoke:
        return job
    changes: dict[str, Any] = {
        "name": job.name.removesuffix("-smoke") + "-smoke",
        "seeds": job.seeds[:1],
        "text.min_count": 1,
    }
    for section in ("detector.train", "classifier.train", "lexical.train", "text.train", "train"):
        changes |= {f"{section}.epochs": 1, f"{section}.max_steps": 2}
    if job.self_critical:
        changes |= {"self_critical.epochs": 1, "self_critical.max_steps": 2}
    if job.sweep:
        changes["sweep.trials"] = TRIALS
    return Job.model_validate(dotted.apply(job.model_dump(), changes))

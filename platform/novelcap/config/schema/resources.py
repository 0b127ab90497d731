"""Settings for the workers, CPUs and GPUs that stages get."""

from pydantic import NonNegativeFloat, PositiveInt

from novelcap.config.schema.base import Settings


class Request(Settings):
    """The workers of a stage, and what each gets. Null means a share of what the cluster has."""

    workers: PositiveInt | None = None
    """Processes that share the work. Null is one for a training, and up to three quarters of the GPUs for fine-tuning.
    For extraction it is one for each GPU, or else each CPU."""
    cpus: PositiveInt | None = None
    """CPUs, and so threads, of each worker. Null is its GPU's share of the node's, up to 8, or 32 for extraction.
    Without a GPU it is one for extraction, and the square root of the node's for a training."""
    gpus: NonNegativeFloat | None = None
    """Each worker's part of a GPU, from 0 to 1. Null is a whole one if the cluster has any."""


class Resources(Settings):
    """What each kind of stage gets. None of it is in a cache key."""

    extract: Request = Request()
    """For the stages that pass over the images: features, detections and captions."""
    detector: Request = Request()
    """For training the detectors."""
    train: Request = Request()
    """For training the language model and the captioner."""
    wait_minutes: NonNegativeFloat = 0.0
    """How long to wait for an autoscaler to add nodes before a request that does not fit is refused."""

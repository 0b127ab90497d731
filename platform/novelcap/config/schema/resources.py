"""Settings for the workers, CPUs and GPUs that stages get."""

from pydantic import (
    NonNegativeFloat,
    PositiveInt,
)

from novelcap.config.schema.base import Settings


class Request(Settings):
    """What one worker of a stage gets. Null means a share of what the cluster has."""

    workers: PositiveInt | None = None
    cpus: PositiveInt | None = None
    gpus: NonNegativeFloat | None = None


class Resources(Settings):
    extract: Request = Request()
    detector: Request = Request()
    train: Request = Request()
    wait_minutes: NonNegativeFloat = 0.0

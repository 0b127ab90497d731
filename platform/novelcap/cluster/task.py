"""Trains one stage on a lone worker, as a plain Ray task."""

from functools import partial

import ray

from novelcap.cluster import nodes
from novelcap.cluster.image_stream import stream
from novelcap.cluster.ray_runner import NotPlaced
from novelcap.cluster.resources import Allocation
from novelcap.errors import InfrastructureError, UserError
from novelcap.stages.trained import Trained
from novelcap.training.workers import Worker

_POLL_SECONDS = 10


def _train(stage: Trained, allocation: Allocation) -> Exception | None:
    """Returns an error of ours, since Ray would put a traceback into the message of one that is raised."""
    try:
        node = nodes.use_allocation(allocation)
        stage.train(Worker(), node, stream=partial(stream, readers=allocation.readers))
    except (UserError, InfrastructureError) as error:
        return error
    return None


def run_training(stage: Trained, allocation: Allocation) -> None:
    task = ray.remote(
        num_cpus=allocation.cpus,
        num_gpus=allocation.gpus,
        max_calls=0 if nodes.reuses_processes() else 1,
        max_retries=0,
    )(_train)
    outcome = task.remote(stage, allocation)
    while not ray.wait([outcome], timeout=_POLL_SECONDS)[0]:
        # Ray would wait for ever for a node that is gone.
        if not nodes.sizes().shrunk(allocation):
            ray.cancel(outcome, force=True)
            raise NotPlaced
    if error := ray.get(outcome):
        raise error

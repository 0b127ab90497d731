"""A one-worker training as a plain Ray task."""

import ray

from novelcap.cluster.nodes import use_allocation
from novelcap.cluster.resources import Allocation
from novelcap.errors import UserError
from novelcap.stages.trained import Trained
from novelcap.training.workers import Worker


# A process serves once, since it cannot change its GPUs after PyTorch has looked for them.
@ray.remote(max_calls=1, max_retries=0)
def _train(stage: Trained, allocation: Allocation) -> str | None:
    place = use_allocation(allocation)
    try:
        stage.train(Worker(), place)
    except UserError as error:
        return str(error)
    return None


def run_training(stage: Trained, allocation: Allocation) -> None:
    task = _train.options(num_cpus=allocation.cpus, num_gpus=allocation.gpus)
    if mistake := ray.get(task.remote(stage, allocation)):
        raise UserError(mistake)

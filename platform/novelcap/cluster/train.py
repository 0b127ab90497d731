"""Trains one stage with Ray Train, on one worker or many."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

import ray
import ray.train
import torch
import torch.distributed as distributed
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchTrainer, get_device

from novelcap.cluster.image_stream import stream
from novelcap.cluster.nodes import use_allocation
from novelcap.cluster.resources import Allocation
from novelcap.cluster.start import EMBEDDED
from novelcap.cluster.train_backend import OwnRendezvous
from novelcap.errors import InfrastructureError, UserError
from novelcap.stages.trained import Trained
from novelcap.storage.paths import node_folder
from novelcap.training.workers import Worker

# The other workers wait in a collective while the first validates and uploads a checkpoint. NCCL's default is ten
# minutes. Ray Train notices a dead worker without this limit.
COLLECTIVE_TIMEOUT = timedelta(hours=6)


class NotPlaced(Exception):
    """A training's workers found no room in time."""


class _Trainer(TorchTrainer):
    """Without the helpers that would only cost each training a process. Ray Train has no setting for them."""

    def _create_default_callbacks(self) -> list[Any]:
        unused = {"DatasetsCallback"}  # the stages read their own inputs
        if EMBEDDED in os.environ:
            # It needs the dashboard. Without one it logs a traceback, and holds up the end of a training for 12 s.
            unused.add("PlacementGroupCleanerCallback")
        return [callback for callback in super()._create_default_callbacks() if type(callback).__name__ not in unused]


def _meeting_point(on_one_node: bool, scratch: str) -> str:
    """Workers on one node meet at a file. PyTorch's TCP rendezvous listens on every interface, and asks DNS."""
    if on_one_node:
        return f"file://{scratch}/rendezvous"
    host = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as probe:
        port = probe.getsockname()[1]
    return f"tcp://[{host}]:{port}" if family == socket.AF_INET6 else f"tcp://{host}:{port}"


@contextmanager
def _joined(worker: Worker, whole_gpu: bool) -> Iterator[None]:
    """Connects a training's workers, if there are several."""
    if worker.size == 1:
        yield
        return
    on_one_node = ray.train.get_context().get_local_world_size() == worker.size
    with tempfile.TemporaryDirectory(prefix="meeting-", ignore_cleanup_errors=True) as scratch:
        meeting = broadcast_from_rank_zero(_meeting_point(on_one_node, scratch) if worker.leads else None)
        backend = "nccl" if whole_gpu else "gloo"  # NCCL cannot put two workers on one card
        os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")
        distributed.init_process_group(
            backend, init_method=meeting, rank=worker.rank, world_size=worker.size, timeout=COLLECTIVE_TIMEOUT
        )
        yield


def _work(config: dict[str, Any]) -> None:
    stage, allocation = ray.get(config["stage"]), config["allocation"]
    context = ray.train.get_context()
    # A worker sees every card that its group has on the node, so only Ray Train knows which is its own.
    card = (get_device().index or 0) if allocation.gpus else 0
    place = use_allocation(allocation, card)
    device = torch.device("cuda", card) if allocation.gpus else torch.device("cpu")
    worker = Worker(context.get_world_rank(), context.get_world_size(), device)
    # Progress goes through the stage's folder. ray.train.report would stall each epoch for the controller's poll.
    with _joined(worker, whole_gpu=allocation.gpus == 1):
        stage.train(worker, place, stream=partial(stream, readers=allocation.readers // allocation.workers))


def run_training(stage: Trained, allocation: Allocation) -> int:
    """Returns the number of workers. Checkpoints are in the stage's folder, so Ray's storage is only scratch space."""
    with tempfile.TemporaryDirectory(prefix="train-", dir=node_folder(), ignore_cleanup_errors=True) as scratch:
        trainer = _Trainer(
            _work,
            train_loop_config={"stage": ray.put(stage), "allocation": allocation},
            torch_config=OwnRendezvous(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=allocation.workers, use_gpu=allocation.gpus > 0, resources_per_worker=allocation.bundle
            ),
            run_config=ray.train.RunConfig(
                name=f"{stage.name}-{stage.key}",
                storage_path=scratch,
                # Ray Train would wait for ever for workers whose node is gone.
                failure_config=ray.train.FailureConfig(controller_failure_limit=0),
            ),
        )
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            for failure in getattr(error, "worker_failures", {}).values():
                if isinstance(failure, UserError | InfrastructureError):
                    raise failure from None
            if "StartupTimeout" in type(getattr(error, "controller_failure", None)).__name__:
                raise NotPlaced from error
            raise
    return allocation.workers

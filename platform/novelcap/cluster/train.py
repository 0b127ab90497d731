"""Trains one stage on several workers, with Ray Train."""

import os
import tempfile
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import ray
import ray.train
import torch
import torch.distributed as distributed
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from novelcap.cluster.image_stream import stream
from novelcap.cluster.nodes import use_allocation
from novelcap.cluster.ray_runner import NotPlaced
from novelcap.cluster.resources import Allocation
from novelcap.cluster.start import EMBEDDED
from novelcap.errors import InfrastructureError, UserError
from novelcap.stages.trained import Trained
from novelcap.storage.paths import node_folder
from novelcap.training.workers import Worker

# The other workers wait in a collective while the first validates and uploads a checkpoint. NCCL's default is ten
# minutes. Ray Train notices a dead worker without this limit.
COLLECTIVE_TIMEOUT = timedelta(hours=6)


@dataclass
class _Rendezvous(TorchConfig):
    """The embedded Ray's workers meet at a file, since PyTorch's usual rendezvous listens on every interface."""

    file: str | None = None
    whole_gpus: bool = False

    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class _Backend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, config: _Rendezvous) -> None:
        if (size := len(worker_group)) > 1:
            meeting = f"file://{config.file}" if config.file else worker_group.execute_single(0, _free_address)
            joining = (config.whole_gpus, meeting)
            ray.get([worker_group.execute_single_async(rank, _join, *joining, rank, size) for rank in range(size)])


def _free_address() -> str:
    from ray._common.network_utils import build_address
    from ray.train._internal.utils import get_address_and_port

    return f"tcp://{build_address(*get_address_and_port())}"


def _join(whole_gpus: bool, meeting: str, rank: int, size: int) -> None:
    # NCCL cannot put two workers on one card. A worker without CUDA says so itself, in `use_allocation`.
    backend = "nccl" if whole_gpus and torch.cuda.is_available() else "gloo"
    os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")
    distributed.init_process_group(backend, init_method=meeting, rank=rank, world_size=size, timeout=COLLECTIVE_TIMEOUT)


def _work(config: dict[str, Any]) -> None:
    stage, allocation = ray.get(config["stage"]), config["allocation"]
    node, context = use_allocation(allocation), ray.train.get_context()
    device = get_device() if allocation.gpus and torch.cuda.is_available() else torch.device("cpu")
    worker = Worker(context.get_world_rank(), context.get_world_size(), device)
    # Progress goes through the stage's folder. ray.train.report would stall each epoch for the controller's poll.
    stage.train(worker, node, stream=partial(stream, readers=allocation.readers // allocation.workers))


def run_training(stage: Trained, allocation: Allocation) -> None:
    """Checkpoints are the loop's own, in the stage's folder, so Ray's storage is only scratch space."""
    with tempfile.TemporaryDirectory(prefix="train-", dir=node_folder(), ignore_cleanup_errors=True) as scratch:
        trainer = TorchTrainer(
            _work,
            train_loop_config={"stage": ray.put(stage), "allocation": allocation},
            torch_config=_Rendezvous(
                file=f"{scratch}/rendezvous" if EMBEDDED in os.environ else None, whole_gpus=allocation.gpus == 1
            ),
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

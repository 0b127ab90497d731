"""Ray Train around the one training loop."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import ray.train
import torch
import torch.distributed as distributed
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from novelcap.cluster import shards
from novelcap.cluster.resources import Allocation
from novelcap.cluster.start import EMBEDDED
from novelcap.errors import UserError
from novelcap.pipeline.stage import Trained
from novelcap.training.workers import Worker


@dataclass
class _FileRendezvous(TorchConfig):
    """For the embedded Ray. PyTorch's usual rendezvous listens on every network interface."""

    file: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: _FileRendezvous) -> None:
        size = len(worker_group)
        if size > 1:
            joining = (backend_config.backend, f"file://{backend_config.file}")
            ray.get([worker_group.execute_single_async(rank, _join, *joining, rank, size) for rank in range(size)])


def _join(backend: str, method: str, rank: int, size: int) -> None:
    distributed.init_process_group(backend, init_method=method, rank=rank, world_size=size)


def _work(config: dict[str, Any]) -> None:
    stage, allocation = ray.get(config["stage"]), config["allocation"]
    shards.use_allocation(allocation)
    context = ray.train.get_context()
    device = get_device() if allocation.gpus and torch.cuda.is_available() else torch.device("cpu")
    worker = Worker(context.get_world_rank(), context.get_world_size(), device)
    try:
        # Progress goes through the stage's folder. ray.train.report would stall each epoch for the controller's poll.
        stage.train(worker, stream=shards.stream)
    except UserError as error:
        # Ray would bury the message in a traceback.
        (Path(config["scratch"]) / "mistake").write_text(str(error), encoding="utf-8")
        raise


def run_training(stage: Trained, allocation: Allocation) -> None:
    """Checkpoints are the loop's own, in the stage's folder, so Ray's storage is only scratch space."""
    # NCCL cannot put two workers on one card.
    backend = "nccl" if allocation.gpus == 1 and (EMBEDDED not in os.environ or torch.cuda.is_available()) else "gloo"
    with tempfile.TemporaryDirectory(prefix=".ray-", dir=stage.folder.parent, ignore_cleanup_errors=True) as scratch:
        trainer = TorchTrainer(
            _work,
            train_loop_config={"stage": ray.put(stage), "allocation": allocation, "scratch": scratch},
            torch_config=_FileRendezvous(backend, file=f"{scratch}/rendezvous")
            if EMBEDDED in os.environ
            else TorchConfig(backend),
            scaling_config=ray.train.ScalingConfig(
                num_workers=allocation.workers, use_gpu=allocation.gpus > 0, resources_per_worker=allocation.bundle
            ),
            run_config=ray.train.RunConfig(name=f"{stage.name}-{stage.key}", storage_path=scratch),
        )
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            if (mistake := Path(scratch) / "mistake").exists():
                raise UserError(mistake.read_text(encoding="utf-8")) from error
            raise

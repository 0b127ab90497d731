"""What Ray Train's controller knows of a training. The controller imports this file, so it must not import PyTorch."""

from typing import Any

from ray.train.backend import Backend, BackendConfig

from novelcap.cluster.actor_exit import skip_destructors_at_exit


class _SharedCards(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see the cards of the node's other workers

    def on_start(self, worker_group: Any, backend_config: BackendConfig) -> None:
        skip_destructors_at_exit()  # this runs in the controller


class OwnRendezvous(BackendConfig):
    """Leaves the device and the process group to the workers, since Ray Train's own rendezvous is always over TCP."""

    backend = "chosen by the workers"  # TorchTrainer reads it

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedCards

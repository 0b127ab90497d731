"""The cluster's nodes as Ray sees them."""

import os
import socket
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from novelcap.cluster.resources import Allocation, Nodes
from novelcap.errors import InfrastructureError

_ANSWER_WITHIN = 300
# With this at 1, Ray hides all GPUs from a task that reserves none.
_SEES_EVERY_GPU = {"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}}


def alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def here() -> dict[str, float]:
    """A resource that only this node has."""
    return {f"node:{ray.util.get_node_ip_address()}": 0.001}


def sizes() -> Nodes:
    return Nodes([(int(node["Resources"].get("CPU", 0)), int(node["Resources"].get("GPU", 0))) for node in alive()])


def card_types() -> set[str | None]:
    """Ray's names for them, such as A100. None stands for cards that it could not name."""
    prefix = "accelerator_type:"
    return {
        next((name.removeprefix(prefix) for name in node["Resources"] if name.startswith(prefix)), None)
        for node in alive()
        if node["Resources"].get("GPU")
    }


def start_task(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Its process ends with it, so that no idle worker keeps CUDA's memory. `options` are Ray's."""
    return ray.remote(max_calls=1, max_retries=0)(lambda given: function(*given)).options(**options).remote(arguments)


def ask_each(nodes: list[dict[str, Any]], question: Callable[[int], Any], with_gpus: bool = False) -> dict[str, Any]:
    """By node id, what `question` returns there for its number of GPUs, or the Ray error that came instead.

    The tasks reserve nothing, so they do not wait for other work. `with_gpus` lets them see the GPUs all the same.
    """
    asked = {}
    for node in nodes:
        gpus = int(node["Resources"].get("GPU", 0))
        asked[node["NodeID"]] = start_task(
            question,
            gpus,
            num_cpus=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
            runtime_env=_SEES_EVERY_GPU if gpus and with_gpus else None,
        )
    answers = {}
    for node_id, task in asked.items():
        try:
            answers[node_id] = ray.get(task, timeout=_ANSWER_WITHIN)
        except ray.exceptions.RayError as error:
            answers[node_id] = error
    return answers


def lost_among(nodes: list[dict[str, Any]]) -> list[str]:
    """Asks them, since Ray's own list keeps a dead node for some seconds."""
    errors = ask_each(nodes, lambda gpus: None)
    return [node["NodeManagerAddress"] for node in nodes if errors[node["NodeID"]]]


def use_allocation(allocation: Allocation, card: int = 0) -> str:
    """Holds this worker to its share, since Ray only does the bookkeeping. Returns its node, CPUs and GPU in words.

    `card` is its own GPU's number among those that it sees.
    """
    import torch

    from novelcap.checks.cuda import cuda_problem

    torch.set_num_threads(allocation.cpus)
    address = ray.util.get_node_ip_address()
    place = f"{address}, {allocation.cpus} CPU{'s' * (allocation.cpus > 1)}"
    if not allocation.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        return place
    problem = cuda_problem(card)
    if problem:
        raise InfrastructureError(
            f"A worker on node {address} ({socket.gethostname()}) was given a GPU that it cannot use. {problem} "
            "To work on CPUs instead, set `gpus: 0` in each section of `resources`."
        )
    torch.cuda.set_device(card)
    return f"{place}, {allocation.gpus:g} of GPU {ray.get_gpu_ids()[0]}, {torch.cuda.get_device_name(card)}"

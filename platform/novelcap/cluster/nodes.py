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


def alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def here() -> dict[str, float]:
    """A resource that only this node has."""
    return {f"node:{ray.util.get_node_ip_address()}": 0.001}


def sizes() -> Nodes:
    return Nodes([(int(node["Resources"].get("CPU", 0)), int(node["Resources"].get("GPU", 0))) for node in alive()])


def ask_each(nodes: list[dict[str, Any]], question: Callable[[], Any]) -> list[Any]:
    """Each node's answer, or the Ray error that came instead."""
    task = ray.remote(num_cpus=0, max_retries=0)(lambda: question())
    asked = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote()
        for node in nodes
    ]
    answers = []
    for each in asked:
        try:
            answers.append(ray.get(each, timeout=_ANSWER_WITHIN))
        except ray.exceptions.RayError as error:
            answers.append(error)
    return answers


def lost_among(nodes: list[dict[str, Any]]) -> list[str]:
    """Asks them, since Ray's own list keeps a dead node for some seconds."""
    answers = ask_each(nodes, lambda: None)
    return [node["NodeManagerAddress"] for node, answer in zip(nodes, answers, strict=True) if answer]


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

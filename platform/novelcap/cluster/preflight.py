"""Checks a cluster before any work, so that a bad node or a stage too large for its GPU costs seconds and is named."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from novelcap.cache.stage import Stage
from novelcap.checks.cuda import card_count
from novelcap.checks.measure import Cost, Step, cost_of
from novelcap.checks.node import Finding, Needs, check_node, versions
from novelcap.cluster.resources import Allocation, Nodes, section_of
from novelcap.errors import UserError, cause_of, examples

_ANSWER_WITHIN = 300
# With this at 1, Ray hides all GPUs from a task that reserves none.
_SEES_EVERY_GPU = {"env_vars": {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}}
# A job tries one captioner on each GPU. This one uses cuBLAS, cuDNN and bf16, as the others do.
_SHORT_FORM = ("lstm_c",)
_costs: dict[str | None, dict[str, Cost]] = {}  # by the type of card and the step


def _start_task(function: Callable[[], Any], **options: Any) -> Any:
    """Its process ends with it, so that no idle worker keeps CUDA's memory. `options` are Ray's."""
    import ray

    return ray.remote(max_calls=1, max_retries=0)(lambda: function()).options(**options).remote()


def findings_by_node(needs: Needs, kinds: Sequence[str]) -> list[tuple[str, list[Finding]]]:
    """Each node's address and findings. Its GPUs each take a step of these `kinds` of captioner.

    The tasks reserve nothing, so the answer does not wait for other jobs to end.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from novelcap.cluster.nodes import alive

    asked, workspace_id, expected = [], needs.workspace.id, versions()
    for node in alive():
        gpus = int(node["Resources"].get("GPU", 0))
        task = _start_task(
            partial(check_node, needs, workspace_id, expected, gpus, kinds if gpus else ()),
            num_cpus=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
            runtime_env=_SEES_EVERY_GPU if gpus and kinds else None,
        )
        asked.append((node["NodeManagerAddress"], task))
    answers = []
    for address, task in sorted(asked, key=lambda each: each[0]):
        try:
            answers.append((address, ray.get(task, timeout=_ANSWER_WITHIN)))
        except ray.exceptions.RayError as error:
            detail = f"It cannot run novelcap ({cause_of(error)}). Install the driver's versions there."
            answers.append((address, [Finding("versions", "failed", detail)]))
    return answers


def check_nodes(needs: Needs) -> list[str]:
    """The short form of `doctor`. Returns warnings, and raises if a node could not do its work."""
    nodes = findings_by_node(needs, _SHORT_FORM if needs.gpus else ())
    problems, warnings = [], []
    for address, findings in nodes:
        if failed := [f"{each.check}: {each.detail}" for each in findings if each.status == "failed"]:
            problems.append(f"Node {address}, {examples(failed, 2)}")
        warnings += [f"node {address}, {each.check}: {each.detail}" for each in findings if each.status == "warning"]
    if problems:
        listed = "\n".join(problems[:3])
        raise UserError(
            f"{len(problems)} of the {len(nodes)} nodes cannot run this job. {listed}\n"
            "`novelcap doctor` lists every check on every node."
        )
    return warnings


def card_shares(
    stages: Sequence[tuple[Stage, Allocation]], say: Callable[[str], None] = lambda text: None
) -> dict[str, float]:
    """By stage key, the share of the smallest GPU's memory that one worker needs. Refuses a stage that cannot fit.

    Each figure comes from one real step at the stage's shapes, on each type of card. A stage is left out if it has no
    GPU, or if its step cannot be tried.
    """
    if not (on_gpus := [(stage, allocation) for stage, allocation in stages if allocation.gpus]):
        return {}
    from novelcap.checks.cards import needed_on, refuse_oversized
    from novelcap.checks.work import work_of

    planned = [
        (stage, allocation, work)
        for stage, allocation in on_gpus
        if (work := work_of(stage, allocation.workers)) and work.steps
    ]
    steps = {repr(step): step for _, _, work in planned for step, _ in work.steps}
    shares: dict[str, float] = {}
    for card_type in _card_types():
        known = _costs.setdefault(card_type, {})
        if new := {name: step for name, step in steps.items() if name not in known}:
            largest = max((allocation for _, allocation in on_gpus), key=lambda allocation: allocation.gpus)
            known.update(zip(new, costs_on_a_worker(list(new.values()), largest, False, card_type), strict=True))
        for stage, allocation, work in planned:
            costs = [known[repr(step)] for step, _ in work.steps]
            if not (card := costs[0].card) or any(cost.failure for cost in costs):
                continue
            refuse_oversized(stage, card, needed := needed_on(card, work, costs))
            share = needed / card.memory
            if share > allocation.gpus:
                say(
                    f"warning: {stage.label} needs {share:.0%} of the {card.name}'s memory, "
                    f"but resources.{section_of(stage)}.gpus is {allocation.gpus:g}. Sharing the card may exhaust it."
                )
            shares[stage.key] = max(share, shares.get(stage.key, 0))
    return shares


def _card_types() -> set[str | None]:
    """Ray's names for them, such as A100. None stands for cards that it could not name."""
    from novelcap.cluster.nodes import alive

    prefix = "accelerator_type:"
    return {
        next((name.removeprefix(prefix) for name in node["Resources"] if name.startswith(prefix)), None)
        for node in alive()
        if node["Resources"].get("GPU")
    }


def costs_on_a_worker(
    steps: Sequence[Step], allocation: Allocation, timed: bool, card_type: str | None = None
) -> list[Cost]:
    """One after another, in a Ray task that holds one worker's resources."""
    import ray

    def measure() -> list[Cost]:
        return [cost_of(step, allocation.gpus > 0, allocation.cpus, timed) for step in steps]

    task = _start_task(measure, num_cpus=allocation.cpus, num_gpus=allocation.gpus, accelerator_type=card_type)
    try:
        return list(ray.get(task))
    except ray.exceptions.RayError as error:
        return [Cost(None, failure=cause_of(error))] * len(steps)


def this_machine() -> Nodes:
    """As the embedded Ray would count it, without starting one."""
    from ray._private.utils import get_num_cpus

    return Nodes([(get_num_cpus(override_docker_cpu_warning=True), card_count())])

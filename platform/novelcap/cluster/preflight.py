"""Checks a cluster before any work, so that a bad node or a stage too large for its GPU costs seconds and is named."""

from collections.abc import Callable, Sequence
from itertools import repeat

from novelcap.cache.stage import Stage, upstream
from novelcap.checks.cuda import card_count
from novelcap.checks.measure import Cost
from novelcap.checks.node import Finding, Needs, check_node, versions
from novelcap.checks.rehearsal import Turn, rehearse
from novelcap.cluster.resources import Allocation, Nodes, needs_ray
from novelcap.errors import UserError, cause_of, examples
from novelcap.stages.runner import Runner

# A job tries one captioner on each GPU. This one uses cuBLAS, cuDNN and bf16, as the others do.
_SHORT_FORM = ("lstm_c",)
_costs: dict[tuple[str | None, object], Cost] = {}  # by the type of card and the kind of turn


def findings_by_node(needs: Needs, kinds: Sequence[str]) -> list[tuple[str, list[Finding]]]:
    """Each node's address and findings. Its GPUs each take a step of these `kinds` of captioner."""
    from novelcap.cluster.nodes import alive, ask_each

    workspace_id, expected = needs.workspace.id, versions()
    nodes = sorted(alive(), key=lambda node: node["NodeManagerAddress"])
    answers = ask_each(
        nodes, lambda gpus: check_node(needs, workspace_id, expected, gpus, kinds if gpus else ()), bool(kinds)
    )
    for node_id, answer in answers.items():
        if isinstance(answer, Exception):
            detail = f"It cannot run novelcap ({cause_of(answer)}). Install the driver's versions there."
            answers[node_id] = [Finding("versions", "failed", detail)]
    return [(node["NodeManagerAddress"], answers[node["NodeID"]]) for node in nodes]


def check_nodes(needs: Needs) -> list[str]:
    """The short form of `doctor`. Returns warnings, and raises if a node could not do its work."""
    nodes = findings_by_node(needs, _SHORT_FORM if needs.gpus else ())
    problems, warnings = [], []
    for address, findings in nodes:
        failed = [f"{check}: {detail}" for check, status, detail in findings if status == "failed"]
        if failed:
            problems.append(f"Node {address}, {examples(failed, 2)}")
        warnings += [f"node {address}, {check}: {detail}" for check, status, detail in findings if status == "warning"]
    if problems:
        listed = "\n".join(problems[:3])
        raise UserError(
            f"{len(problems)} of the {len(nodes)} nodes cannot run this job. {listed}\n"
            "`novelcap doctor` lists every check on every node."
        )
    return warnings


def turn_of(stage: Stage, allocation: Allocation | None) -> Turn:
    """None stands for the driver."""
    return Turn(stage, allocation.workers, allocation.cpus, allocation.gpus) if allocation else Turn(stage)


def card_shares(
    stages: Sequence[tuple[Stage, Allocation]], on_start: Callable[[Stage], None], say: Callable[[str], None]
) -> dict[str, float]:
    """By stage key, the share of the smallest GPU's memory that one worker needs. Refuses a stage that cannot fit.

    Each figure comes from a rehearsal on each type of card. A stage is left out if its rehearsal fails.
    """
    from novelcap.cluster.nodes import card_types

    turns = [turn_of(stage, allocation) for stage, allocation in stages]
    shares: dict[str, float] = {}
    for card_type in card_types():
        new = [turn for turn in turns if (card_type, turn.kind) not in _costs]
        if new:
            for turn, cost in zip(new, rehearse_on_a_worker(new, False, card_type, on_start), strict=True):
                _costs[card_type, turn.kind] = cost
        for turn in turns:
            stage, cost = turn.stage, _costs[card_type, turn.kind]
            if not cost.card or cost.failure:
                continue
            share = cost.memory_for(stage) / cost.card.memory
            if share > turn.gpus:
                say(
                    f"warning: {stage.label} needs {share:.0%} of the {cost.card.name}'s memory, "
                    f"but resources.{stage.resources}.gpus is {turn.gpus:g}. Sharing the card may exhaust it."
                )
            shares[stage.key] = max(share, shares.get(stage.key, 0))
    return shares


def rehearse_on_a_worker(
    turns: Sequence[Turn],
    timed: bool = True,
    card_type: str | None = None,
    on_start: Callable[[Stage], None] = lambda stage: None,
) -> list[Cost]:
    """`rehearse`, in a Ray task that holds the largest of the turns' resources.

    The driver's first stages are computed for real, since they may download weights and a worker need have no internet.
    """
    import ray

    from novelcap.cluster.nodes import start_task

    missing = upstream((turn.stage for turn in turns if needs_ray(turn.stage)), only_missing=True)
    first = [stage for stage in missing if not any(map(needs_ray, upstream([stage])))]
    for stage in first:
        on_start(stage)
        Runner().compute(stage)
    computed = {stage.key for stage in first}
    rest = [turn for turn in turns if turn.stage.key not in computed]
    gpus, cpus = max((turn.gpus, turn.cpus) for turn in turns)
    task = start_task(rehearse, rest, timed, num_cpus=cpus, num_gpus=gpus, accelerator_type=card_type)
    try:
        costs = iter(ray.get(task))
    except ray.exceptions.RayError as error:
        costs = repeat(Cost(failure=cause_of(error)))
    return [Cost(amount="done now") if turn.stage.key in computed else next(costs) for turn in turns]


def this_machine() -> Nodes:
    """As the embedded Ray would count it, without starting one."""
    from ray._private.utils import get_num_cpus

    return Nodes([(get_num_cpus(override_docker_cpu_warning=True), card_count())])

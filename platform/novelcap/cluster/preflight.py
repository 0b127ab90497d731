"""Checks every node of a cluster before any work, so that a bad one costs seconds and names itself."""

import platform
import uuid
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from novelcap.errors import UserError, cause_of, examples
from novelcap.package import __version__
from novelcap.storage.files import write_text
from novelcap.storage.paths import NODE_CACHE, node_folder
from novelcap.storage.workspace import Workspace

_LIBRARIES = ("ray", "torch", "torchvision", "timm", "numpy", "pillow", "pyarrow", "pydantic", "safetensors")


@dataclass(frozen=True)
class Needs:
    """What a job expects of each node."""

    workspace: Workspace
    samples: list[Path]  # a file of each input that workers read
    tracking_server: str | None = None


def versions() -> dict[str, str]:
    found = {"Python": platform.python_version().rpartition(".")[0], "novelcap": __version__}
    for name in _LIBRARIES:
        try:
            # A head without GPUs may have the CPU build of the same release.
            found[name] = metadata.version(name).partition("+")[0]
        except metadata.PackageNotFoundError:
            found[name] = "none"
    return found


def inspect(needs: Needs, workspace_id: str, expected: dict[str, str]) -> tuple[list[str], list[str]]:
    """Runs on a node. Returns its problems and its warnings."""
    problems = [
        f"it has {name} {found}, and the driver has {expected[name]}"
        for name, found in versions().items()
        if found != expected[name]
    ]

    def attempt(what: str, action: Any, into: list[str]) -> None:
        try:
            action()
        except Exception as error:
            into.append(f"it cannot {what} ({cause_of(error)})")

    def use_workspace() -> None:
        if needs.workspace.id != workspace_id:
            raise UserError("another folder stands at that path")
        _write_in(needs.workspace.root / "locks")

    attempt(f"use the workspace {needs.workspace.root}", use_workspace, problems)
    attempt(f"write to its {NODE_CACHE}", lambda: _write_in(node_folder()), problems)
    for sample in needs.samples:
        attempt(f"read {sample}", lambda sample=sample: sample.open("rb").close(), problems)
    warnings: list[str] = []
    if server := needs.tracking_server:
        import requests

        # Only the driver records, so this alone is no reason to stop.
        attempt("reach the MLflow server", lambda: requests.get(f"{server}/health", timeout=10).close(), warnings)
    return problems, warnings


def _write_in(folder: Path) -> None:
    write_text(probe := folder / f"probe-{uuid.uuid4().hex}", "")
    probe.unlink()


def check_nodes(needs: Needs) -> list[str]:
    """Warnings. A node that could not do its work is raised."""
    from novelcap.cluster.nodes import alive, ask_each

    nodes, workspace_id, expected = alive(), needs.workspace.id, versions()
    problems, warnings = [], []
    for node, answer in zip(nodes, ask_each(nodes, lambda: inspect(needs, workspace_id, expected)), strict=True):
        found, noted = (
            ([f"it cannot run novelcap ({cause_of(answer)})"], []) if isinstance(answer, Exception) else answer
        )
        problems += [f"Node {node['NodeManagerAddress']}: {'; '.join(found)}"] * bool(found)
        warnings += [f"node {node['NodeManagerAddress']}: {each}." for each in noted]
    if problems:
        raise UserError(
            f"{len(problems)} of the {len(nodes)} nodes cannot run this job. {examples(problems)}. "
            "Every node needs the driver's versions, and the same data and workspace."
        )
    return warnings

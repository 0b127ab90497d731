"""What `doctor` and a job's preflight check on one node: versions, storage, the MLflow server and the GPUs."""

import platform
import tempfile
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from novelcap.errors import UserError, cause_of
from novelcap.package import __version__
from novelcap.storage.files import write_text
from novelcap.storage.paths import NODE_CACHE, node_folder
from novelcap.storage.places import place
from novelcap.storage.workspace import Workspace

_LIBRARIES = ("ray", "torch", "torchvision", "timm", "numpy", "pillow", "pyarrow", "pydantic", "safetensors")

Status = Literal["ok", "warning", "failed"]


class Finding(NamedTuple):
    """The outcome of one check. `detail` is whole sentences, and holds the mend unless all is well."""

    check: str
    status: Status
    detail: str


@dataclass(frozen=True)
class Needs:
    """What a job expects of each node."""

    workspace: Workspace
    samples: list[Path]  # a file of each input that workers read, or the data folder
    tracking_server: str | None = None
    gpus: bool = False  # whether it will use them


def versions() -> dict[str, str]:
    installed = {"Python": platform.python_version().rpartition(".")[0], "novelcap": __version__}
    for name in _LIBRARIES:
        try:
            # A head without GPUs may have the CPU build of the same release.
            installed[name] = metadata.version(name).partition("+")[0]
        except metadata.PackageNotFoundError:
            installed[name] = "none"
    return installed


def attempt(check: str, what: str, action: Callable[[], str], mend: str = "", status: Status = "failed") -> Finding:
    """`action` returns what to say if it works. If it raises, the finding says that the node cannot do `what`."""
    try:
        return Finding(check, "ok", action())
    except Exception as error:
        return Finding(check, status, f"It cannot {what} ({cause_of(error)}). {mend}".strip())


def check_versions(expected: dict[str, str]) -> Finding:
    installed = versions()
    other = [
        f"{name} {installed[name]} where the driver has {version}"
        for name, version in expected.items()
        if installed[name] != version
    ]
    if other:
        return Finding("versions", "failed", f"It has {', and '.join(other)}. Install the driver's versions there.")
    shown = ("Python", "novelcap", "torch", "ray")
    return Finding("versions", "ok", ", ".join(f"{name} {installed[name]}" for name in shown) + ".")


def check_storage(needs: Needs, workspace_id: str) -> list[Finding]:
    def use_workspace() -> str:
        if needs.workspace.id != workspace_id:
            raise UserError("another folder stands at that path")
        return _write_in(needs.workspace.root)

    shared = "Every node needs it at that path: mount it there, or use an s3:// URL."
    findings = [
        attempt("workspace", f"use the workspace {needs.workspace.root}", use_workspace, shared),
        attempt(
            "node cache",
            f"write to its {NODE_CACHE}",
            lambda: _write_in(node_folder()),
            f"Set {NODE_CACHE} to a folder on the node's own disk.",
        ),
    ]
    return findings + [attempt("data", f"read {sample}", partial(_read, sample), shared) for sample in needs.samples]


def check_server(address: str) -> Finding:
    import requests

    def ask() -> str:
        requests.get(f"{address}/health", timeout=10).close()
        return f"{address} answers."

    # Only the driver records, so this alone is no reason to stop.
    return attempt("tracking", "reach the MLflow server", ask, "Check MLFLOW_TRACKING_URI and the firewall.", "warning")


def check_devices(gpus: int, kinds: Sequence[str]) -> list[Finding]:
    """One real training step of each kind of captioner on each GPU. Without a GPU, on the CPU."""
    with tempfile.TemporaryDirectory(prefix="doctor-") as scratch:
        if not gpus:
            return [_check_step("CPU", kind, "cpu", Path(scratch)) for kind in kinds]
        return [finding for card in range(gpus) for finding in _check_card(card, kinds, Path(scratch))]


def _check_card(card: int, kinds: Sequence[str], scratch: Path) -> list[Finding]:
    import torch

    from novelcap.checks.cuda import cuda_problem

    title, problem = f"GPU {card}", cuda_problem(card)
    if problem:
        return [Finding(title, "failed", problem)]
    about = torch.cuda.get_device_properties(card)
    summary = f"{about.name}, {about.total_memory / 1e9:.0f} GB, CUDA {torch.version.cuda}."
    with torch.cuda.device(card):
        return [Finding(title, "ok", summary), *(_check_step(title, kind, f"cuda:{card}", scratch) for kind in kinds)]


def _check_step(title: str, kind: str, device: str, scratch: Path) -> Finding:
    import torch

    from novelcap.checks.agreement import compare_with_cpu

    check = f"{title}, {kind}"
    try:
        difference = compare_with_cpu(kind, torch.device(device), scratch)
    except torch.OutOfMemoryError:
        return Finding(check, "warning", "The card is too full to try a step. See what `nvidia-smi` lists on it.")
    except Exception as error:
        mend = "Install PyTorch afresh, and take any other cuDNN or CUDA off LD_LIBRARY_PATH."
        return Finding(check, "failed", f"A training step fails ({cause_of(error)}). {mend}")
    if difference.acceptable:
        return Finding(check, "ok", f"In a training step, {difference}.")
    mend = "Leave this card out with CUDA_VISIBLE_DEVICES, and look for its errors in `nvidia-smi -q`."
    return Finding(check, "failed", f"It computes wrongly: in a training step, {difference}. {mend}")


def check_node(
    needs: Needs, workspace_id: str, expected: dict[str, str], gpus: int, kinds: Sequence[str]
) -> list[Finding]:
    """`workspace_id` and `expected` are the driver's. With no `kinds` of captioner to try, PyTorch is not imported."""
    findings = [check_versions(expected), *check_storage(needs, workspace_id)]
    if needs.tracking_server:
        findings.append(check_server(needs.tracking_server))
    if kinds:
        findings += check_devices(gpus, kinds)
    return findings


def _write_in(folder: Path) -> str:
    probe = folder / f"probe-{uuid.uuid4().hex}"
    write_text(probe, "")
    probe.unlink()
    free = place(folder).free_bytes()
    return f"{folder} can be written." if free is None else f"{folder} can be written, with {free / 1e9:,.1f} GB free."


def _read(path: Path) -> str:
    if path.is_dir():
        next(path.iterdir(), None)
    else:
        path.open("rb").close()
    return f"{path} can be read."

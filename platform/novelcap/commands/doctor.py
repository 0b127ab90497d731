"""`novelcap doctor`: every check of this machine, or of each node of a cluster."""

import platform
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from novelcap.checks.cuda import card_count
from novelcap.checks.node import Finding, Needs, attempt, check_node, versions
from novelcap.cluster.preflight import findings_by_node
from novelcap.cluster.start import cluster_address, ray_session
from novelcap.errors import UserError, redact
from novelcap.models.registry import kinds_without_download
from novelcap.storage.workspace import Workspace
from novelcap.tracking.client import open_store, tracking_uri
from novelcap.tracking.ui import server_address


def examine(workspace: Workspace, data_root: Path, address: str | None) -> list[tuple[str, list[Finding]]]:
    """Findings by node. The first are those of the driver's own work. Without an address, Ray is not started."""
    workspace.create()
    driver = [_check_requirements(), attempt("tracking", "record runs", lambda: _open_tracking(workspace))]
    has_data = data_root.exists()
    if not has_data:
        driver.append(Finding("data", "warning", f"There is no {data_root}. Pass --data, or run `novelcap fetch`."))
    needs = Needs(workspace, [data_root] if has_data else [], _server(workspace))
    kinds = kinds_without_download()
    if not cluster_address(address):
        here = check_node(needs, workspace.id, versions(), card_count(), kinds)
        return [("driver", driver), (platform.node(), here)]
    with ray_session(address):
        return [("driver", driver), *findings_by_node(needs, kinds)]


def _check_requirements() -> Finding:
    """Another tool may have replaced a library since novelcap was installed."""
    try:
        required = [library for library in map(Requirement, metadata.requires("novelcap") or []) if not library.marker]
        other = []
        for library in required:
            installed = metadata.version(library.name)
            if not library.specifier.contains(installed, prereleases=True):
                other.append(f"{library.name} {installed} (not {library.specifier})")
    except metadata.PackageNotFoundError as error:
        return Finding("libraries", "warning", f"{error.name} is not installed. Install novelcap with pip.")
    if other:
        detail = f"novelcap is not tested with {', '.join(other)}. Installing novelcap again gets the tested versions."
        return Finding("libraries", "warning", detail)
    return Finding("libraries", "ok", f"All {len(required)} have the versions that novelcap asks for.")


def _open_tracking(workspace: Workspace) -> str:
    open_store(workspace)
    return f"{redact(tracking_uri(workspace))} opens."


def _server(workspace: Workspace) -> str | None:
    try:
        return server_address(workspace)
    except UserError:
        return None  # the driver's own check says why

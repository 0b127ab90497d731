"""Finds a saved model by a folder, a job's name, an MLflow run or an MLflow model URI."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from novelcap.cache.entries import Cache
from novelcap.cache.manifest import Manifest
from novelcap.config.schema import JOB_NAME
from novelcap.errors import UserError, cause_of
from novelcap.inference.card import CARD, parts_of, read_card
from novelcap.inference.model_files import check_files
from novelcap.storage.workspace import Workspace

_RUN = re.compile(r"(?:runs:/)?([0-9a-f]{32})(?:/model)?/?")


@contextmanager
def locate(reference: str | Path, workspace: Workspace) -> Iterator[tuple[dict[str, Any], Path]]:
    """Yields the model's card and the folder that holds its parts, which may be a download that ends with the block."""
    text = str(reference)
    saved = _in_folder(Path(text).expanduser()) or _of_job(text, workspace)
    if saved:
        yield saved
        return
    in_mlflow = _RUN.fullmatch(text) or text.startswith(("models:/", "runs:/"))
    if not in_mlflow and ("/" in text or Path(text).exists()):
        raise UserError(f"{text} is not a model's folder: it has no {CARD}.")
    with tempfile.TemporaryDirectory(
        prefix=".model-", dir=workspace.local if workspace.local.is_dir() else None
    ) as scratch:
        yield _download(text, workspace, Path(scratch))


def _of_job(name: str, workspace: Workspace) -> tuple[dict[str, Any], Path] | None:
    return _in_folder(workspace.fetch(workspace.model(name))) if re.fullmatch(JOB_NAME, name) else None


def _in_folder(folder: Path) -> tuple[dict[str, Any], Path] | None:
    # MLflow keeps a model's own files under data/.
    for root in [folder, *folder.glob("data/*")]:
        if (root / CARD).is_file():
            card = read_card(root / CARD)
            check_files(card, root)
            return card, root
    return None


def model_in_cache(card: dict[str, Any], workspace: Workspace) -> tuple[dict[str, Any], Path]:
    cache, parts = Cache(workspace.cache), parts_of(card)
    for part in parts:
        manifest = cache.entry(*part.split("/")).manifest()
        if not manifest:
            raise UserError(
                f"The model {card['name']} lacks its part {part} in {cache.root}: it was pruned or is damaged. "
                "Run its job again."
            )
        changed = _rebuilt_input(manifest, cache)
        if changed:
            raise UserError(
                f"The model {card['name']} was trained on {changed}, which has since been computed again. "
                "Run its job again."
            )
    root = cache.holding(parts)
    check_files(card, root)
    return card, root


def _rebuilt_input(manifest: Manifest, cache: Cache) -> str | None:
    """An entry that this one rests on, and that now holds another build. A pruned one says nothing either way."""
    for name, build in manifest.inputs.items():
        current = cache.entry(*name.split("/")).manifest()
        if current:
            rebuilt = name if current.build != build else _rebuilt_input(current, cache)
            if rebuilt:
                return rebuilt
    return None


def _download(reference: str, workspace: Workspace, scratch: Path) -> tuple[dict[str, Any], Path]:
    from novelcap.tracking.client import open_store, tracking_uri
    from novelcap.tracking.finished import finished_job

    try:
        client, experiment = open_store(workspace, create=False)
    except UserError as error:
        raise UserError(f"There is no model '{reference}'. {error}") from None
    from mlflow.artifacts import download_artifacts
    from mlflow.exceptions import MlflowException

    uri = tracking_uri(workspace)
    try:
        if not reference.startswith(("models:/", "runs:/")) or _RUN.fullmatch(reference):
            match = _RUN.fullmatch(reference)
            run = client.get_run(match[1]) if match else finished_job(client, experiment, reference)
            if run.data.tags.get("best") == "true":
                run = client.get_run(run.data.tags["mlflow.parentRunId"])
            stored = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
            if stored.isdisjoint([CARD, "model"]):
                raise UserError(
                    f"There is no model '{reference}' for photos. None is saved for a row that trains nothing, "
                    "or that was trained on backbone.features or detector.scores, which novelcap cannot compute."
                )
            if run.data.tags.get("kind") != "job":
                # Only a job's best model is stored whole in MLflow. The others' parts are in the cache.
                downloaded = Path(client.download_artifacts(run.info.run_id, CARD, str(scratch)))
                return model_in_cache(read_card(downloaded, workspace.cache), workspace)
            reference = f"{run.info.artifact_uri}/model"
        downloaded_model = _in_folder(
            Path(download_artifacts(reference, dst_path=str(scratch), tracking_uri=uri, registry_uri=uri))
        )
    except (MlflowException, OSError) as error:
        raise UserError(f"Cannot get the model {reference} from MLflow: {cause_of(error)}") from None
    if not downloaded_model:
        raise UserError(f"{reference} is not a novelcap model.")
    return downloaded_model

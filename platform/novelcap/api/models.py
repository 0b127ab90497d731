"""Loading saved models from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from novelcap.storage.workspace import Workspace

if TYPE_CHECKING:
    from novelcap.inference.model import SavedModel


def load_model(
    reference: str | Path, *, workspace: str | Path | None = None, trust_code: bool = False, objects: Sequence[str] = ()
) -> "SavedModel":
    """By a job's name, a model's folder, an MLflow run id or a model URI. Call `.caption(images)` on it.

    `trust_code` runs the Python source that a plug-in model carries. Without it, the plug-in must be importable.
    `objects` are more names to look for, as `novelcap caption --objects` takes them.
    """
    from novelcap.commands.find_model import locate
    from novelcap.inference.model import SavedModel
    from novelcap.inference.teach import with_objects

    names = objects.split(",") if isinstance(objects, str) else objects
    with (
        locate(reference, Workspace.at(workspace)) as located,
        with_objects(*located, names, trust_code) as (card, root),
    ):
        return SavedModel(card, root, trust_code=trust_code)

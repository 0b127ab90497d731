"""Loading saved models from Python."""

from pathlib import Path
from typing import TYPE_CHECKING

from novelcap.storage.workspace import Workspace

if TYPE_CHECKING:
    from novelcap.inference.model import SavedModel


def load_model(reference: str | Path, *, workspace: str | Path | None = None, trust_code: bool = False) -> "SavedModel":
    """By a job's name, a model's folder, an MLflow run id or a model URI. Call `.caption(images)` on it.

    `trust_code` runs the Python source that a plug-in model carries. Without it, the plug-in must be importable.
    """
    from novelcap.driver.find_model import locate
    from novelcap.inference.model import SavedModel

    with locate(reference, Workspace.at(workspace)) as (card, root):
        return SavedModel(card, root, trust_code=trust_code)

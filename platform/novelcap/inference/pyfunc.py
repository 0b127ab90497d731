"""A saved model as an MLflow pyfunc, which takes image paths and returns captions. Nothing is pickled."""

import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

from novelcap.inference.card import CARD, read_card
from novelcap.package import PACKAGE_FOLDER

_NEEDED = (
    "torch",
    "torchvision",
    "timm",
    "safetensors",
    "pillow",
    "pydantic",
    "pyyaml",
    "beautifulsoup4",
    "numpy",
    "mlflow",
)


def save_pyfunc(model: Path, target: Path) -> Path:
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    # The package's code travels with the model, since novelcap is not on a package index.
    code = shutil.copytree(
        PACKAGE_FOLDER,
        target.parent / "novelcap",
        ignore=shutil.ignore_patterns("__pycache__", "shipped"),
    )
    data = shutil.copytree(model, target.parent / "model-files")
    mlflow.pyfunc.save_model(
        str(target),
        loader_module=__name__,
        data_path=str(data),
        code_paths=[str(code)],
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _NEEDED],
        signature=ModelSignature(Schema([ColSpec("string")]), Schema([ColSpec("string")])),
    )
    return target


class _Pyfunc:
    def __init__(self, folder: Path) -> None:
        from novelcap.inference.model import SavedModel

        self.model = SavedModel(read_card(folder / CARD, folder), folder)

    def predict(self, model_input: Any, params: Any = None) -> list[str]:
        return self.model.caption(list(model_input.iloc[:, 0] if hasattr(model_input, "iloc") else model_input))


def _load_pyfunc(path: str) -> _Pyfunc:
    return _Pyfunc(Path(path))

"""A saved model as an MLflow pyfunc, which takes images and returns captions. Nothing is pickled."""

import base64
import json
import os
import re
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import mlflow.pyfunc
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.types import ColSpec, Schema
from pydantic import BaseModel, PositiveFloat, PositiveInt

from novelcap.errors import UserError
from novelcap.inference.card import CARD, read_card
from novelcap.inference.model_files import check_files
from novelcap.inference.requirements import pip_requirements
from novelcap.package import PACKAGE_FOLDER
from novelcap.vision.images import BadImage, megapixels_of

_DATA_URL = re.compile(r"data:[^,]{0,100};base64,")


class ModelConfig(BaseModel):
    """MLflow's `model_config`, which whoever loads or serves the model may set. A request cannot.

    A setting that is None has no limit in Python, and takes its value from `_IN_A_SERVER` in a server.
    """

    read_paths: bool | None = None
    """Whether an input may name a file on this machine."""
    max_images: PositiveInt | None = None
    """The most images in one request."""
    max_megapixels: PositiveFloat | None = None
    """The most that the images sent in one request may have together."""
    max_image_mb: PositiveFloat = 100
    """The largest image that a request may hold, in millions of bytes before base64."""
    trust_code: bool = False
    """Whether to run the source that a plug-in model carries."""


_IN_A_SERVER = {"read_paths": False, "max_images": 64, "max_megapixels": 1000}


def save_pyfunc(model: Path, target: Path) -> Path:
    # The package's code travels with the model, since novelcap is not on a package index.
    code = shutil.copytree(
        PACKAGE_FOLDER, target.parent / "novelcap", ignore=shutil.ignore_patterns("__pycache__", "shipped")
    )
    data = shutil.copytree(model, target.parent / "model-files")
    # An example would be a photo of the user's, and MLflow would load the model to try it.
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    mlflow.pyfunc.save_model(
        str(target),
        loader_module=__name__,
        data_path=str(data),
        code_paths=[str(code)],
        pip_requirements=pip_requirements(model),
        signature=ModelSignature(Schema([ColSpec("string")]), Schema([ColSpec("string")])),
        model_config=ModelConfig().model_dump(),
    )
    return target


class BadRequest(UserError, MlflowException):
    """MLflow's server answers this with status 400 and the message alone."""

    def __init__(self, message: str) -> None:
        MlflowException.__init__(self, message, INVALID_PARAMETER_VALUE)

    def serialize_as_json(self) -> str:
        # The server puts the whole request, images and all, into `self.message`.
        return json.dumps({"error_code": self.error_code, "message": str(self)})


class _Pyfunc:
    def __init__(self, folder: Path, config: ModelConfig) -> None:
        from novelcap.inference.model import SavedModel

        card = read_card(folder / CARD)
        check_files(card, folder)
        self.model, self.config = SavedModel(card, folder, trust_code=config.trust_code), config

    def predict(self, model_input: Any, params: Any = None) -> list[str]:
        column = list(model_input.iloc[:, 0] if hasattr(model_input, "iloc") else model_input)
        try:
            if self.config.max_images and len(column) > self.config.max_images:
                raise UserError(f"The request has {len(column):,} images, over the limit of {self.config.max_images}.")
            images = [self._image(given, index) for index, given in enumerate(column)]
            self._check_headers(images)
            return self.model.caption(images)
        except UserError as error:
            raise BadRequest(str(error)) from None

    def _check_headers(self, images: list[Path | bytes]) -> None:
        """So that a request is refused before any of its images is decoded."""
        megapixels = 0.0
        for index, image in enumerate(images):
            try:
                megapixels += megapixels_of(image) if isinstance(image, bytes) else 0
            except BadImage as error:
                raise UserError(f"Cannot read image {index}: {error}.") from error
        limit = self.config.max_megapixels
        if limit and megapixels > limit:
            raise UserError(f"The request's images have {megapixels:.4g} megapixels, over the limit of {limit:g}.")

    def _image(self, given: Any, index: int) -> Path | bytes:
        reads_paths = self.config.read_paths is not False
        # A JPEG's base64 starts with a slash, so only the disk can tell it from a path.
        if reads_paths and isinstance(given, str | Path) and os.path.isfile(given):  # noqa: PTH113
            return Path(given)
        content = given if isinstance(given, bytes) else _from_base64(given)
        if content is None:
            if reads_paths:
                raise UserError(f"Image {index} ({str(given)[:200]}) is neither a file nor an image in base64.")
            raise UserError(f"Image {index} is not an image in base64, and this server reads no paths.")
        if len(content) > self.config.max_image_mb * 10**6:
            raise UserError(
                f"Image {index} has {len(content) / 10**6:.3g} MB, over the limit of {self.config.max_image_mb:g} MB."
            )
        return content


def _from_base64(text: Any) -> bytes | None:
    """Takes a data URL too, and the line breaks that the base64 command writes."""
    if not isinstance(text, str):
        return None
    try:
        return base64.b64decode("".join(_DATA_URL.sub("", text, count=1).split()), validate=True)
    except ValueError:
        return None


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> _Pyfunc:
    """MLflow calls this by name, in the module that the model's MLmodel file gives as `loader_module`."""
    chosen = {name: value for name, value in (model_config or {}).items() if value is not None}
    defaults = _IN_A_SERVER if _is_served() else {}
    return _Pyfunc(Path(path), ModelConfig.model_validate(defaults | chosen))


def _is_served() -> bool:
    """MLflow does not tell a model who loads it. These are the marks of its own server, Databricks' and MLServer."""
    marks = {"__pyfunc_model_path__", "IS_IN_DB_MODEL_SERVING_ENV"}
    return not marks.isdisjoint(os.environ) or "mlserver" in sys.modules

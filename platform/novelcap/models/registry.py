"""From `model.kind` to a class."""

import importlib

from novelcap.errors import UserError, nearest
from novelcap.models.contract import Captioner

KINDS = {
    "lstm_c": "novelcap.models.lstm_c:LstmC",
    "lrcn": "novelcap.models.lrcn:Lrcn",
    "dcc": "novelcap.models.dcc:Dcc",
    "noc": "novelcap.models.noc:Noc",
    "transformer": "novelcap.models.transformer:Transformer",
}


def captioner_class(kind: str) -> type[Captioner]:
    module, colon, name = KINDS.get(kind, kind).partition(":")
    if not colon or not module or module.startswith("."):
        raise UserError(
            f"model.kind: there is no model '{kind}'. {nearest(kind, KINDS)} Your own is named as package:Class."
        )
    try:
        found = getattr(importlib.import_module(module), name, None)
    except ImportError as error:
        raise UserError(
            f"model.kind: cannot import {module}: {error}. Install it, or add its folder to PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Captioner)):
        raise UserError(f"model.kind: {module} has no subclass of novelcap.Captioner named '{name}'.")
    return found

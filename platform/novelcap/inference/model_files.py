"""The files of a saved model, and the checks that they are whole."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from novelcap.cache.manifest import Manifest
from novelcap.errors import UserError
from novelcap.inference.card import parts_of
from novelcap.registry import SOURCE
from novelcap.storage import hub
from novelcap.storage.digests import read_digest
from novelcap.storage.files import read_json
from novelcap.vision.saved_detector import BACKGROUND

_WEIGHTS = "weights.safetensors"
_REQUIRED = {
    "backbone": ("backbone.json", _WEIGHTS),
    "vocabulary": ("vocabulary.json", "vocabulary.safetensors"),
    "detector": ("detector.json", _WEIGHTS),
    "captioner": ("captioner.json", _WEIGHTS),
    "lesson": (_WEIGHTS,),
    "frozen": ("config.json",),
}
_OPTIONAL = {"detector": ("backbone.json", BACKGROUND), "frozen": ("[!.]*",)}


def files_of(card: dict[str, Any], root: Path) -> list[str]:
    """The model's files, relative to `root`. A required file is listed even if it is missing."""
    names = []
    for part in parts_of(card):
        stage = part.partition("/")[0]
        names += [f"{part}/{name}" for name in _REQUIRED[stage]]
        for pattern in (*_OPTIONAL.get(stage, ()), f"{SOURCE}/**/*.py"):
            names += sorted(path.relative_to(root).as_posix() for path in (root / part).glob(pattern))
    return list(dict.fromkeys(names))


def frozen_source(card: dict[str, Any], root: Path) -> str | None:
    """Where the model's pretrained language model is: among its parts, or else where the job found it."""
    frozen = card.get("frozen")
    if not frozen:
        return None
    if Manifest.read(root / frozen["part"]) or frozen["included"]:
        return str(root / frozen["part"])
    source = str(frozen["source"])
    on_the_hub = source == frozen["identity"]
    if not on_the_hub and hub.identity(source) != frozen["identity"]:
        raise UserError(
            f"{card['name']} was trained on the language model in {source}, which is gone or has changed. Put it "
            "back, or use `novelcap export` where it still is, for a model that holds it."
        )
    return source


def damage_to(path: Path, sha256: str | None) -> str | None:
    """What is wrong with the file, if anything. Without a checksum, only its structure can be checked."""
    if not path.is_file():
        return "is missing"
    if sha256:
        return None if read_digest(path) == sha256 else "has changed since it was saved"
    try:
        if path.suffix == ".json":
            read_json(path)
        elif path.suffix == ".safetensors":
            safe_open(path, "numpy")  # compares the file's length with its header
    except (ValueError, SafetensorError):
        return "is cut short or corrupt"
    return None


def check_files(card: dict[str, Any], root: Path) -> None:
    checksums = card.get("sha256", {})
    for name in dict.fromkeys([*files_of(card, root), *checksums]):
        damage = damage_to(root / name, checksums.get(name))
        if damage:
            raise UserError(
                f"The model {card['name']} is damaged: {root / name} {damage}. "
                "Copy the model again, or run its job again."
            )

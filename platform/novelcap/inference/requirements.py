"""The packages that a saved model needs in an environment of its own, as MLflow builds one to serve it."""

import ast
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

from novelcap.inference.card import CARD, read_card
from novelcap.inference.carried_source import carried_modules, plugin_modules
from novelcap.storage.language_models import LANGUAGE_MODEL_PACKAGES

# The serving test hides every package that these do not bring.
_ALWAYS = (
    "filelock",
    "jmespath",
    "mlflow",
    "numpy",
    "pillow",
    "pillow-heif",
    "pydantic",
    "pyyaml",
    "ruamel.yaml",
    "safetensors",
    "timm",
    "torch",
    "torchvision",
    "webencodings",
)


def pip_requirements(model: Path) -> list[str]:
    """Those of the model in this folder, pinned to the installed versions."""
    card = read_card(model / CARD)
    names = {*_ALWAYS, *_plugin_packages(card, model)} - {"novelcap"}
    if card.get("frozen"):
        names.update(LANGUAGE_MODEL_PACKAGES)
    # An index has no local versions, such as torch's +cpu.
    return [f"{name}=={version(name).partition('+')[0]}" for name in sorted(names)]


def _plugin_packages(card: dict[str, Any], model: Path) -> set[str]:
    """The installed packages that its plug-ins import, or are part of."""
    carried, imported = carried_modules(card, model), plugin_modules(card, model)
    for path in carried.values():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                imported.add(node.module)
    outside = {name.partition(".")[0] for name in imported} - {name.partition(".")[0] for name in carried}
    providers = packages_distributions()
    return {package.lower() for name in outside for package in providers.get(name, ())}

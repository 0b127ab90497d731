"""The packages that a saved model needs in an environment of its own, as MLflow builds one to serve it."""

import ast
from importlib.metadata import packages_distributions, version
from pathlib import Path

from novelcap.models.carried_source import carried_modules, kind_of
from novelcap.models.registry import KINDS

# The serving test hides every package that these do not bring.
_ALWAYS = (
    "filelock",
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


def pip_requirements(captioner: Path) -> list[str]:
    """Pinned to the installed versions. `captioner` is the model's part of that name."""
    names = {*_ALWAYS, *_plugin_packages(captioner)} - {"novelcap"}
    # An index has no local versions, such as torch's +cpu.
    return [f"{name}=={version(name).partition('+')[0]}" for name in sorted(names)]


def _plugin_packages(captioner: Path) -> set[str]:
    """The installed packages that a plug-in imports, or that it is part of."""
    kind = kind_of(captioner)
    if kind in KINDS:
        return set()
    carried, imported = carried_modules(captioner), {kind.partition(":")[0]}
    for path in carried.values():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                imported.add(node.module)
    outside = {name.partition(".")[0] for name in imported} - {name.partition(".")[0] for name in carried}
    providers = packages_distributions()
    return {package.lower() for name in outside for package in providers.get(name, ())}

"""Where the shipped jobs, search spaces and dashboards are."""

from pathlib import Path

from novelcap.errors import UserError, nearest
from novelcap.package import PACKAGE_FOLDER


def folder(name: str) -> Path:
    # A checkout keeps them at its top, and a wheel inside the package.
    in_checkout = PACKAGE_FOLDER.parent.name == "platform" and (PACKAGE_FOLDER.parents[1] / name).is_dir()
    return PACKAGE_FOLDER.parents[1] / name if in_checkout else PACKAGE_FOLDER / "shipped" / name


def find(reference: str, kind: str, beside: Path = Path()) -> Path:
    """The YAML file at `reference`, else the shipped one of that name in `jobs` or `search_spaces`."""
    shipped = folder(kind)
    for candidate in (beside / reference, Path(reference), shipped / reference, shipped / f"{reference}.yaml"):
        if candidate.expanduser().is_file():
            return candidate.expanduser()
    hint = nearest(Path(reference).stem, (path.stem for path in shipped.glob("*.yaml")))
    raise UserError(f"'{reference}' is neither a file nor one of the shipped {kind.replace('_', ' ')}. {hint}")

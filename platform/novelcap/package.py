"""novelcap's own version and folder, for the layers that cannot import the public API."""

from pathlib import Path

__version__ = "0.2.0"
PACKAGE_FOLDER = Path(__file__).resolve().parent

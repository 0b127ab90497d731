"""Moved to `novelcap.earlier.features`."""

from novelcap.earlier.features import earlier_build, earlier_fingerprints

__all__ = ["earlier_build", "earlier_fingerprints"]

"""Shows which features in an entry of manifest format 2 still hold, so that an upgrade extracts none of them again.

Such an entry knows its backbone by the build of a format 1 backbone.json, and a photo by its name, size and time.
"""

import hashlib
import json

import numpy as np

from novelcap.cache.entries import Entry
from novelcap.cache.manifest import Manifest, build_of
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.image_files import ImageFiles, fingerprints_of
from novelcap.storage.places import stamps_of

_WEIGHTS = "weights.safetensors"


def earlier_build(backbone: BackboneStage) -> str | None:
    """The build that these very weights had then. None if their family has since come to give other features."""
    manifest = backbone.manifest()
    if not manifest or manifest.metadata["family_version"] > 1:
        return None
    settings = backbone.settings.model_dump(include={"name", "layer", "image_size"})
    description = json.dumps({"format": 1, "settings": settings}) + "\n"
    checksums = {"backbone.json": hashlib.sha256(description.encode()).hexdigest()}
    return build_of(checksums | {_WEIGHTS: manifest.checksums[_WEIGHTS]}, {})


def fingerprints_as_in(entry: Entry, manifest: Manifest, files: ImageFiles) -> np.ndarray:
    """The files' fingerprints, by position, as this entry of features would hold them."""
    if manifest.format > 2 or files.generated_as:
        return files.fingerprints(entry.cache.digests)
    return earlier_fingerprints(files, entry)


def earlier_fingerprints(files: ImageFiles, entry: Entry) -> np.ndarray:
    """By position. A file that has been written since the entry was begun gets one that matches nothing."""
    start = entry.start()
    identities: list[tuple[str | int, ...]] = []
    for name, stamp in zip(files.names(), stamps_of(files.paths()), strict=True):
        # No program can set a file's ctime, or the time of an object in a bucket.
        untouched = stamp.size and start and stamp.ctime <= start.time
        identities.append((name, stamp.size, stamp.modified_ns) if untouched else ())
    return fingerprints_of(identities)

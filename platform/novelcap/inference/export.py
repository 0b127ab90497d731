"""Writes a model folder: backbone, detectors, vocabulary and captioner. A frozen language model is only named.

The files are copies. A hard link would cost no space, but damage to the cache would then be damage to the model.
"""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from novelcap.cache.manifest import Manifest
from novelcap.cache.stage import Stage
from novelcap.errors import UserError
from novelcap.inference.card import CARD, FORMAT, parts_of, read_card
from novelcap.inference.model_files import damage_to, files_of, frozen_source
from novelcap.planning.plans import Plan
from novelcap.stages.training_record import TrainingRecord
from novelcap.storage.digests import read_digest
from novelcap.storage.files import replacing_folder, write_json
from novelcap.storage.language_models import copy_language_model


def model_card(plan: Plan, name: str) -> dict[str, Any] | None:
    """None for a model of the user's own features or detections, which has no way from a photo to them."""

    def folder(stage: Stage) -> str:
        return f"{stage.name}/{stage.key}"

    captioner, job = plan.captioner, plan.job
    detectors = [stage.detector for stage in (*captioner.objects, *plan.captions["val"].constrainers)]
    if not captioner.features.backbone or any("rows" in detector.chosen.reads for detector in detectors):
        return None
    card = {
        "format": FORMAT,
        "name": name,
        "job": job.name,
        **asdict(TrainingRecord.of(captioner)),
        "seed": plan.seed,
        "fit": job.backbone.fit,
        "grid": job.backbone.grid,
        "decode": job.decode.model_dump(),
        "backbone": folder(captioner.features.backbone),
        "vocabulary": folder(captioner.vocabulary),
        "captioner": folder(captioner),
        "detectors": [folder(stage.detector) for stage in captioner.objects],
        "constrainers": [folder(stage.detector) for stage in plan.captions["val"].constrainers],
    }
    if captioner.frozen:
        source, identity = captioner.frozen.source, captioner.frozen.identity
        card["frozen"] = {"source": source, "identity": identity, "part": folder(captioner.frozen), "included": False}
    return card


def export_model(card: dict[str, Any], cache: Path, target: Path) -> None:
    """Gathers the card's parts from the cache. If that fails, the model at `target` stays as it was.

    A part that `target` already holds, from the same build of its cache entry, has known checksums. Its files come
    from whichever side still matches them.
    """
    manifests = {part: _manifest_of(cache / part) for part in parts_of(card)}
    card = card | {"builds": {part: manifest.build for part, manifest in manifests.items()}}
    cached = {f"{part}/{name}": sha256 for part in manifests for name, sha256 in manifests[part].checksums.items()}
    saved = _saved_card(target)
    same_builds = tuple(f"{part}/" for part, build in card["builds"].items() if saved["builds"].get(part) == build)
    known = {name: checksum for name, checksum in saved["sha256"].items() if name.startswith(same_builds)}
    intact = {name for name, checksum in known.items() if not damage_to(target / name, checksum)}
    if saved == card | {"sha256": known} and intact == set(known):
        return
    with replacing_folder(target) as draft:
        for name in dict.fromkeys([*files_of(card, cache), *known]):
            source = target if name in intact else cache
            damage = None if name in intact else damage_to(cache / name, known.get(name) or cached.get(name))
            if damage:
                raise UserError(
                    f"The model was not saved, since {cache / name} {damage}. "
                    f"Run the job again with --recompute {name.partition('/')[0]}."
                )
            _copy(source / name, draft / name)
        write_card(card, draft)


def copy_parts(card: dict[str, Any], root: Path, folder: Path) -> None:
    for name in files_of(card, root):
        _copy(root / name, folder / name)


def export_whole(card: dict[str, Any], root: Path, target: Path) -> None:
    """A copy of the model that needs nothing from the Hub, nor from any other folder."""
    with replacing_folder(target.absolute()) as draft:
        copy_parts(card, root, draft)
        source = frozen_source(card, root)
        if source and not card["frozen"]["included"]:
            copy_language_model(source, draft / card["frozen"]["part"])
            card = card | {"frozen": card["frozen"] | {"included": True}}
        write_card(card, draft)


def refuse_existing(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists, and a new model is written there. Choose another --out.")


def write_card(card: dict[str, Any], folder: Path) -> None:
    """With the checksums of the parts, which must be in `folder` by now."""
    checksums = {name: read_digest(folder / name) for name in files_of(card, folder)}
    write_json(folder / CARD, card | {"sha256": checksums}, indent=1)


def _manifest_of(entry: Path) -> Manifest:
    manifest = Manifest.read(entry)
    if not manifest:
        raise UserError(f"The model was not saved, since {entry} has been removed or damaged. Run the job again.")
    return manifest


def _saved_card(folder: Path) -> dict[str, Any]:
    nothing: dict[str, Any] = {"builds": {}, "sha256": {}}
    try:
        return nothing | read_card(folder / CARD)
    except (FileNotFoundError, UserError):
        return nothing


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)

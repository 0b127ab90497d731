"""Writes a self-contained model folder: backbone, detectors, vocabulary and captioner."""

import os
import shutil
from pathlib import Path
from typing import Any

from novelcap.cache.stage import Stage
from novelcap.inference.card import CARD, FORMAT, parts_of
from novelcap.stages.plan import Plan
from novelcap.storage.files import read_json, replacing_folder, write_json
from novelcap.vision.saved_detector import BACKGROUND

_FILES = (
    "weights.safetensors",
    BACKGROUND,
    "backbone.json",
    "detector.json",
    "captioner.json",
    "vocabulary.json",
    "vocabulary.safetensors",
)


def model_card(plan: Plan, name: str) -> dict[str, Any]:
    """Names the model's parts by their folders, which are the same in the cache and in an export."""

    def folder(stage: Stage) -> str:
        return f"{stage.name}/{stage.key}"

    captioner, job = plan.captioner, plan.job
    return {
        "format": FORMAT,
        "name": name,
        "job": job.name,
        "trained_on": captioner.dataset.digest("train"),
        "seed": plan.seed,
        "fit": job.backbone.fit,
        "grid": job.backbone.grid,
        "decode": job.decode.model_dump(),
        "backbone": folder(captioner.features.stages[0].backbone),
        "vocabulary": folder(captioner.vocabulary),
        "captioner": folder(captioner),
        "detectors": [folder(stage.detector) for stage in captioner.objects],
        "constrainers": [folder(stage.detector) for stage in plan.captions["val"].constrainers],
    }


def export_model(card: dict[str, Any], source: Path, target: Path) -> None:
    """Gathers the card's parts from `source`, the cache or another model."""
    if (
        (target / CARD).exists()
        and read_json(target / CARD) == card
        and all(_same(source / name, target / name) for name in _files(card, source))
    ):
        return
    with replacing_folder(target) as draft:
        copy_parts(card, source, draft)
        write_json(draft / CARD, card, indent=1)


def copy_parts(card: dict[str, Any], source: Path, target: Path) -> None:
    """As hard links where that works, which cost no space. No stored file is ever changed in place."""
    for name in _files(card, source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source / name, target / name)
        except OSError:
            shutil.copy2(source / name, target / name)


def _files(card: dict[str, Any], source: Path) -> list[str]:
    return [f"{part}/{name}" for part in parts_of(card) for name in _FILES if (source / part / name).exists()]


def _same(first: Path, second: Path) -> bool:
    return second.exists() and first.stat().st_mtime_ns == second.stat().st_mtime_ns

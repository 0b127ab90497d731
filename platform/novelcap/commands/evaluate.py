"""`novelcap evaluate`: a saved model on a job's data, with that job's decoding."""

from pathlib import Path
from typing import Any

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest
from novelcap.commands.find_model import locate
from novelcap.config.schema import Job
from novelcap.data.dataset import Dataset
from novelcap.errors import UserError, examples
from novelcap.evaluation.evaluator import Evaluator
from novelcap.evaluation.predictions import Predictions
from novelcap.inference.batch import caption_files
from novelcap.planning.planner import read_data
from novelcap.reports.results_file import FORMAT
from novelcap.stages.image_files import refuse_too_many_bad
from novelcap.stages.training_record import TrainingRecord
from novelcap.storage.files import write_json
from novelcap.storage.workspace import Workspace


def evaluate_model(
    reference: str,
    job: Job,
    split: str,
    workspace: Workspace,
    data_root: Path,
    address: str | None,
    trust_code: bool = False,
) -> tuple[dict[str, Any], Path]:
    """The scores, and the folder that holds them and the captions."""
    if job.data.paired.folds:
        raise UserError(f"{job.name} tests every image, and a model has trained on some. Add data.paired.folds=null.")
    dataset = read_data(job, Cache(workspace.create().cache), data_root)
    evaluator = Evaluator(dataset, job.evaluate, job.select, data_root)
    rows = dataset.evaluation_indices(split)
    with locate(reference, workspace) as (card, root):
        paths = [dataset.path(row) for row in rows]
        results = caption_files(card, root, paths, workspace, job.decode, job.resources, address, trust_code)
    bad = [f"{result.image} ({result.error})" for result in results if result.error]
    images = dataset.classes or dataset.captioned
    refuse_too_many_bad(bad, len(rows), images.root, job.data.max_bad_images)
    ids = [dataset.photos[row].id for row in rows]
    captions = {id_: result.caption for id_, result in zip(ids, results, strict=True) if result.caption is not None}
    predictions = evaluator.as_scored(Predictions(captions, "trained", caveats_of(card, dataset)))
    scores, departures = evaluator.score(split, predictions), evaluator.departures(split, predictions)
    captioned_indices = rows[[id_ in captions for id_ in ids]]
    notes = [*dataset.captioned.notes, *evaluator.scorer(split, captioned_indices).notes()]
    outcome = {
        "format": FORMAT,
        "model": card["name"],
        "job": job.name,
        "protocol": dataset.protocol,
        "split": split,
        "comparable": not departures,
        "departures": departures,
        "skipped": bad,
        "captions": "captions.json",
        "warnings": [*notes, *scores.warnings, *(f"Skipped {image}." for image in bad)],
        "metrics": scores.metrics,
        "intervals": scores.intervals,
        "objects": scores.objects,
        "data_root": str(data_root),
        "settings": job.model_dump(mode="json", include={"data", "decode", "evaluate"}),
    }
    # Named by all that it holds, so that it can replace only an identical evaluation.
    folder = workspace.root / "evaluations" / f"{job.name}-{split}-{digest([card, outcome, captions])[:8]}"
    write_json(folder / "captions.json", predictions.records())
    write_json(folder / "scores.json", outcome, indent=1)
    return outcome, folder


def caveats_of(card: dict[str, Any], dataset: Dataset) -> list[str]:
    """Why the model's scores on `dataset` are not comparable with published ones."""
    record = TrainingRecord(card["trained_on"], card["held_out"], card["selected_on"], card["random_backbone"])
    caveats = record.caveats(dataset)
    taught = [lesson["word"] for lesson in card.get("lessons", [])]
    if taught:
        caveats.append(f"the model was taught {examples(taught, 8)} from example photos")
    return caveats

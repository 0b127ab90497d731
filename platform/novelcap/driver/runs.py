"""Chooses among a job's runs, and turns each into the plain result that tracking and reports take."""

from collections.abc import Sequence
from dataclasses import replace

from novelcap.cache.keys import digest
from novelcap.driver.cost import cost_of
from novelcap.evaluation.run_result import Cost, RunResult, Scores
from novelcap.inference.export import model_card
from novelcap.planning.captioners import captioner_of
from novelcap.planning.planner import Planner
from novelcap.planning.plans import Plan
from novelcap.planning.runs import Run, validation_score
from novelcap.planning.tracks import track_of
from novelcap.stages.scores import ScoresStage
from novelcap.sweeps.plan import picking_metrics


def choose(runs: Sequence[Run]) -> None:
    """Marks each row's winner and the job's best trained model, on validation. Ties go to the earlier one."""
    # Under cross-validation a row's trials have no one winner: `picked_by_each_fold` stands for them.
    rivals = [run for run in runs if run.trial is None or not run.plan.job.data.paired.folds]
    # A row of files may have no validation score, but it has no rival either.
    winners = [max(models, key=_trial_score) if len(models) > 1 else models[0] for models in _by_row(rivals).values()]
    best = max((seeds for seeds in winners if seeds[0].plan.models), key=model_score, default=[])
    for seeds in winners:
        for run in seeds:
            # Every validation image is some fold's test image, so under cross-validation no row is marked as chosen.
            best_row = seeds is best and not run.plan.job.data.paired.folds
            run.in_table, run.selected = True, run.trial is not None or best_row
    if best:
        best_seed(best).best = True


def model_score(seeds: Sequence[Run]) -> float:
    """What picks the model to save. Under cross-validation that is the first fold's, so only its validation counts."""
    return validation_score([next(iter(run.folds()), run) for run in seeds])


def _trial_score(seeds: Sequence[Run]) -> float:
    evaluator = seeds[0].plan.scores["val"].evaluator
    metrics = picking_metrics(seeds[0].plan.job, evaluator)
    return sum(evaluator.sign(metric) * validation_score(seeds, metric) for metric in metrics)


def picked_by_each_fold(trials: Sequence[Run], planner: Planner) -> list[Run]:
    """A run for each seed of a swept row, in which every fold has the trial that is best on its own validation images.

    One fold's validation images are another's test images, so a choice made for all folds would have seen the test.
    """
    pooled = []
    for row, candidates in _by_row(trials).items():
        winners = [
            max(candidates, key=lambda seeds: _trial_score([run.folds()[fold] for run in seeds]))
            for fold in range(len(planner.folds))
        ]
        for picked in zip(*winners, strict=True):
            models = [trial.plan.models[fold] for fold, trial in enumerate(picked)]
            pooled.append(Run(row, row, planner.pool(models[0].job, models), picked=picked))
            for trial in picked:
                trial.selected = True
    return pooled


def _by_row(runs: Sequence[Run]) -> dict[str, list[list[Run]]]:
    """Each row's models whose seeds have all finished, each as the list of its seeds."""
    models: dict[tuple[str, int | None], list[Run]] = {}
    for run in runs:
        models.setdefault((run.row, run.trial), []).append(run)
    candidates: dict[str, list[list[Run]]] = {}
    for (row, _), seeds in models.items():
        if all(run.status == "finished" for run in seeds):
            candidates.setdefault(row, []).append(seeds)
    return candidates


def best_seed(seeds: Sequence[Run]) -> Run:
    return max(seeds, key=lambda run: model_score([run]))


def result_of(run: Run) -> RunResult:
    """The run as it stands now."""
    plan, captions = run.plan, next(iter(run.plan.captions.values()))
    folds = [result_of(fold) for fold in run.folds()]
    scored = [plan.captions[split] for split in run.scores]
    result = RunResult(
        key=run.key,
        row=run.row,
        name=run.name,
        title=run.title,
        model=captioner_of(plan.job).name,
        track=track_of(plan.job),
        params=run.params,
        seed=plan.seed,
        trial=run.trial,
        fold=run.fold,
        swept=run.swept,
        status=run.status,
        error=run.error,
        in_table=run.in_table,
        selected=run.selected,
        best=run.best,
        departures=[*captions.dataset.departures, *captions.caveats()],
        splits={split: _scores(stage, run.in_table) for split, stage in run.scores.items()},
        cost=Cost.mean([fold.cost for fold in folds]) if folds else cost_of(scored),
        folds=folds,
        # The first fold's model stands for all: their scores, on different images, cannot choose one.
        card=folds[0].card if folds else None,
        stages=run.stages(),
    )
    if not isinstance(plan, Plan):
        return result
    result = replace(result, history=plan.captioner.history)
    if not run.scores:
        return result
    trained = plan.captioner.metadata
    return replace(result, epoch=trained["epoch"], tables=trained["tables"], card=model_card(plan, run.title))


def _scores(stage: ScoresStage, in_table: bool) -> Scores:
    """Only the table's rows are tested in pairs, so only they need their resamples."""
    captions, dataset = stage.captions, stage.captions.dataset
    captioned, _ = captions.captions()
    return Scores(
        **{name: stage.metadata[name] for name in ("metrics", "intervals", "objects", "selection")},
        warnings=[*captions.metadata.get("warnings", []), *stage.metadata["warnings"]],
        per_image=stage.per_image,
        resampled=stage.resampled() if in_table else {},
        predictions=stage.predictions,
        images=digest([dataset.digest(captions.split), captioned, dataset.objects])[:10],
        departures=stage.departures(),
    )

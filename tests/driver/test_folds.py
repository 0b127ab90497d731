import json

import numpy as np
import pytest

import novelcap
from helpers import Project
from novelcap.cache.stage import upstream
from novelcap.cluster.resources import Nodes
from novelcap.cluster.schedule import Schedule
from novelcap.config.loader import load_job
from novelcap.driver.prepare import prepare
from novelcap.driver.runs import picked_by_each_fold
from novelcap.errors import UserError
from novelcap.planning.runs import Run
from novelcap.stages.runner import Runner

FOLDS = {"data.paired.folds": 3, "data.paired.val_share": 0.2}
RATES = [0.02, 0.03]


@pytest.fixture(scope="module")
def crossed(tmp_path_factory, scenes):
    project = Project(tmp_path_factory.mktemp("folds"), scenes)
    swept = {"sweep.space": project.space({"train.rate": {"choices": RATES}})}
    job = project.job(FOLDS, rows={"fixed": {}, "swept": swept, "people": {"model.kind": "human"}})
    project.compute(job)
    novelcap.run(job, workspace=project.workspace, data=project.data)
    return project


def row_of(project, name, split):
    (row,) = [
        each
        for each in project.results()["rows"]
        if (each["row"], each["split"], each["in_table"]) == (name, split, True)
    ]
    return row


def test_every_image_is_tested_once_by_a_model_that_never_saw_it(project):
    models = project.plan(FOLDS).models
    rows = [
        {split: set(each.captioner.dataset.captioned_indices(split)) for split in ("train", "val", "test")}
        for each in models
    ]
    assert sorted(row for fold in rows for row in fold["test"]) == list(range(150))
    assert len(set.union(*(fold["val"] for fold in rows))) == 60
    for fold, model in zip(rows, models, strict=True):
        assert [len(each) for each in fold.values()] == [80, 20, 50]
        assert set.union(*fold.values()) == set(range(150))
        assert set(model.captioner.objects[0].detector.rows) == fold["train"]
        assert set(model.captioner.dataset.paired_indices) < fold["train"]


def test_folds_share_only_the_features_and_the_corpus(project):
    (project.data / "text.txt").write_text("The quasar is a bright star.")
    text = {"data.corpora.own": {"path": "text.txt"}, "text.corpora": ["captions", "own"]}
    stages = [upstream(model.scores.values()) for model in project.plan(FOLDS | text).models]
    shared = {stage.name for stage in stages[0] if any(stage.key == other.key for other in stages[1] + stages[2])}
    assert shared == {"backbone", "features", "corpus"}
    assert stages[0][0].key == project.plan().captioner.features.backbone.key
    assert project.plan().captioner.features.stages[0].key in {stage.key for stage in stages[2]}


def test_a_corpus_loses_the_captions_of_every_image(project):
    plan = project.plan(FOLDS)
    (project.data / "text.txt").write_text(
        "\n".join(["The quasar is a bright star.", *(each.captions[0] for each in plan.captions["val"].dataset.photos)])
    )
    text = {"data.corpora.own": {"path": "text.txt"}, "text.corpora": ["captions", "own"]}
    corpus = project.plan(FOLDS | text).models[1].captioner.vocabulary.corpora[0]
    Runner().ensure([corpus])
    assert corpus.metadata["kept"] == 1


def test_the_folds_train_side_by_side(project):
    plan = project.plan(FOLDS)
    nodes = Nodes([(8, 0)])
    schedule, most = Schedule([(plan.scores["val"], plan.job.resources)], nodes.for_stage, lambda: nodes), set()
    while schedule.waiting:
        started = [stage for stage, _ in schedule.start()]
        most = max(most, {stage.label for stage in started if stage.name == "detector"}, key=len)
        for stage in started:
            schedule.end(stage)
    assert most == {f"detector mil, fold {number}" for number in (1, 2, 3)}


def test_the_table_scores_the_pooled_captions(crossed):
    results, row = crossed.results(), row_of(crossed, "fixed", "test")
    assert results["protocol"] == "heldout-custom-3-fold"
    assert not row["comparable"] and "3-fold cross-validation over all images" in row["departures"]
    assert results["counts"]["totals"]["test images"] == 150
    pooled = json.loads((crossed.report() / row["captions"]).read_text())
    by_folds = [each for model in crossed.plan(FOLDS).models for each in model.captions["test"].predictions().records()]
    assert len(pooled) == 150 and sorted(pooled, key=str) == sorted(by_folds, key=str)
    scores = novelcap.score(
        crossed.report() / "references" / "test.json", crossed.report() / row["captions"], objects=["star", "ring"]
    )
    assert all(scores[name] == pytest.approx(row["metrics"][name]) for name in ("f1_average", "cider"))
    assert row_of(crossed, "people", "test")["images"] == row["images"]
    gallery = json.loads((crossed.report() / "details.json").read_text())["gallery"]
    assert all(photo["detected"] for photo in gallery["photos"])


def test_each_fold_picks_its_trial_on_its_own_validation_images(crossed):
    trials = [row for row in crossed.results()["rows"] if row["row"] == "swept" and row["trial"] is not None]
    assert [(row["split"], row["in_table"]) for row in trials] == [("val", False)] * 2
    winners = np.argmax([[fold["selection"] for fold in row["folds"]] for row in trials], axis=0).tolist()
    row = row_of(crossed, "swept", "test")
    assert [fold["trial"] for fold in row["folds"]] == winners
    assert [each["selected"] for each in trials] == [number in winners for number in range(2)]
    expected = [
        each
        for fold, trial in enumerate(winners)
        for each in crossed.plan(FOLDS | {"train.rate": RATES[trial]})
        .models[fold]
        .captions["test"]
        .predictions()
        .records()
    ]
    assert sorted(json.loads((crossed.report() / row["captions"]).read_text()), key=str) == sorted(expected, key=str)
    assert "Trials for fixed: 1; swept: 2." in (crossed.report() / "index.html").read_text()


def test_a_fold_keeps_its_own_choice_when_the_others_disagree(project, monkeypatch):
    file = load_job(project.job(FOLDS | {"sweep.space": project.space({"train.rate": {"choices": RATES}})}))
    (sweep,) = prepare(file, project.cache, project.data).sweeps
    points = [{"train.rate": rate} for rate in RATES]
    trials = [Run("row", "", sweep.trial(point)[0], number, point, "finished") for number, point in enumerate(points)]
    by_trial_and_fold = [[50, 50, 50], [90, 49, 90]]
    monkeypatch.setattr(
        "novelcap.driver.runs.validation_score",
        lambda runs, metric="selection": by_trial_and_fold[runs[0].trial][runs[0].fold - 1],
    )
    (pooled,) = picked_by_each_fold(trials, sweep.planner)
    assert [model.job.train.rate for model in pooled.plan.models] == [0.03, 0.02, 0.03]
    assert "train.rate" not in pooled.params and pooled.params["train.epochs"] == 2


def test_folds_stand_under_their_row_in_mlflow_and_each_can_be_loaded(crossed):
    row = row_of(crossed, "fixed", "test")
    runs = {run.data.tags["fold"]: run for run in crossed.mlflow_runs(kind="fold", row="fixed")}
    assert sorted(runs) == ["1", "2", "3"]
    for number, fold in enumerate(row["folds"], 1):
        run = runs[str(number)]
        assert (run.info.run_id, run.info.status) == (fold["run_id"], "FINISHED")
        assert run.data.tags["mlflow.parentRunId"] == row["run_id"]
        assert run.data.metrics["test/cider"] == fold["metrics"]["cider"]
        assert run.data.metrics["epoch"] == 2
    captions = crossed.plan(FOLDS).models[1].captions["test"]
    rows, texts = captions.captions()
    model = novelcap.load_model(row["folds"][1]["run_id"], workspace=crossed.workspace)
    assert model.caption([captions.dataset.path(row) for row in rows[:5]]) == texts[:5]


def test_running_again_changes_nothing(crossed, no_ray):
    before = crossed.manifests(), crossed.results(), len(crossed.mlflow_runs())
    novelcap.run(crossed.root / "tiny.yaml", workspace=crossed.workspace, data=crossed.data)
    assert (crossed.manifests(), crossed.results(), len(crossed.mlflow_runs())) == before


def test_a_saved_model_is_not_evaluated_on_all_images(crossed, cli):
    status, _, errors = cli(crossed, "evaluate", crossed.root / "tiny.yaml", "--model", "tiny")
    assert status == 2 and "data.paired.folds=null" in errors


@pytest.mark.parametrize("steered", [{"sweep.sampler": "tpe"}, {"sweep.asha": {}}, {"sweep.minutes": 5}])
def test_no_score_may_steer_a_sweep(project, steered):
    sweep = FOLDS | {"sweep.space": project.space({"train.rate": {"log": [0.001, 0.1]}}), "sweep.trials": 4}
    assert prepare(load_job(project.job(sweep)), project.cache, project.data).sweeps[0].settings.sampler == "random"
    with pytest.raises(UserError, match="no score may steer a sweep"):
        prepare(load_job(project.job(sweep | steered)), project.cache, project.data)


def test_no_row_is_marked_as_the_best(crossed):
    assert not any(row["selected"] for row in crossed.results()["rows"] if row["in_table"])
    assert "best on validation" not in (crossed.report() / "index.html").read_text()


def test_class_folders_have_no_folds(project):
    with pytest.raises(UserError, match="needs references for every image"):
        load_job(project.job(FOLDS | project.add_classes()))

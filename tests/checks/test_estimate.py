"""The estimate's counts and sizes against a real run, and its arithmetic with given times."""

import math

import numpy as np
import pytest
from typer.testing import CliRunner

from helpers import TRANSFORMER
from novelcap.cache.entries import Cache
from novelcap.cache.stage import Stage, upstream
from novelcap.cache.work import Work
from novelcap.checks import rehearsal
from novelcap.checks.measure import Card, Cost
from novelcap.checks.rehearsal import Turn, rehearse
from novelcap.cli.main import app
from novelcap.cluster.resources import Nodes
from novelcap.commands.estimate import START_UP, estimate_job
from novelcap.config.loader import load_job
from novelcap.driver.prepare import prepare
from novelcap.errors import UserError
from novelcap.stages.runner import Runner
from novelcap.training import loop

FINE_TUNED = {"from_block": 2, "image_size": 32}
BRIEF = {f"{section}.epochs": 1 for section in ("detector.train", "classifier.train", "text.train")}
CARD = Card("small card", 16 * 10**9)


def prepared(project, changes=None, **sections):
    return prepare(load_job(project.job(changes, **sections)), project.cache, project.data)


def captioners_take(seconds, peak=0, card=None):
    def measure(turns):
        return [Cost(card, peak, seconds) if turn.stage.name == "captioner" else Cost(card) for turn in turns]

    return measure


def rehearsed(stages):
    return rehearse([Turn(stage) for stage in stages], timed=False)


def line_of(estimate, label):
    (line,) = [line for line in estimate.lines if line.label == label]
    return line


def test_the_counts_and_shapes_are_those_of_the_real_run(project, monkeypatch):
    plan = project.plan(BRIEF | project.add_classes() | {"classifier.finetune": FINE_TUNED, "train.max_steps": 13})
    stages = upstream([plan.captions["val"]])
    costs = rehearsed(stages)
    assert not project.workspace.exists()
    steps, real_step = [], loop.train_step
    monkeypatch.setattr(loop, "train_step", lambda *arguments: steps.append(1) or real_step(*arguments))
    for stage, cost in zip(stages, costs, strict=True):
        steps.clear()
        Runner().ensure([stage])
        assert cost.failure is None, stage.label
        assert cost.peak > 0 or not stage.uses_gpu, stage.label
        if stage.trains:
            assert cost.amount == f"{len(steps)} steps", stage.label
        if stage.name != "detector":  # which also keeps a sample of features
            # Headers and manifests take a few kilobytes.
            assert cost.disk == pytest.approx(stage.entry.size(), rel=0.2, abs=6000), stage.label


@pytest.mark.parametrize(
    "changes",
    [
        TRANSFORMER | {"self_critical": {"epochs": 1}, "decode": {"method": "beam", "consensus": True}},
        {"model.kind": "noc", "decode.method": "constrained", "backbone.features": "features.npz"},
    ],
    ids=["self-critical", "given features"],
)
def test_other_kinds_of_stage_can_be_rehearsed(project, changes):
    photos = project.plan().captioner.dataset.photos
    np.savez(project.data / "features.npz", **{photo.id: np.ones((2, 6), np.float32) for photo in photos})
    costs = rehearsed(upstream([project.plan(changes).scores["val"]]))
    assert [cost.failure for cost in costs if cost.failure] == []


def test_a_rehearsal_reads_what_is_cached_and_leaves_it_alone(project):
    plan = project.plan(BRIEF | {"model.kind": "lrcn"})
    Runner().ensure(plan.captioner.needs)
    before = {path: path.read_bytes() for path in project.workspace.rglob("*") if path.is_file()}
    # The features are cached, and are rehearsed all the same when they are asked for.
    for stages in ([plan.captions["val"]], [*plan.captioner.features.stages, plan.captioner]):
        assert all(cost.peak > 0 for cost in rehearsed(stages))
    assert {path: path.read_bytes() for path in project.workspace.rglob("*") if path.is_file()} == before
    assert [stage.done for stage in (*plan.captioner.needs, plan.captioner)] == [True, True, False]


def test_stages_that_differ_only_in_seed_rate_or_lambda_are_rehearsed_once(project, monkeypatch):
    labels, measure = [], rehearsal._measure
    monkeypatch.setattr(
        rehearsal, "_measure", lambda turn, timed: labels.append(turn.stage.name) or measure(turn, timed)
    )
    plans = [project.plan(), project.plan({"model.lambda": 0.7, "train.rate": 0.5}, seed=1)]
    plans.append(project.plan({"train.batch_size": 8}, seed=2))
    first, second, third = rehearsed(plan.captioner for plan in plans)
    assert first == second != third and not third.failure
    assert (labels.count("detector"), labels.count("captioner")) == (1, 2)


class Requests(Stage):
    name = "requests"

    def rehearse(self, worker):
        return Work("500 requests", note="its time depends on the server")


def test_a_stage_says_what_it_has_to_do_in_its_own_words(project):
    job = prepared(project, {"model.kind": "human", "evaluate.test": "none"})
    job.fixed[0].plan.scores["val"] = Requests(project.cache, [], {})
    estimate = estimate_job(job, Nodes([(2, 0)]), rehearse)
    assert line_of(estimate, "requests").amount == "500 requests"
    assert estimate.notes == ["requests: its time depends on the server."]


@pytest.mark.parametrize("files", [1, 20])
def test_a_corpus_is_judged_by_a_sample(project, monkeypatch, files):
    (project.data / "text").mkdir()
    for number in range(files):
        lines = [f"A star is beside wall {line % 7} today.\nNo." for line in range(2000 // files)]
        (project.data / "text" / f"{number}.txt").write_text("\n".join(lines))
    monkeypatch.setattr("novelcap.stages.corpus._SAMPLE", 500)
    plan = project.plan({"data.corpora": {"web": {"path": "text"}}, "text.corpora": ["captions", "web"]})
    (corpus,) = plan.captioner.vocabulary.corpora
    stages = [corpus, plan.captioner.language]
    sentences, steps = (int(cost.amount.split()[0].replace(",", "")) for cost in rehearsed(stages))
    Runner().ensure([plan.captioner.vocabulary])
    assert sentences == pytest.approx(corpus.metadata["kept"], rel=0.05)
    epoch = math.ceil(sum(plan.captioner.vocabulary.text([1.0]).sizes) / 32)
    assert steps == pytest.approx(3 * epoch, rel=0.05)


@pytest.mark.parametrize(("gpus", "rounds"), [(1, 5), (2, 3), (8, 1)])
def test_a_sweep_takes_a_round_for_each_trial_that_does_not_fit(project, gpus, rounds):
    job = prepared(project, sweep={"space": project.space({"model.lambda": {"grid": [0, 0.2, 0.4, 0.6, 1]}})})
    quick, slow = (estimate_job(job, Nodes([(16, gpus)]), captioners_take(seconds)) for seconds in (0, 100))
    trial = line_of(slow, "captioner LSTM-C")
    assert (trial.times, line_of(slow, "detector mil").times) == (5, 1)
    assert slow.seconds - quick.seconds == pytest.approx(rounds * 100)


def test_a_sweep_without_a_number_of_trials_ends_with_its_minutes(project):
    job = prepared(project, sweep={"space": project.space({"train.rate": {"log": [0.001, 0.1]}}), "minutes": 600})
    estimate = estimate_job(job, Nodes([(2, 0)]), captioners_take(300))
    trial = line_of(estimate, "captioner LSTM-C")
    assert estimate.seconds == pytest.approx(600 * 60, rel=0.02)
    assert trial.times * trial.seconds == pytest.approx(2 * 600 * 60, rel=0.02)


def test_rows_run_side_by_side(project):
    job = prepared(project, seeds=[0, 1])
    one, two = (estimate_job(job, Nodes([(8, gpus)]), captioners_take(10_000)).seconds - START_UP for gpus in (1, 2))
    assert one == pytest.approx(2 * two, rel=0.01)


@pytest.mark.parametrize(("peak", "said"), [(20e9, r"needs 21\.0 GB"), (math.inf, "runs out of memory")])
def test_a_stage_that_cannot_fit_its_card_is_refused(project, peak, said):
    job = prepared(project)
    with pytest.raises(UserError, match=rf"'captioner LSTM-C' .* small card, which has 16\.0 GB: .*{said}.*batch_size"):
        estimate_job(job, Nodes([(8, 1)]), captioners_take(1, peak, CARD))
    assert estimate_job(job, Nodes([(8, 1)]), captioners_take(1, 14e9, CARD)).lines


def test_workers_share_a_batch_and_its_memory(project):
    stage = project.plan({"train.batch_size": 256, "train.text_batch_size": 256}).captioner
    one, four = (cost.peak for cost in rehearse([Turn(stage, workers) for workers in (1, 4)], timed=False))
    assert 2 * four < one < 5 * four


def test_a_stage_whose_rehearsal_fails_is_left_out_and_named(project, monkeypatch):
    monkeypatch.setattr("novelcap.stages.captioner.CaptionerStage.task", lambda *_: {}["a"])
    estimate = estimate_job(prepared(project), Nodes([(2, 0)]), lambda turns: rehearse(turns, timed=False))
    assert line_of(estimate, "captioner LSTM-C").amount == "not estimated"
    assert line_of(estimate, "detector mil").amount.endswith("steps")
    assert any("captioner LSTM-C is left out" in note and "KeyError" in note for note in estimate.notes)


def test_a_finished_job_has_nothing_to_estimate(table):
    job = prepare(load_job(table.root / "table.yaml"), Cache(table.workspace / "cache"), table.data)
    assert estimate_job(job, Nodes([(2, 0)]), measure=None).lines == []


def test_the_command_prints_every_stage_and_writes_nothing(project, monkeypatch):
    monkeypatch.setattr("novelcap.checks.measure._REPEATS", 2)
    places = ["--workspace", str(project.workspace), "--data", str(project.data)]
    done = CliRunner().invoke(app, ["check", str(project.job({"model.kind": "dcc"})), "--estimate", *places])
    assert done.exit_code == 0, done.output
    table = done.stdout[done.stdout.index("peak memory") :]
    for label in ("features", "detector lexical", "objects lexical", "language DCC", "captioner DCC", "captions test"):
        assert label in table
    assert "not estimated" not in table
    assert "In all about" in table
    assert not project.workspace.exists()


def test_the_profiler_prints_nothing(project):
    done = project.cli("check", project.job({"model.kind": "lrcn"}), "--estimate")
    assert "In all about" in done.stdout, done.stderr
    assert ".cpp" not in done.stderr


def test_a_trials_folds_are_counted_in_turn_and_the_trials_side_by_side(project):
    sweep = {"data.paired.folds": 3, "sweep.space": project.space({"model.lambda": {"choices": [0, 0.5]}})}
    few, many = (estimate_job(prepared(project, sweep), Nodes([(cpus, 0)]), captioners_take(3000)) for cpus in (1, 8))
    trainings = [line for line in many.lines if line.label.startswith("captioner")]
    assert [(line.label[-6:], line.times) for line in trainings] == [("fold 1", 2), ("fold 2", 2), ("fold 3", 2)]
    one_trial = sum(line.seconds for line in trainings)
    assert few.seconds == pytest.approx(2 * one_trial, rel=0.05)
    assert many.seconds == pytest.approx(one_trial, rel=0.05)

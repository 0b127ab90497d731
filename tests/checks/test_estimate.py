"""The estimate's counts and sizes against a real run, and its arithmetic with given step times."""

import math

import pytest
from safetensors.torch import load_file
from typer.testing import CliRunner

from novelcap.cache.entries import Cache
from novelcap.cache.stage import upstream
from novelcap.checks import text_sizes
from novelcap.checks.measure import Card, Cost, cost_of
from novelcap.checks.steps import CaptionerStep
from novelcap.checks.work import work_of
from novelcap.cli.main import app
from novelcap.cluster.resources import Nodes
from novelcap.commands.estimate import START_UP, estimate_job
from novelcap.config.loader import load_job
from novelcap.driver.prepare import prepare
from novelcap.errors import UserError
from novelcap.stages.runner import Runner
from novelcap.stages.trained import Trained
from novelcap.training import loop

FINE_TUNED = {"from_block": 2, "image_size": 32}
BRIEF = {f"{section}.epochs": 1 for section in ("detector.train", "classifier.train", "text.train")}
CARD = Card("small card", 16 * 10**9)


def prepared(project, changes=None, **sections):
    return prepare(load_job(project.job(changes, **sections)), project.cache, project.data)


def captioner_steps_take(seconds, peak=0, card=None):
    def measure(step, allocation):
        return Cost(card, peak, 0, seconds) if isinstance(step, CaptionerStep) else Cost(card)

    return measure


def line_of(estimate, label):
    (line,) = [line for line in estimate.lines if line.label == label]
    return line


def test_the_counts_and_shapes_are_those_of_the_real_run(project, monkeypatch):
    plan = project.plan(BRIEF | project.add_classes() | {"classifier.finetune": FINE_TUNED, "train.max_steps": 13})
    stages = upstream([plan.captions["val"]])
    works, steps, real_step = {stage.key: work_of(stage) for stage in stages}, [], loop.train_step
    monkeypatch.setattr(loop, "train_step", lambda *arguments: steps.append(1) or real_step(*arguments))
    for stage in stages:
        steps.clear()
        Runner().ensure([stage])
        work, written = works[stage.key], stage.entry.size()
        costs = [cost_of(step, on_gpu=False, threads=1, timed=False) for step, _ in work.steps]
        assert all(cost.failure is None and cost.peak > 0 for cost in costs), stage.label
        if isinstance(stage, Trained):
            assert work.steps[0][1] == len(steps), stage.label
            weights = load_file(stage.folder / loop.WEIGHTS).values()
            assert costs[0].weights == sum(tensor.nbytes for tensor in weights), stage.label
        else:
            # Headers and manifests take a few kilobytes.
            assert work.disk == pytest.approx(written, rel=0.2, abs=6000), stage.label


@pytest.mark.parametrize("files", [1, 20])
def test_a_corpus_is_judged_by_a_sample(project, monkeypatch, files):
    (project.data / "text").mkdir()
    for number in range(files):
        lines = [f"A star is beside wall {line % 7} today.\nNo." for line in range(2000 // files)]
        (project.data / "text" / f"{number}.txt").write_text("\n".join(lines))
    monkeypatch.setattr(text_sizes, "_SAMPLE", 500)
    plan = project.plan({"data.corpora": {"web": {"path": "text"}}, "text.corpora": ["captions", "web"]})
    (corpus,) = plan.captioner.vocabulary.corpora
    estimated = text_sizes.corpus_size(corpus).sentences
    Runner().ensure([corpus])
    assert estimated == pytest.approx(corpus.metadata["kept"], rel=0.05)


@pytest.mark.parametrize(("gpus", "rounds"), [(1, 5), (2, 3), (8, 1)])
def test_a_sweep_takes_a_round_for_each_trial_that_does_not_fit(project, gpus, rounds):
    job = prepared(project, sweep={"space": project.space({"model.lambda": {"grid": [0, 0.2, 0.4, 0.6, 1]}})})
    quick, slow = (estimate_job(job, Nodes([(16, gpus)]), captioner_steps_take(seconds)) for seconds in (0, 100))
    trial = line_of(slow, "captioner LSTM-C")
    steps = int(trial.amount.split()[0])
    assert (trial.times, line_of(slow, "detector mil").times) == (5, 1)
    assert slow.seconds - quick.seconds == pytest.approx(rounds * 100 * steps)


def test_a_sweep_without_a_number_of_trials_ends_with_its_minutes(project):
    job = prepared(project, sweep={"space": project.space({"train.rate": {"log": [0.001, 0.1]}}), "minutes": 600})
    estimate = estimate_job(job, Nodes([(2, 0)]), captioner_steps_take(10))
    trial = line_of(estimate, "captioner LSTM-C")
    assert estimate.seconds == pytest.approx(600 * 60, rel=0.02)
    assert trial.times * trial.seconds == pytest.approx(2 * 600 * 60, rel=0.02)


def test_rows_run_side_by_side_and_each_step_is_measured_once(project):
    job, asked = prepared(project, seeds=[0, 1]), []

    def measure(step, allocation):
        asked.append(step)
        return captioner_steps_take(1000)(step, allocation)

    one, two = (estimate_job(job, Nodes([(8, gpus)]), measure).seconds - START_UP for gpus in (1, 2))
    assert one == pytest.approx(2 * two, rel=0.01)
    assert sum(isinstance(step, CaptionerStep) for step in asked) == 2  # once for each estimate


@pytest.mark.parametrize(("peak", "said"), [(20e9, r"needs 21\.0 GB"), (math.inf, "runs out of memory")])
def test_a_stage_that_cannot_fit_its_card_is_refused(project, peak, said):
    job = prepared(project)
    with pytest.raises(UserError, match=rf"'captioner LSTM-C' .* small card, which has 16\.0 GB: .*{said}.*batch_size"):
        estimate_job(job, Nodes([(8, 1)]), captioner_steps_take(1, peak, CARD))
    assert estimate_job(job, Nodes([(8, 1)]), captioner_steps_take(1, 14e9, CARD)).lines


def test_workers_share_a_batch_and_its_memory(project):
    stage = project.plan({"train.batch_size": 256, "train.text_batch_size": 256}).captioner
    one, four = (cost_of(work_of(stage, workers).steps[0][0], False, 1, timed=False).peak for workers in (1, 4))
    assert 2 * four < one < 5 * four


def test_a_step_that_fails_is_left_out_and_named(project):
    estimate = estimate_job(prepared(project), Nodes([(2, 0)]), lambda step, _: Cost(None, failure="KeyError: 'a'"))
    assert line_of(estimate, "captioner LSTM-C").amount == "not estimated"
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
    few, many = (
        estimate_job(prepared(project, sweep), Nodes([(cpus, 0)]), captioner_steps_take(100)) for cpus in (1, 8)
    )
    trainings = [line for line in many.lines if line.label.startswith("captioner")]
    assert [(line.label[-6:], line.times) for line in trainings] == [("fold 1", 2), ("fold 2", 2), ("fold 3", 2)]
    one_trial = sum(line.seconds for line in trainings)
    assert few.seconds == pytest.approx(2 * one_trial, rel=0.05)
    assert many.seconds == pytest.approx(one_trial, rel=0.05)

import pickle

from novelcap.cluster.trial import PackedTrial, Trial
from novelcap.config.loader import load_job
from novelcap.driver.prepare import prepare
from novelcap.planning.planner import Planner


def sweep_of(project):
    job = project.job(sweep={"space": project.space({"model.lambda": {"grid": [0.1, 0.5]}})})
    return prepare(load_job(job), project.cache, project.data).sweeps[0]


def test_a_grid_point_is_planned_once(project, monkeypatch):
    planned, plan = [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda self, job, seed: planned.append(job) or plan(self, job, seed))
    sweep = sweep_of(project)
    for point in sweep.space.grid():
        sweep.trial(point)
    assert [job.model.lambda_ for job in planned] == [0.1, 0.5]


def test_a_trial_travels_without_the_data_set(project):
    sweep = sweep_of(project)
    (plan,), shared = sweep.trial({"model.lambda": 0.5}), [*sweep.planner.shared_objects(), *sweep.shared_stages()]
    packed = PackedTrial(Trial(1, [plan.scores["val"]], plan.captioner, plan.job), shared)
    in_worker = pickle.loads(pickle.dumps(shared))

    trial = packed.unpack(in_worker)

    assert sweep.planner.dataset.photos[0].captions[0].encode() not in packed.content
    assert (trial.scores[0].key, trial.judged.job.model.lambda_) == (plan.scores["val"].key, 0.5)
    assert any(each is trial.judged.dataset for each in in_worker)

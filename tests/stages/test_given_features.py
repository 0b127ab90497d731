import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

import novelcap
from helpers import CPU, TRANSFORMER
from novelcap.errors import UserError
from novelcap.stages.runner import Runner


@pytest.fixture
def arrays(project):
    """By photo, two or three regions that depend on its captions. The photos themselves are gone."""
    photos = project.plan().captioner.dataset.photos
    for folder in ("train2014", "val2014"):
        shutil.rmtree(project.data / "scenes" / folder)
    words = ["star", "ring", "circle", "square", "red", "blue"]
    return [
        (
            photo,
            np.float16([[word in " ".join(photo.captions) for word in words]])
            * np.float16([[1], [2], [4]])[: 2 + at % 2],
        )
        for at, photo in enumerate(photos)
    ]


def write(project, arrays, layout):
    if layout in ("all.npz", "all.safetensors"):
        named = {photo.file.rpartition("/")[2]: array for photo, array in arrays}
        np.savez(project.data / layout, **named) if layout == "all.npz" else save_file(named, project.data / layout)
    else:
        (project.data / layout).mkdir(exist_ok=True)
        for photo, array in arrays:
            path = project.data / layout / photo.id
            np.save(path, array) if layout == "npy" else np.savez(path, feat=array, boxes=np.zeros((len(array), 4)))
    return {"backbone.features": layout}


@pytest.mark.parametrize("layout", ["npy", "npz", "all.npz", "all.safetensors"])
def test_each_image_gets_its_own_features(project, arrays, layout):
    features = project.plan(write(project, arrays, layout)).captioner.features
    Runner().ensure(features.stages)
    rows = np.arange(len(arrays))
    pooled, regions = (features.rows(name, CPU)[rows].numpy() for name in ("pooled", "regions"))
    np.testing.assert_allclose(pooled, [array.mean(0) for _, array in arrays], rtol=1e-3)
    np.testing.assert_array_equal(regions, [np.resize(array, (3, 6)) for _, array in arrays])


def test_a_job_runs_without_photos_and_notices_new_features(project, arrays, no_ray):
    changes = TRANSFORMER | write(project, arrays, "npy") | {"decode.method": "constrained", "detector.train.rate": 0.3}
    project.compute(job := project.job(changes))
    results = novelcap.run(job, workspace=project.workspace, data=project.data)
    assert (results["f1_average"] > 90).all()
    assert (project.report() / "index.html").exists()
    with pytest.raises(UserError, match="no model"):
        novelcap.load_model("tiny", workspace=project.workspace)
    write(project, [(arrays[0][0], np.ones(6))], "npy")
    assert not project.plan(changes).captioner.done


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "no features for 1 of the 150 images"),
        (lambda path: path.write_text("x"), r"Cannot read the features \d+\.npy"),
        (lambda path: np.save(path, np.ones(5)), "differ in width"),
        (lambda path: np.save(path, np.full(6, np.nan)), "NaN"),
    ],
)
def test_bad_features_are_named(project, arrays, damage, message):
    changes = write(project, arrays, "npy")
    damage(project.data / "npy" / f"{arrays[7][0].id}.npy")
    with pytest.raises(UserError, match=message):
        Runner().ensure(project.plan(changes).captioner.features.stages)


def test_what_needs_photos_is_refused(project):
    (project.data / "npy").mkdir()
    with pytest.raises(UserError, match=r"detector\.finetune needs the photos"):
        project.plan({"backbone.features": "npy", "detector.finetune": {}})

import pickle

import numpy as np
import pytest
import torch

from helpers import CPU, PAIRED, small_model
from novelcap.config import schema
from novelcap.data.sentences import Sentences
from novelcap.models.contract import Images
from novelcap.stages.runner import Ran, Runner
from novelcap.training.arrays import Labels
from novelcap.training.batches import TextMix
from novelcap.training.captioning import CaptionerData, CaptionerTask, LanguageTask
from novelcap.training.detection import DetectorData, DetectorTask
from novelcap.training.workers import Worker
from novelcap.vision.chosen_detector import Recipe
from novelcap.vision.detector_network import DetectorNetwork
from novelcap.vision.detectors.contract import DetectorSetup
from novelcap.vision.detectors.mil import Mil

SENTENCES = [*PAIRED[:2], ["grass"]]
TOKENS = 6 + 6 + 2


def test_token_weight_is_a_weight_on_the_mean_over_the_whole_batchs_tokens(tmp_path):
    model, batch = small_model(tmp_path, kind="noc"), np.arange(3)
    captions = Sentences.of(map(model.setup.vocabulary.encode, SENTENCES), 20)
    features, text = torch.randn(3, 7), TextMix([captions], [1.0])
    labels = Labels({row: [4] for row in batch}, len(model.setup.vocabulary))
    data = CaptionerData(
        lambda rows: Images(features[rows], features[rows]), captions, batch, batch, text, batch, labels
    )

    def losses(token_weight, worker):
        task = CaptionerTask(model, data, schema.CaptionerTraining(token_weight=token_weight), worker, dict)
        found = task.losses(dict.fromkeys(["pair_loss", "text_loss", "image_loss"], batch))
        found |= LanguageTask(model.language, text, 3, worker, token_weight).losses(batch)
        return torch.stack(list(found.values()))

    by_sentence, ratio = losses(None, Worker(device=CPU)), 20 * 3 / TOKENS
    by_token = losses(20, Worker(0, 2, CPU)) + losses(20, Worker(1, 2, CPU))
    torch.testing.assert_close(by_token, by_sentence * torch.tensor([ratio, ratio, 1, ratio]))


class Recorder(torch.nn.Module):
    def forward(self, pixels):
        self.seen = pixels
        return None, pixels.float().flatten(1, 2)


def detector_task(inputs, **finetune):
    recipe = Recipe(finetune=finetune, train={"batch_size": 20})
    rows = np.arange(100)
    data = DetectorData(rows, Labels({row: [0] for row in rows}, 1), inputs, [], rows[:0])
    head = Mil(DetectorSetup(schema.Detector(), ["a"], {"regions": 3}))
    return DetectorTask(DetectorNetwork(head, Recorder()), recipe, data, Worker(device=CPU))


@pytest.mark.parametrize("mirror", [False, True])
def test_mirroring_flips_some_images_from_left_to_right(mirror):
    torch.manual_seed(0)
    pixels = torch.randint(256, (20, 2, 4, 3), dtype=torch.uint8)
    task = detector_task(None, mirror=mirror)
    task.losses((np.arange(20), pixels))
    kept, flipped = ((task.model.backbone.seen == each).flatten(1).all(1) for each in (pixels, pixels.flip(2)))
    assert (kept ^ flipped).all()
    assert kept.any()
    assert flipped.any() == mirror


def test_resuming_within_an_epoch_reads_only_the_images_that_are_left():
    read = []
    task = detector_task(lambda batches: read.extend(batches) or batches)
    whole = [rows.tolist() for rows, _ in task.batches(np.random.default_rng(0))]
    read.clear()
    assert [rows.tolist() for rows, _ in task.batches_between(np.random.default_rng(0), 2, 4)] == whole[2:4]
    assert [rows.tolist() for rows in read] == whole[2:4]


def test_a_reading_task_carries_its_own_paths_and_no_others(project):
    changes = {"detector.finetune": {"from_block": 2}, "detector.train": {"max_steps": 2, "batch_size": 3}}
    stage, sent = project.plan(changes).captioner.objects[0].detector, []
    Runner().ensure(stage.needs)

    def stream(load, batches):
        sent.extend([pickle.dumps(load), batches])
        return map(pickle.loads(sent[0]), batches)

    class Streaming(Runner):
        def run_training(self, stage):
            stage.train(Worker(device=CPU), "here", stream=stream)
            return Ran("a test")

    usual_threads = torch.get_num_threads()
    stage.threads = usual_threads + 1
    Streaming().ensure([stage])
    assert (stage.metadata["threads"], torch.get_num_threads()) == (usual_threads + 1, usual_threads)
    function, batches = sent
    assert [[type(path) for path in batch] for batch in batches] == [[str] * 3] * 2
    assert b"scenes" not in function
    assert len(function) < 1000
    assert stage.done


def test_keeping_the_last_epoch_still_logs_the_others(project):
    stage = project.trained({"train": {"epochs": 3, "keep": "last", "patience": 1}}).captioner
    assert [("cider" in epoch, "selection" in epoch) for epoch in stage.history()] == [(True, False)] * 2 + [
        (True, True)
    ]
    assert stage.metadata["epoch"] == 3

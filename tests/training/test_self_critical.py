import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider

from helpers import TRANSFORMER, changed, stage_keys
from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import END
from novelcap.errors import UserError
from novelcap.training.rewards import CiderReward, object_f1


def test_the_reward_is_the_metric_with_the_end_token_as_a_word():
    rng = np.random.default_rng(0)
    references, samples = ([rng.integers(3, 12, rng.integers(1, 12)).tolist() for _ in range(n)] for n in (30, 10))
    reward = CiderReward(Sentences.of(references, 20), np.arange(30) // 3, np.arange(30))
    texts = [" ".join(map(str, [*words, END])) for words in references + samples]
    of_images = {at: texts[3 * at : 3 * at + 3] for at in range(10)}
    _, expected = Cider().compute_score(of_images, {at: [texts[30 + at]] for at in range(10)})
    assert reward.scores(np.arange(10), [[*sample, END] for sample in samples]) == pytest.approx(expected)


def test_a_removed_images_captions_reward_nothing():
    sentences = [[3, 4], [5, 6], [7, 8]]
    reward = CiderReward(Sentences.of(sentences, 20), np.arange(3), pairs=np.arange(2))
    assert list(reward.scores(np.arange(3), [[*words, END] for words in sentences]) > 0) == [True, True, False]


def test_the_f1_of_one_caption():
    cases = [(set(), set()), ({1}, set()), (set(), {1}), ({1}, {1, 2})]
    assert [object_f1(*case) for case in cases] == pytest.approx([1, 0, 0, 2 / 3])


@pytest.mark.parametrize("model", [TRANSFORMER, {}], ids=["transformer", "lstm_c"])
def test_it_raises_the_reward_of_samples_and_shares_the_first_training(project, model):
    changes = model | {"self_critical": {"epochs": 6, "batch_size": 16, "rate": 0.003, "f1_weight": 0.5}}
    plan = project.trained(changes)
    history = plan.captioner.history()
    assert history[-1]["reward_shortfall"] < history[0]["reward_shortfall"]
    assert plan.captioner.first.key == project.plan(model).captioner.key
    other = changes | {"self_critical.samples": 3}
    assert "captioner" in changed(stage_keys(project, changes), stage_keys(project, other))


def test_dcc_is_refused(project):
    with pytest.raises(UserError, match="self_critical would undo"):
        project.plan({"model.kind": "dcc", "self_critical": {}})

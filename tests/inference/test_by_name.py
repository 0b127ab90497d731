"""The open track, on a tiny random SigLIP of the real classes."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import novelcap
from helpers import CPU, TRANSFORMER, small_batch, small_model
from novelcap.config import schema
from novelcap.data.english import with_article_for
from novelcap.data.scenes import SHAPES
from novelcap.data.vocabulary import START
from novelcap.errors import UserError
from novelcap.inference.prototype import Prototype
from novelcap.inference.taught import Lesson, Taught
from novelcap.stages.runner import Runner
from novelcap.vision.backbones import build
from novelcap.vision.families import siglip as family
from novelcap.vision.saved_detector import load_detector

transformers = pytest.importorskip("transformers")
NAME = "google/siglip-base-patch16-224"
OPEN = {
    "backbone": {"name": NAME, "weights": "siglip/model.safetensors", "image_size": None},
    "detector.names": {"model": "siglip", "prompts": ["a {}", "the {}"]},
}


@pytest.fixture
def siglip(project, monkeypatch):
    from tokenizers import Tokenizer, models, pre_tokenizers

    known = ["<pad>", "a", "the", "wall", "wombat", *SHAPES]
    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate(known)}, "<pad>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    small = {"hidden_size": 32, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = small | {"vocab_size": len(known), "max_position_embeddings": 4, "bos_token_id": 0, "eos_token_id": 0}
    model = transformers.SiglipModel(transformers.SiglipConfig(vision_config=small, text_config=text)).eval()
    for part in (model, tokenizer):
        part.save_pretrained(project.data / "siglip")
    monkeypatch.setattr(family, "SiglipNetwork", partial(family.SiglipNetwork, embed_dim=32, depth=1, num_heads=2))
    return model.requires_grad_(False), tokenizer


def test_the_converted_backbone_gives_what_transformers_gives(project, siglip):
    ours = build(schema.Backbone(name=NAME, grid=14), project.data / "siglip" / "model.safetensors")
    pixels = torch.randint(256, (2, 224, 224, 3), dtype=torch.uint8)
    theirs = siglip[0].get_image_features(pixels.permute(0, 3, 1, 2) / 127.5 - 1)
    torch.testing.assert_close(ours(pixels), (theirs.pooler_output, theirs.last_hidden_state), atol=1e-4, rtol=1e-4)


def test_alone_it_scores_the_standardised_match_and_trains_nothing(project, siglip):
    stage = project.plan(OPEN | {"detector.names.share": 1}).captioner.objects[0]
    Runner().ensure([stage])
    assert stage.detector.trained is None
    assert {"star", "stars", "circle"} <= set(stage.words) and "a" not in stage.words

    model, tokenizer = siglip
    tokens = tokenizer(["a star", "the star"], padding="max_length", max_length=4, return_tensors="pt")["input_ids"]
    name = normalize(model.get_text_features(tokens).pooler_output).mean(0)
    match = normalize(stage.features.rows("pooled", CPU)[np.arange(stage.images)]) @ name
    usual = match[stage.detector.dataset.captioned_indices("train")]
    expected = torch.sigmoid(3 * ((match - usual.mean()) / usual.std(correction=0) - 2.5))
    for form in ("star", "stars"):
        np.testing.assert_allclose(stage.array("scores")[:, stage.words.index(form)], expected, atol=2e-3)


def test_joined_it_keeps_each_words_share_and_the_trained_scores_of_other_words(project, siglip):
    stage = project.plan(OPEN).captioner.objects[0]
    Runner().ensure([stage])
    assert stage.detector.trained.key == project.plan(OPEN | {"detector.names": None}).captioner.objects[0].detector.key
    dataset, scores = stage.detector.dataset, stage.array("scores")
    rows = dataset.captioned_indices("train")
    alone = load_detector(stage.detector.trained.folder, CPU)(stage.features.rows("regions", CPU)[rows])
    red, star = stage.words.index("red"), stage.words.index("star")
    np.testing.assert_allclose(scores[rows, red], alone[:, red], atol=1e-3)
    assert not np.allclose(scores[rows, star], alone[:, star], atol=0.02)
    share = np.mean(["star" in " ".join(dataset.photos[row].captions) for row in rows])
    assert scores[rows, star].mean() == pytest.approx(share, abs=0.01)


def test_detectors_of_format_1_give_the_same_scores(project, siglip):
    stage = project.plan(OPEN).captioner.objects[0]
    Runner().ensure([stage])
    features, rows = {name: stage.features.rows(name, CPU) for name in ("pooled", "regions")}, np.arange(8)
    named, mil = stage.detector.folder, stage.detector.trained.folder
    details = json.loads((named / "detector.json").read_text())["details"]
    for folder, own_fields in ((named, details | {"widths": [32, 32]}), (mil, {"width": 32})):
        expected = load_detector(folder, CPU).detect(features, rows, [])
        about = json.loads((folder / "detector.json").read_text())
        earlier = {"format": 1, "kind": about["kind"], "words": about["words"]}
        earlier["settings"] = {"names": None} | about["settings"]
        (folder / "detector.json").write_text(json.dumps(earlier | own_fields))
        assert load_detector(folder, CPU).detect(features, rows, []).equal(expected)


def test_names_need_a_siglip_backbone(project):
    with pytest.raises(UserError, match=r"detector\.names needs a SigLIP backbone"):
        project.plan({"detector.names": {}})


@pytest.mark.parametrize("captioner", [TRANSFORMER, {}], ids=["transformer", "lstm_c"])
def test_a_name_is_taught_without_photos(project, siglip, cli, monkeypatch, no_ray, captioner):
    project.compute(job := project.job(OPEN | captioner))
    results = novelcap.run(job, workspace=project.workspace, data=project.data)
    assert set(results["track"]) == {"open"}
    model, captions = novelcap.load_model("tiny", workspace=project.workspace), project.plan(OPEN | captioner).captions
    rows, before = captions["val"].captions()
    scenes = [captions["val"].dataset.path(row) for row in rows]
    assert model.caption(scenes) == list(before)

    # A random text half knows no wombat, so it is told which way the wombats' photos point.
    project.add_classes()
    wombats = sorted((project.data / "classes" / "wombat").iterdir())
    ordinary, examples = (normalize(model.see(paths)[0].features) for paths in (scenes, wombats))
    spread = ordinary.T.cov() + 1e-4 * torch.eye(32)
    vector = normalize(torch.linalg.solve(spread, examples.mean(0) - ordinary.mean(0))[None])
    monkeypatch.setattr("novelcap.vision.detectors.named.name_vectors", lambda *_: vector.clone())

    status, output, _ = cli(project, "caption", "--model", "tiny", "--objects", "Wombat, star", "--json", *wombats)
    assert status == 0
    for_one_call = [each["caption"] for each in json.loads(output)]
    assert all(caption.split().count("wombat") == 1 for caption in for_one_call)
    status, _, said = cli(project, "teach", "--model", "tiny", "--word", "wombat", "--out", project.root / "new")
    assert (status, "found by its name" in said) == (0, True)
    assert novelcap.load_model(project.root / "new").caption(wombats + scenes) == for_one_call + list(before)
    assert novelcap.load_model("tiny", workspace=project.workspace, objects=["wombat"]).caption(wombats) == for_one_call
    assert "wombat" not in " ".join(novelcap.load_model("tiny", workspace=project.workspace).caption(wombats))


def test_a_closed_model_says_that_it_needs_photos(table):
    run = next(row["run_id"] for row in table.results("table")["rows"] if row["model"] == "lstm_c")
    with pytest.raises(UserError, match="a folder of photos instead"):
        novelcap.load_model(run, workspace=table.workspace, objects=["wombat"])


@pytest.mark.parametrize(("noun", "article"), [("oboe", "an"), ("hourglass", "an"), ("unicycle", "a"), ("wok", "a")])
def test_the_article_fits_the_taught_word(noun, article):
    for given in ("a", "an"):
        assert with_article_for(noun, [given, noun, "on", "an", "egg"]) == [article, noun, "on", "an", "egg"]


def test_a_word_taught_by_name_replaces_the_nouns_that_the_detector_does_not_see(tmp_path):
    model = small_model(tmp_path, kind="transformer")
    vocabulary, images = model.setup.vocabulary, small_batch(model)[0].select(slice(1))
    vocabulary.nouns[vocabulary.encode(["dog", "cat", "bed"])] = True
    # dog, cat, on, zebra, okapi, and the lesson
    images = images.with_objects(torch.tensor([[0.9, 0.1, 0.5, 0.0, 0.0, 1.0]]))
    for by_name, replaced in ((False, {"bed"}), (True, {"bed", "cat"})):
        taught = Taught(model, [Lesson("wombat", ["bed"], None, by_name)], schema.Decode()).model
        chances = taught.step(torch.tensor([START]), taught.start(images))[0][0].exp()
        assert {word for word in ("dog", "cat", "bed") if chances[vocabulary.index[word]] == 0} == replaced
        assert chances.sum().item() == pytest.approx(1)


def test_a_name_bans_the_plural_of_a_noun_like_it_and_other_content_words_that_are_not_seen(tmp_path):
    model = small_model(tmp_path, kind="transformer")
    vocabulary, images = model.setup.vocabulary, small_batch(model)[0].select(slice(1))
    vocabulary.words[vocabulary.index.pop("cat")] = "beds"
    images = images.with_objects(torch.tensor([[0.9, 0.9, 0.0, 0.0, 0.0, 1.0]]))  # dog, beds, on, ...
    for by_name, banned in ((False, {"bed"}), (True, {"bed", "beds", "grass"})):
        taught = Taught(model, [Lesson("wombat", ["bed"], None, by_name)], schema.Decode()).model
        chances = taught.step(torch.tensor([START]), taught.start(images))[0][0].exp()
        assert {word for word, chance in zip(vocabulary.words, chances, strict=False) if chance == 0} == banned


def test_each_photo_is_captioned_by_the_rules_of_its_own_lesson(tmp_path):
    """Both are like a zebra. Only the one by name takes that object's place, and has a search of its own."""
    torch.manual_seed(0)
    model = small_model(tmp_path, kind="transformer")
    images = replace(small_batch(model)[0].select(slice(3)), features=torch.eye(7)[[0, 1, 0]])
    detected = torch.tensor([[0.9, 0.0]] * 3)  # zebra and okapi
    lessons = [
        Lesson(word, ["zebra"], Prototype(torch.zeros(7), torch.eye(7)[at], torch.tensor(0.5)), by_name)
        for at, (word, by_name) in enumerate([("wombat", True), ("meerkat", False)])
    ]

    def captions(**settings):
        decoding = schema.Decode(method="constrained", constraints={"max_objects": 2}, **settings)
        return [caption.words for caption in Taught(model, lessons, decoding).captions(images, detected, [0, 1, 2])]

    short, long = captions(), captions(length_penalty=3.0, consensus=True)
    named = [{"wombat", "meerkat", "zebra"}.intersection(words) for words in short]
    assert named == [{"wombat"}, {"meerkat", "zebra"}, {"wombat"}]
    assert [before == after for before, after in zip(short, long, strict=True)] == [True, False, True]

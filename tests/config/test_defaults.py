"""Setting one key changes no other."""

import pytest

from novelcap.config import dotted
from novelcap.config.loader import load_job
from novelcap.config.schema import Job
from novelcap.errors import UserError

BARE = {"name": "job", "data": {"paired": {"kind": "scenes"}}}
EVERY_SECTION = {
    "data.classes.root": "classes",
    "data.corpora.notes.path": "notes.txt",
    "detector.finetune": {},
    "classifier.finetune": {},
    "train.imagined": {},
    "self_critical": {},
    "sweep": {"space": "space.yaml", "asha": {}},
}


def settings_of(tree):
    return dotted.flatten(Job.model_validate(tree).model_dump())


@pytest.mark.parametrize("sections", [{}, EVERY_SECTION, {"detector.names": {}}])
def test_naming_a_key_leaves_every_other_at_its_default(sections):
    tree = dotted.apply(BARE, sections)
    defaults = settings_of(tree)
    assert [key for key, value in defaults.items() if settings_of(dotted.apply(tree, {key: value})) != defaults] == []


def test_the_language_models_rate_leaves_its_epochs():
    assert settings_of(dotted.apply(BARE, {"text.train.rate": 0.1}))["text.train.epochs"] == 3


@pytest.mark.parametrize(
    ("override", "message"),
    [("name=my pets", "but no space. Try 'my-pets'"), ("detector.names.prompts=[a photo]", "where the name goes")],
)
def test_a_wrong_text_is_explained_in_words(override, message):
    with pytest.raises(UserError, match=message):
        load_job("demo", [override])

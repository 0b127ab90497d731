import copy
import pickle

import pytest
from pydantic import PositiveInt

from helpers import small_setup
from novelcap import Captioner
from novelcap.config.schema.model import LanguageSettings, ModelSettings
from novelcap.errors import UserError
from novelcap.models.lstm_c import LstmC
from novelcap.models.registry import TRAINED_CAPTIONERS
from novelcap.models.section import ModelSection, readable_part
from novelcap.models.settings import settings_read_by
from novelcap.registry import files_named_by


class Deep(Captioner):
    class Settings(LanguageSettings):
        layers: PositiveInt = 2
        rate: float = 1.0

    settings_class = Settings


def key(model, **section):
    return settings_read_by(model, ModelSection(**section), defaults=False)


def test_a_model_gets_its_shared_settings_and_its_options_and_no_others(tmp_path):
    settings = Deep(small_setup(tmp_path, hidden=9, options={"layers": 3})).settings
    assert (settings.hidden, settings.layers, settings.rate) == (9, 3, 1.0)
    assert not hasattr(settings, "lambda_")


def test_a_key_holds_what_the_model_reads_without_defaults():
    assert key(Deep, gate="learnt", options={"layers": 2, "rate": 1}) == {}
    assert key(Deep, hidden=9, options={"layers": 3}) == {"hidden": 9, "options": {"layers": 3}}
    assert key(Captioner, gate="learnt") == {"gate": "learnt"}
    assert key(LstmC, options={"layers": 3}, noc={"image_rate": 0.1}, **{"lambda": 0.5}) == {"lambda": 0.5}
    assert settings_read_by(Deep, ModelSection())["options"] == {"layers": 2, "rate": 1.0}


@pytest.mark.parametrize("model", [Deep, Captioner, *TRAINED_CAPTIONERS.built_in.values()])
def test_standardize_always_counts_for_a_captioner(model):
    assert key(model, standardize=False) == {"standardize": False}


def test_a_language_model_is_shared_by_all_that_only_the_captioner_reads():
    assert key(LstmC.language_model, standardize=False, hidden=9, neighbours=2, **{"lambda": 0.5}) == {"hidden": 9}


def test_a_model_can_read_only_what_its_key_holds():
    section = readable_part(Deep, ModelSection(gate="learnt", hidden=9, options={"layers": 1}))
    for settings in (section, copy.deepcopy(section), pickle.loads(pickle.dumps(section))):
        assert settings.model_dump().keys() == {*LanguageSettings.model_fields, "options", "kind", "standardize"}
        assert (settings.hidden, settings.options) == (9, {"layers": 1})
        with pytest.raises(UserError, match=r"reads model\.lambda without declaring it"):
            getattr(settings, "lambda_", 0.5)
    assert readable_part(Captioner, ModelSection(hidden=9)).hidden == 9


def test_an_option_that_names_weights_counts_by_their_content(tmp_path):
    (tmp_path / "lm").mkdir()
    options = {"file": str(tmp_path / "w.pt"), "lm": str(tmp_path / "lm"), "out": str(tmp_path), "prompt": "a " * 900}
    keys = []
    for content in ("1", "2"):
        for name in ("w.pt", "lm/config.json"):
            (tmp_path / name).write_text(content)
        keys.append(files_named_by(options, tmp_path / "memory"))
    assert set(keys[0]) == {"file", "lm"}
    assert not keys[0].items() & keys[1].items()


def test_an_option_may_have_the_name_of_a_shared_setting_that_it_does_not_inherit():
    class Own(Captioner):
        class Settings(ModelSettings):
            hidden: int = 7

        settings_class = Settings

    assert key(Own, hidden=9, options={"hidden": 8}) == {"options": {"hidden": 8}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 3}, "mine:Deep has no option 'layer'. Did you mean 'layers'"),
        ({"layers": 0}, "model.options: layers is 0, but it should be greater than 0"),
        ({"hidden": 3}, "Set model.hidden"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        key(Deep, kind="mine:Deep", options=options)

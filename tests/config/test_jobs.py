import json
from pathlib import Path

import pytest

from novelcap.commands.settings_reference import settings_reference
from novelcap.config import shipped
from novelcap.config.dotted import setting_names
from novelcap.config.loader import load_job
from novelcap.config.yaml_reader import as_yaml, parse_yaml
from novelcap.errors import UserError, redact

BASE = "data:\n  paired: {kind: scenes}\n  held_out: [star]\n"


@pytest.fixture
def load(tmp_path):
    def run(text="", *overrides, space=None, **options):
        if space is not None:
            (tmp_path / "space.yaml").write_text(space)
            text += "sweep: {space: space.yaml}\n"
        (tmp_path / "job.yaml").write_text(BASE + text)
        return load_job(tmp_path / "job.yaml", overrides, **options)

    return run


@pytest.mark.parametrize("path", sorted(shipped.folder("jobs").glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_jobs_load_by_name(path):
    assert load_job(path.stem).job.name == path.stem
    assert load_job(path.stem, smoke=True).rows[0].job.train.max_steps == 2


@pytest.mark.parametrize("name", ["coco-table1", "coco-mini-table1", "flickr8k-table1"])
def test_table_1_has_the_papers_rows_and_the_picked_lambda(name):
    rows = load_job(name).rows
    both = ["one_hot", "one_hot+glove"]
    expected = [("lrcn", both[0]), ("dcc", both[0]), *((kind, words) for kind in ("noc", "lstm_c") for words in both)]
    assert [(row.job.model.kind, row.job.model.words) for row in rows if not row.space] == expected
    assert [row.job.model.lambda_ for row in rows[4:6]] == [0.2, 0.2]
    assert rows[6].space.grid() == [{"model.lambda": tenths / 10} for tenths in range(11)]


def test_the_reference_is_up_to_date_and_describes_every_setting():
    reference = settings_reference()
    assert [line for line in reference.splitlines() if line.endswith("): ")] == []
    assert [name for name in setting_names() if name.rpartition(".")[2] not in reference] == []
    assert "- `beam_size`" in reference.partition("## `model.kind: pretrained`")[2].partition("##")[0]
    assert (Path(__file__).parents[2] / "docs" / "settings.md").read_text() == reference, "run `make docs`"


def test_yaml_keeps_names_as_text_and_merges(load):
    text = """
name: 2024-01-05
description: 007
text: {train: &fast {epochs: 1_0, rate: 0.5}}
train: {<<: *fast, rate: .25}
rows: {0.50: {}, true: {model.options: {on: &yes true, again: *yes, sign: =}}}
"""
    file = load(text)
    job = file.job
    assert (job.name, job.description, job.train.epochs, job.train.rate) == ("2024-01-05", "007", 10, 0.25)
    assert [row.name for row in file.rows] == ["0.50", "true"]
    assert json.dumps(file.rows[1].job.model.options) == '{"on": true, "again": true, "sign": "="}'
    settings = job.model_dump() | {"description": "1e-3"}
    assert parse_yaml(as_yaml(settings), "again").value == settings


def test_a_file_name_with_a_space_names_the_job(tmp_path):
    (tmp_path / "my pets.yaml").write_text("extends: demo.yaml\n")
    assert load_job(tmp_path / "my pets.yaml").job.name == "my-pets"


def test_a_wrong_file_gets_a_short_message(load):
    with pytest.raises(UserError, match="195 more problems") as raised:
        load("".join(f"key{number}: 1\n" for number in range(200)))
    assert len(str(raised.value)) < 3100


def test_exponents_are_numbers_and_no_is_a_word(load):
    job = load("train: {rate: 1e-3}\nmodel: {options: {a: 1e-3, b: no}}\n", "text.train.rate=5E-4").job
    assert (job.train.rate, job.text.train.rate, job.model.options) == (0.001, 0.0005, {"a": 0.001, "b": "no"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n  lamda: 0.2\n", r"job.yaml, line 5: there is no setting 'model.lamda'. Did you mean 'model.lambda'"),
        ("modle:\n  kind: noc\n", r"line 4: .*Did you mean 'model.kind'"),
        ("model:\n  hidden: 1\n  hidden: 2\n", r"line 6: the key 'hidden' is repeated"),
        ("model:\n  lambda: 1.5\n", r"line 5: model.lambda is 1.5, but it should be less than or equal to 1"),
        ("a: &a {hidden: 1}\nmodel: {<<: *a, dropout: 0, dropout: 0}\n", "line 5: the key 'dropout' is repeated"),
        ("model: noc\n", "line 4: model is 'noc', but it is a section"),
        ("rows:\n  A:\n    model.hiden: 3\n", r"line 6: .*Did you mean 'model.hidden'"),
        ("rows:\n  A: {data.held_out: [x]}\n", "line 5: a row cannot change data.held_out"),
        ("text: {corpora: [wikipedia]}\n", "line 4: text.corpora names 'wikipedia'"),
        ("name: ../elsewhere\n", "line 4: name: a job.s name starts with a letter"),
        ("format: 2\n", "Upgrade novelcap"),
        ("extends: job.yaml\n", "extends itself"),
        ("extends: flickr8k-bass\n", "line 4: .*Did you mean 'flickr8k-base'"),
        ("model: {kind: [\n", "line 5: not valid YAML"),
        ("model: " + "[" * 100_000, "limit of 50 levels"),
        ("model: &a [*a]\n", "aliases expand past the limit"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)),
            "aliases expand",
        ),
    ],
    ids=range(17),
)
def test_a_mistake_names_its_place_and_mend(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("override", "message"), [("lambda=0.3", "override: .*'model.lambda'"), ("model.lambda", "key=value")]
)
def test_a_wrong_override(load, override, message):
    with pytest.raises(UserError, match=message):
        load("", override)


def test_parents_then_the_file_then_overrides_then_rows(load, tmp_path):
    (tmp_path / "parent.yaml").write_text(
        "name: parent\nmodel: {hidden: 1, embedding: 2, dropout: 0.3}\ndata: {held_out: {x: []}}"
    )
    text = "extends: parent.yaml\nmodel: {embedding: 5}\nrows:\n  A 0.5: {model: {dropout: 0.5}}\n  B: {}\n"
    file = load(text, "model.dropout=0.4", "rows.A 0.5.model.hidden=9")
    assert [(row.job.model.hidden, row.job.model.embedding, row.job.model.dropout) for row in file.rows] == [
        (9, 5, 0.5),
        (1, 5, 0.4),
    ]
    assert (file.job.name, file.job.data.held_out) == ("job", ["star"])
    assert [row.name for row in load(text, only_rows=["B"]).rows] == ["B"]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("model.lamda: {linear: [0, 1]}", r"space.yaml, line 1: .*Did you mean 'model.lambda'"),
        ("model.lambda: {linear: [0, 1.5]}", r"space.yaml, line 1: model.lambda is 1.5"),
        ("model.lambda: {linear: [1, 0]}", "line 1: .*is empty"),
        ("train.rate: {log: [0, 1]}", "line 1: .*greater than 0"),
        ("model.hidden: {linear: [8, 64]}", "line 1: model.hidden .*integer"),
        ("model.lambda: {linaer: [0, 1]}", "Did you mean 'linear'"),
        ("model.words: {choices: [one_hot, glvoe]}", "model.words is 'glvoe'"),
        ("model.lambda: {grid: [0], when: {model.knd: lstm_c}}", "Did you mean 'model.kind'"),
        ("model.lambda: {grid: [0], when: {model.kind: noc}}\nmodel.kind: {grid: [noc]}", "put model.kind first"),
        ("seeds: {grid: [[0], [1]]}", "a sweep cannot change seeds"),
    ],
)
def test_a_wrong_space_is_refused_on_loading(load, space, message):
    with pytest.raises(UserError, match=message):
        load(space=space)


def test_a_grid_obeys_its_conditions(load):
    space = "model.kind: {grid: [lrcn, lstm_c]}\nmodel.lambda: {grid: [0, 0.5], when: {model.kind: lstm_c}}"
    assert load(space=space).rows[0].space.grid() == [
        {"model.kind": "lrcn"},
        {"model.kind": "lstm_c", "model.lambda": 0},
        {"model.kind": "lstm_c", "model.lambda": 0.5},
    ]


def test_passwords_are_hidden():
    assert redact("at postgresql://ann:p@ss@db/x?password=y&a=1") == "at postgresql://ann:***@db/x?password=***&a=1"

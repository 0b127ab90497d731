import json
import unicodedata

import pytest
from typer.testing import CliRunner

import novelcap
from novelcap.cli.main import app
from novelcap.errors import UserError
from novelcap.evaluation.from_files import CaptionFiles, Options
from novelcap.evaluation.text import java

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
REFERENCES = {
    1: ["A zebra eats grass.", "a striped zebra in a field"],
    2: ["a red bus on a street"],
    3: ["a man on a sofa"],
}
RESULTS = {1: "a zebra in a field", 2: "a bus on the road", 3: "a man on a bed"}


@pytest.fixture
def score(write, write_captions):
    def run(references=REFERENCES, results=RESULTS, images=None, **options):
        files = [
            write_captions("references.json", references, images or {}),
            write("results.json", results) if isinstance(results, str) else write_captions("results.json", results),
        ]
        return novelcap.score(*files, "heldout-coco", **options)

    return run


@pytest.mark.parametrize("odd", ["\n", "\r", "\r\n", "\u2028", "\u2029", "\x85", "\x0b", "\x0c", "\t", "|||", " ||| "])
def test_line_breaks_and_separators_are_spaces(score, odd):
    references = REFERENCES | {1: [f"A zebra{odd}eats grass.", REFERENCES[1][1]]}
    assert score(references, RESULTS | {1: f"a zebra{odd}in a field"}) == score()


@pytest.mark.parametrize(
    "caption", ["un café très chaud", "斑马在草地上", "a 🦓 in a field", "", "...", "a \ud83e b", "a\0b", "<b", "EVAL"]
)
def test_any_text_is_scored(score, caption):
    metrics = score(REFERENCES | {3: ["a man on a sofa", caption]}, RESULTS | {2: caption})
    assert metrics["f1/zebra"] == 100
    assert 0 < metrics["meteor"] < 100
    assert metrics["cider"] > 0


def test_composed_and_decomposed_accents_score_alike(score):
    references, caption = REFERENCES | {3: ["a piñata in a café"]}, "a café with a piñata"
    decomposed = unicodedata.normalize("NFD", caption)
    assert score(references, RESULTS | {3: decomposed}) == score(references, RESULTS | {3: caption})


def test_a_run_of_white_space_parts_a_fraction_as_in_pycocoevalcap(score):
    references = REFERENCES | {3: ["a shoe of size 12 , 1/2 off"]}
    parted, whole = (score(references, RESULTS | {3: f"size 12{gap}1/2 off"})["rouge_l"] for gap in ("\n\n", " "))
    assert parted == score(references, RESULTS | {3: "size 12 , 1/2 off"})["rouge_l"] > whole


def test_chinese_is_scored_once_its_words_are_spaced(score):
    captions = {1: "一只 斑马 在 草地 上", 2: "一辆 红色 的 公共汽车"}
    assert score(captions, captions)["bleu4"] == pytest.approx(100)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_ids_order_and_json_lines_do_not_matter(score, ending):
    lines = ending.join(json.dumps({"image_id": str(key), "caption": text}) for key, text in reversed(RESULTS.items()))
    assert score(results=lines + "\r\n") == score()


def test_a_subset_on_request(score):
    two = {1: RESULTS[1], 2: RESULTS[2]}
    assert score(results=two, subset=True) == score({key: REFERENCES[key] for key in two}, two)
    with pytest.raises(UserError, match="--subset"):
        score(results=two)


def test_a_result_for_an_image_without_references_is_passed_over(score):
    assert score(REFERENCES | {4: [""]}, RESULTS | {4: "a cat"}) == score()


def test_two_names_on_one_line_are_shown_as_one_objects_forms(write, write_captions):
    files = write_captions("references.json", REFERENCES, {}), [write_captions("results.json", RESULTS)]
    assert CaptionFiles(*files, Options(objects=write("a.txt", "zebra, zebras\nbus"))).notes == []
    [note] = CaptionFiles(*files, Options(objects=write("b.txt", "zebra, bus"))).notes
    assert note.endswith("one object a line, with its other forms: 'zebra' (bus, buses, busses).")


def test_any_field_names_subsets_and_nocaps_domains_need_no_option(score):
    images = {key: {"night": key == 1, "domain": "in-domain" if key < 3 else "out-domain"} for key in REFERENCES}
    assert {"in-domain/cider", "out-domain/bleu4"} <= score(images=images).keys()
    images = {key: {"light": "night" if key == 1 else "day"} for key in REFERENCES}
    assert score(images=images, subsets_by="light")["day/length"] == 5
    with pytest.raises(UserError, match=r"No image has the field 'lihgt'.*Did you mean 'light'"):
        score(images=images, subsets_by="lihgt")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "cidr"}, "no metric 'cidr'. Did you mean 'cider'"),
        ({"metrics": "accuracy"}, "accuracy needs images that each have a class"),
        ({"metrics": "image_text"}, "--images"),
        ({"metrics": "nowhere:Metric"}, "Cannot import the metric nowhere:Metric"),
        ({"metrics": "json:loads"}, "no subclass of novelcap.Metric"),
        ({"scorer": "perl"}, "python or java"),
    ],
)
def test_wrong_options_are_refused(score, options, message):
    with pytest.raises(UserError, match=message):
        score(**options)


def test_misleading_values_get_a_warning(score):
    with pytest.warns(UserWarning) as caught:
        score()
        score({1: REFERENCES[1]}, {1: RESULTS[1]})
    text = " ".join(str(each.message) for each in caught)
    assert "Only one image shows 'bus', 'couch', 'zebra', which counts as 0 in cider_novel" in text
    assert "on this single image it is always 0" in text
    assert "no reference names 'bottle'" in text


def test_only_the_java_scorer_needs_java(score, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    java.available.cache_clear()
    try:
        assert score()["meteor"] > 0
        with pytest.raises(UserError, match="no Java"):
            score(scorer="java")
    finally:
        java.available.cache_clear()


def test_the_command_gives_every_metric_an_interval_and_refuses_two_results(write_captions):
    results = ["--results", str(write_captions("results.json", RESULTS))]
    command = ["score", "--references", str(write_captions("references.json", REFERENCES, {})), *results]
    lines = CliRunner().invoke(app, command).stdout.splitlines()[1:]
    names = list(json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout))
    assert [line.split()[0] for line in lines if line.endswith("]")] == names
    assert {"meteor", "bleu4", "repeated_phrases", "empty", "length", "vocabulary_size"} <= set(names)
    assert "novelcap compare" in str(CliRunner().invoke(app, [*command, *results]).exception)

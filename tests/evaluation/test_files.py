import json
import shutil
import subprocess
from pathlib import Path

import pytest

import novelcap
from helpers import NOVELCAP
from novelcap.errors import UserError
from novelcap.evaluation.scorer import WarmMeteor
from novelcap.evaluation.text import java

REFERENCES = {
    1: ["A zebra eats grass.", "a striped zebra in a field"],
    2: ["a red bus on a street"],
    3: ["a man on a sofa"],
}
RESULTS = {1: "a zebra in a field", 2: "a bus on the road", 3: "a man on a bed"}


def records(captions):
    pairs = ((key, text) for key, each in captions.items() for text in ([each] if isinstance(each, str) else each))
    return [{"image_id": key, "caption": text} for key, text in pairs]


@pytest.fixture
def score(tmp_path):
    def run(references=REFERENCES, results=RESULTS, **options):
        (tmp_path / "references.json").write_text(json.dumps({"annotations": records(references)}))
        (tmp_path / "results.json").write_text(results if isinstance(results, str) else json.dumps(records(results)))
        return novelcap.score(tmp_path / "references.json", tmp_path / "results.json", "heldout-coco", **options)

    return run


@pytest.mark.realdata
@pytest.mark.java
def test_the_command_matches_stock_pycocoevalcap_and_dcc(real_data):
    folder = real_data / "scoring"
    paths = ["--references", folder / "references.json", "--results", folder / "results.json"]
    done = subprocess.run(
        [*NOVELCAP, "score", *paths, "--objects", "heldout-coco", "--json"], capture_output=True, check=True
    )
    found, expected = json.loads(done.stdout), json.loads((folder / "expected.json").read_text())
    del expected["positives"]
    expected |= {f"f1/{name}": value for name, value in expected.pop("f1").items()}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.01)


@pytest.mark.java
@pytest.mark.parametrize("odd", ["\n", "\r", "\r\n", "\u2028", "\u2029", "\x85", "\x0b", "\x0c", "\t", "|||", " ||| "])
def test_line_breaks_and_separators_are_spaces(score, odd):
    references = REFERENCES | {1: [f"A zebra{odd}eats grass.", REFERENCES[1][1]]}
    assert score(references, RESULTS | {1: f"a zebra{odd}in a field"}) == score()


@pytest.mark.java
@pytest.mark.parametrize(
    "caption", ["un café très chaud", "斑马在草地上", "a 🦓 in a field", "", "...", "a \ud83e b", "a\0b", "<b", "EVAL"]
)
def test_any_text_is_scored(score, caption):
    metrics = score(REFERENCES | {3: ["a man on a sofa", caption]}, RESULTS | {2: caption})
    assert metrics["f1/zebra"] == 100
    assert 0 < metrics["meteor"] < 100
    assert metrics["cider"] > 0


@pytest.mark.java
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_ids_order_and_json_lines_do_not_matter(score, ending):
    lines = ending.join(json.dumps({"image_id": str(key), "caption": text}) for key, text in reversed(RESULTS.items()))
    assert score(results=lines + "\r\n") == score()


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ("[]", "holds no captions"),
        ("", "is empty"),
        (RESULTS | {2: ["one", "two"]}, r"several captions for 1 images \(2\)"),
        (RESULTS | {7: "x", 8: "y"}, r"2 of the 5 images .* \(7, 8;"),
        ({1: "x"}, r"no caption for 2 of the 3 images \(2, 3\).*--subset"),
        ('[{"image_id": 1, "text": "x"}]', "caption 1 has no 'caption'. It has: image_id, text"),
        ('[{"image_id": 1, "caption": null}]', "a caption must be text"),
        ('[{"image_id": 1,\n"caption"}]', "line 2: not valid JSON"),
        ("[" * 100_000, "nested deeper than the limit"),
    ],
    ids=range(9),
)
def test_broken_results_are_refused(score, results, message):
    with pytest.raises(UserError, match=message):
        score(results=results)


@pytest.mark.java
def test_a_subset_on_request(score):
    assert score(results={1: RESULTS[1], 2: RESULTS[2]}, subset=True) == score(
        {key: REFERENCES[key] for key in (1, 2)}, {1: RESULTS[1], 2: RESULTS[2]}
    )


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """An otherwise empty PATH."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "sleep").symlink_to(shutil.which("sleep"))
    monkeypatch.setenv("PATH", str(folder))
    java.available.cache_clear()
    yield folder
    java.available.cache_clear()


def test_without_java_its_metrics_are_null(score, programs):
    metrics = score()
    assert (metrics["f1/zebra"], metrics["f1/couch"], metrics["meteor"], metrics["cider"]) == (100, 0, None, None)


@pytest.mark.parametrize(
    ("script", "message"), [("echo out of memory >&2; exit 1", "out of memory"), ("exec sleep 600", "no answer")]
)
def test_a_java_that_dies_or_hangs_is_a_clear_error(programs, monkeypatch, script, message):
    (programs / "java").write_text(f"#!/bin/sh\n{script}\n")
    (programs / "java").chmod(0o755)
    monkeypatch.setenv("NOVELCAP_JAVA_TIMEOUT", "1" if "sleep" in script else "60")
    with pytest.raises(UserError, match=message):
        java.ptb_tokenize(["a dog"])
    with WarmMeteor() as meteor, pytest.raises(UserError, match=message):
        meteor().statistics(["a dog " * 50_000], [["a dog"]])


@pytest.mark.java
def test_a_decimal_comma_locale_changes_nothing(meteor, monkeypatch):
    question = ["a zebra in a field"], [["a striped zebra in a field"]]
    expected = meteor().score(meteor().statistics(*question))
    for name in ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"):
        monkeypatch.setenv(name, "-Duser.language=de -Duser.country=DE")
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    with WarmMeteor() as german:
        assert german().score(german().statistics(*question)) == expected


@pytest.mark.java
def test_scoring_writes_nothing_into_the_installed_package(score):
    package = Path(java._jar("tokenizer"))
    before = package.stat().st_mtime_ns
    assert score()["bleu1"] > 0
    assert package.stat().st_mtime_ns == before

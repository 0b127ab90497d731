"""SPICE's real jar, with a stand-in for the one class of it that calls Stanford CoreNLP 3.6.

The stand-in takes each word for an object, so the values here are not SPICE's. The last test needs the real CoreNLP.
"""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import novelcap
from novelcap.data.sources import SOURCES
from novelcap.errors import UserError
from novelcap.evaluation.text import jars, java, spice

pytestmark = [pytest.mark.java, pytest.mark.filterwarnings("ignore::UserWarning")]
PARSER = """
package edu.anu.spice;
import edu.cmu.meteor.aligner.SynonymDictionary;
import java.net.URL;
import java.util.*;

public class SpiceParser {
    SynonymDictionary synonyms;

    public SpiceParser(String cache, int threads, Boolean merge) throws Exception {
        if (cache != null) throw new IllegalStateException("the cache is on");
        String stem = edu.cmu.meteor.util.Constants.DEFAULT_SYN_DIR_URL + "/english.";
        synonyms = new SynonymDictionary(
            new URL(stem + "exceptions"), new URL(stem + "synsets"), new URL(stem + "relations"));
    }

    public List<SceneGraph> parseCaptions(List<String> texts, List<Integer> chunks) {
        List<SceneGraph> graphs = new ArrayList<>();
        Iterator<String> text = texts.iterator();
        for (int chunk : chunks) {
            SceneGraph graph = new SceneGraph(synonyms, true);
            for (int i = 0; i < chunk; i++)
                for (String word : text.next().split(" ")) {
                    if (word.equals("broken")) throw new IllegalStateException("no parse");
                    if (word.equals("greedy")) try { long[] all = new long[2000000000]; }
                        catch (OutOfMemoryError swallowedAsCoreNlpDoes) {}
                    if (!word.isEmpty()) graph.addObject(word);
                }
            graphs.add(graph);
        }
        return graphs;
    }

    public List<SceneGraph> parseCaptions(List<String> texts) {
        return parseCaptions(texts, Collections.nCopies(texts.size(), 1));
    }
}
"""
REFERENCES = {1: ["Dog, grass.", "dog ball"], 2: ["couch café"], 3: ["zebra"]}
RESULTS = {1: "DOG tree!", 2: "sofa café", 3: ""}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    if not shutil.which("javac"):
        pytest.skip("no Java compiler")
    root = tmp_path_factory.mktemp("with space")
    (root / "SpiceParser.java").write_text(PARSER)
    class_path = os.pathsep.join([str(jars.SPICE), str(jars.TOKENIZER)])
    subprocess.run(["javac", "-nowarn", "-cp", class_path, "-d", root, root / "SpiceParser.java"], check=True)
    (folder := root / spice.FOLDER).mkdir(parents=True)
    with zipfile.ZipFile(folder / spice.CORENLP[0], "w") as jar:
        jar.write(root / "edu/anu/spice/SpiceParser.class", "edu/anu/spice/SpiceParser.class")
    shutil.copy(jars.TOKENIZER, folder / spice.CORENLP[1])  # CoreNLP 3.4.1 has the graph classes that SPICE uses
    return root


@pytest.fixture
def score(write_captions, data):
    def run(results=RESULTS, references=REFERENCES, data=data, **options):
        files = write_captions("references.json", references, {}), write_captions("results.json", results)
        return novelcap.score_images(*files, metrics="spice", data=data, **options).spice.to_dict()

    return run


@pytest.fixture
def java_says(tmp_path, monkeypatch):
    """Puts a script in Java's place."""

    def install(script):
        (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "java").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        java.available.cache_clear()
        spice.checked_java.cache_clear()

    yield install
    java.available.cache_clear()
    spice.checked_java.cache_clear()


def test_the_jar_scores_each_image_with_its_synonyms_and_leaves_its_package_alone(score):
    before = sorted(jars.SPICE.parent.rglob("*"))
    assert score() == pytest.approx({1: 100 * 2 * 1 / (2 + 3), 2: 100, 3: 0})
    assert sorted(jars.SPICE.parent.rglob("*")) == before


@pytest.mark.parametrize(("word", "message"), [("broken", "stopped: .*no parse"), ("greedy", "ran out of memory")])
def test_a_failure_of_the_parser_is_named_and_gives_no_score(score, monkeypatch, word, message):
    monkeypatch.setenv("_JAVA_OPTIONS", "-Xmx3G")
    with pytest.raises(UserError, match=message):
        score(RESULTS | {3: word})


def test_long_texts_are_refused_before_java_parses(score, monkeypatch):
    monkeypatch.setattr(spice, "f_scores", lambda *_: pytest.fail("parsed"))
    paragraph = " ".join(f"word{number}" for number in range(spice.MAX_WORDS + 1))
    with pytest.raises(UserError, match=r"longer captions \(3\). Pass --first-sentence"):
        score(RESULTS | {3: paragraph})
    with pytest.raises(UserError, match="longer references"):
        score(references=REFERENCES | {3: [paragraph]})


def test_a_missing_or_cut_download_is_named(score, data, tmp_path, monkeypatch):
    monkeypatch.setattr(jars, "SPICE", tmp_path / "spice.jar")
    with pytest.raises(UserError, match="Run `novelcap fetch spice`"):
        score(data=tmp_path)
    folder = shutil.copytree(data / spice.FOLDER, tmp_path / spice.FOLDER)
    os.truncate(folder / spice.CORENLP[1], 1000)
    with pytest.raises(UserError, match=r"models\.jar is damaged"):
        score(data=tmp_path)


def test_fetch_unpacks_where_the_metric_looks():
    source = SOURCES["spice"]
    assert f"{source.folder}/{Path(source.downloads[0].name).stem}" == spice.FOLDER


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("exit 1", "needs Java, and there is none"),
        ("echo Unrecognized VM option MaxRAMPercentage", "8u191 or later, and this one says: Unrecognized"),
        ("""echo 'version "21.0.1"' >&2; echo MaxHeapSize = 9000000000""", "On Java 21, SPICE needs a JDK"),
        ("""echo 'version "1.8.0_312"' >&2; echo MaxHeapSize := 1000000000""", "Java may use 1.0"),
        (
            """case "$*" in *-threads*) kill -9 $$;; esac; echo 'version "11"' >&2; echo MaxHeapSize = 9000000000""",
            "ran out of memory",
        ),
    ],
)
def test_a_java_that_cannot_do_it_is_named(score, java_says, script, message):
    java_says(script)
    with pytest.raises(UserError, match=message):
        score()


def test_with_the_real_corenlp_the_jars_own_example_scores_as_the_jar_prints(real_data, write_captions):
    try:
        corenlp = spice.corenlp_jars(real_data)
    except UserError:
        pytest.skip("no CoreNLP 3.6; run `novelcap fetch spice` into NOVELCAP_TEST_DATA")
    example = json.loads(jars.read(jars.SPICE, "example_input.json"))
    references = {image["image_id"]: [plain(text) for text in image["refs"]] for image in example}
    results = {image["image_id"]: plain(image["test"]) for image in example}
    files = write_captions("references.json", references, {}), write_captions("results.json", results)
    ours = novelcap.score(*files, metrics="spice", data=real_data)["spice"]

    asked = files[0].with_name("asked.json")
    asked.write_text(json.dumps([{"image_id": key, "test": results[key], "refs": references[key]} for key in results]))
    class_path = os.pathsep.join(map(str, [*corenlp, jars.SPICE]))
    command = ["java", *java.LOCALE, "-Xmx4G", "-cp", class_path, "edu.anu.spice.SpiceScorer", asked]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert ours > 0 and f"f-score:\t{ours / 100:.3f}" in printed


def plain(text):
    return " ".join(text.replace(",", " ").replace(".", " ").split())

"""The Python tokenizer and METEOR against pycocoevalcap's jars, caption by caption.

A JVM takes seconds to start, so all cases are drawn first, from one seed, and each jar is run once.
"""

import os
import random
import re

import numpy as np
import pytest
from isal import igzip

import novelcap
from novelcap.errors import UserError
from novelcap.evaluation.text import jars, java
from novelcap.evaluation.text.meteor.metric import Meteor
from novelcap.evaluation.text.tokenizer import tokenize

SEED = int(os.environ.get("NOVELCAP_TEST_SEED", "0"))
WORDS = """a an the of on in is are and with two 2 man men woman people person dog dogs puppy running runs ran run
sits sitting seated sofa couch big large small little child children kid bike bicycle road street next to near"""
AWKWARD = """The A However It Mr. Dr. St. No. no. vs. etc. Inc. Jan. Calif. Ph.D. U.S. U.S.A. a.m. e.g. B. c. x.y fig.
can't cannot won't gonna wanna gimme 'tis 'twas y'all d'ye ol' ma'am o'clock O'Neil l'eau rock'n'roll 'n' 'em '90s
dog's dogs' I'm they’re DON'T n't 's T-shirt a-b-c 3-year-old black/white and/or e-mail anti- x-ray AT&T R&amp;B
1 42 3.5 1,000 .5 -7 +3 1/2 ½ ¾ 10:30 1990s 3rd 12/25/2020 5'10" 50% #1 $5 US$ £3 €4 5¢ ¥ 90° 2x4 (555) 555-1234 ² 1s 35
. , ; : ! ? !? ... .. …  - -- --- ----- — – _ * ** / \\ | || ~ ^ = + @ & # < > << ' " ` `` '' ‘ ’ “ ” « » „ ( ) [ ] { }
-LRB- -RRB- &amp; &quot; &apos; &lt; &gt; &nbsp; &mdash; &#39; &eacute; <b> </b> <unk> <a href="x"> <!-- [UNK]
:) :-( ;D ^_^ (^_^) <3 http://a.org/b?c=d www.site.com me@site.org @name #tag photo.jpg C++ C# a_b
café naïve Straße İstanbul ΟΔΟΣ собака 狗 いぬ 개 كلب कुत्ता 😀 👍🏽 ™ © • → ﬁ ǅ"""
# Soft hyphen, zero-width space, byte-order mark, combining accent, Windows-1252's marks, controls and white space.
INVISIBLE = "\xad\u200b\ufeff\u0301\x80\x91\x92\x93\x94\x96\x00\x07\x7f\xa0\u2009\u3000\t\n\r\x85\u2028"


def awkward_text(rng):
    def piece():
        kind = rng.random()
        if kind < 0.3:
            return rng.choice(WORDS.split())
        if kind < 0.85:
            return rng.choice([str, str, str, str.upper, str.title])(rng.choice(AWKWARD.split()))
        if kind < 0.9:
            return rng.choice(INVISIBLE)
        return chr(rng.randrange(32, rng.choice([0x7F, 0x7F, 0x250, 0x3000, 0xD800])))

    return "".join(piece() + rng.choice(["", "", " ", " ", " ", "  "]) for _ in range(rng.randrange(12)))


def related_phrases(rng):
    """Groups whose members METEOR may match: paraphrases, inflections and synonyms, from all over its own tables."""
    groups = [[word] for word in WORDS.split()] + [["be", "being", "is", "it", "its", "year", "years"]] * 50
    with igzip.open(jars.PARAPHRASES) as file:
        while block := file.read(1 << 20):
            entries = re.findall(r"\n0\.\d+\n(.+)\n(.+)(?=\n)", block[:400].decode(errors="ignore"))
            groups += map(list, entries[:2])
    irregular, synsets = (jars.meteor_lines(f"synonym/english.{name}") for name in ("exceptions", "synsets"))
    for at in rng.sample(range(0, len(irregular), 2), 200):
        groups.append([irregular[at], *irregular[at + 1].split()])
    synonyms = {}
    for word, numbers in zip(synsets[::2], synsets[1::2], strict=True):
        synonyms.setdefault(numbers.split()[0], []).append(word)
    endings = ["", "", "s", "es", "ed", "ing", "er", "est", "ly", "ness", "ation", "ies"]
    for words in rng.sample(list(synonyms.values()), 600):
        groups.append([word + ending for word in words for ending in endings])
    return groups


def image_texts(rng, groups):
    """A caption and its references. They draw on a few groups again and again, so that alignments compete and tie."""
    is_awkward = rng.random() < 0.25
    own = [[awkward_text(rng)] for _ in range(4)] if is_awkward else rng.sample(groups, rng.randrange(1, 5))
    own += [[word] for word in rng.sample(WORDS.split(), rng.randrange(10))]
    longest = 70 if rng.random() < 0.01 else 12
    texts = [
        " ".join(rng.choice(rng.choice(own)) for _ in range(rng.randrange(longest))) for _ in range(rng.randrange(2, 6))
    ]
    return [*texts, texts[0]] if rng.random() < 0.05 else texts


@pytest.fixture(scope="module", autouse=True)
def _java():
    """The jars run in a locale with decimal commas, which must change nothing."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("_JAVA_OPTIONS", "-Duser.language=de -Duser.country=DE")
        yield


@pytest.fixture(scope="module")
def cases():
    """The images' numbers of texts, all texts, and the jar's tokens for them."""
    rng = random.Random(SEED)
    groups = related_phrases(rng)
    images = [image_texts(rng, groups) for _ in range(1500)]
    texts = [text for image in images for text in image] + [awkward_text(rng) for _ in range(20_000)]
    return [len(image) for image in images], texts, tokenize(texts, "java")


@pytest.mark.java
def test_each_text_gets_the_jars_tokens(cases):
    _, texts, expected = cases
    assert [each for each in zip(texts, tokenize(texts), expected, strict=True) if each[1] != each[2]] == []


@pytest.mark.java
def test_each_caption_gets_the_jars_meteor(cases):
    sizes, _, tokenized = cases
    remaining = iter(tokenized)
    images = [[next(remaining) for _ in range(size)] for size in sizes]
    captions, references = [image[0] for image in images], [image[1:] for image in images]
    found, expected = (Meteor(references, by).statistics(captions) for by in ("python", "java"))
    assert [images[at] for at in np.flatnonzero((found != expected).any(axis=1))] == []
    assert np.count_nonzero(expected, axis=0).min() > 0  # every kind of match was met, in content and function words

    # The jar answers EVAL with each image's score and then the corpus's.
    lines = [" ".join(map(str, row)) for row in expected]
    *of_images, corpus = map(float, java.meteor_lines([("EVAL", *lines)], len(lines) + 1))
    assert Meteor.score(found.sum(axis=0)) == pytest.approx(100 * corpus, abs=1e-9)
    assert Meteor.score(found) == pytest.approx(100 * np.array(of_images), abs=1e-9)


@pytest.mark.java
@pytest.mark.realdata
@pytest.mark.parametrize(
    ("references", "results"),
    [
        ("scoring/references.json", "scoring/results.json"),
        ("scoring/references.json", "scoring/results-viecap.json"),
        ("nocaps/nocaps_val_4500_captions.json", "nocaps/results.json"),
    ],
)
def test_real_systems_score_the_same_without_java(real_data, references, results):
    found, expected = (
        novelcap.score(real_data / references, real_data / results, scorer=by) for by in ("python", "java")
    )
    assert found == pytest.approx(expected, abs=1e-9)


def test_a_texts_score_does_not_depend_on_what_was_scored_before(measure):
    # "C." gives up its period only before a word that starts a sentence.
    references = [["vitamin c"], ["a dog"]]
    assert measure(["bleu"], ["vitamin C.", "A dog"], references).metrics["bleu1"] == pytest.approx(100)
    assert measure(["bleu"], ["vitamin C.", "a dog"], references).metrics["bleu1"] == pytest.approx(75)


@pytest.mark.parametrize(
    ("script", "message"), [("echo out of memory >&2; exit 1", "out of memory"), ("exec /bin/sleep 600", "no answer")]
)
def test_a_java_that_dies_or_hangs_is_a_clear_error(tmp_path, monkeypatch, script, message):
    (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("NOVELCAP_JAVA_TIMEOUT", "0.3" if "sleep" in script else "60")
    with pytest.raises(UserError, match=message):
        tokenize(["a dog"], "java")
    with pytest.raises(UserError, match=message):
        Meteor([["a dog"]], "java").statistics(["a dog " * 50_000])

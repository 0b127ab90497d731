import bz2
import gzip
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from novelcap.config.schema import Corpus
from novelcap.data.corpora import sentences
from novelcap.data.glove import read_glove, vectors_for
from novelcap.errors import UserError

GLOVE = "the 0.1 0.2 0.3\n. . . 9 9 9\ncafé -1 2e-1 3\nking 1 0 0\ncrab 0 1 0\nnew york 4 5 6\n"


def zipped(path, **members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.txt", text)
    return path


@pytest.mark.parametrize("form", ["text", "gzip", "zip", "member", "word2vec", "windows", "utf-16"])
def test_glove_in_every_wrapping(tmp_path, form):
    path = tmp_path / "v.txt"
    if form == "gzip":
        (path := tmp_path / "v.txt.gz").write_bytes(gzip.compress(GLOVE.encode()))
    elif form == "zip":
        path = zipped(tmp_path / "v.zip", only=GLOVE)
    elif form == "member":
        path = zipped(tmp_path / "v.zip", narrow="the 1\n", wide=GLOVE) / "wide.txt"
    else:
        texts = {
            "word2vec": "6 3\n" + GLOVE.replace("\n", " \n"),
            "windows": "\ufeff" + GLOVE.replace("\n", "\r\n") + "\r\n",
        }
        path.write_bytes(texts.get(form, GLOVE).encode("utf-16" if form == "utf-16" else "utf-8"))
    vectors, found = vectors_for(["the", "café", "king_crab", "new_york", "okapi"], path)
    np.testing.assert_allclose(vectors[:4], [[0.1, 0.2, 0.3], [-1, 0.2, 3], [0.5, 0.5, 0], [4, 5, 6]], rtol=1e-6)
    assert found.tolist() == [True, True, True, True, False]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("dog 0.1 0.2", "line 7 has 2 numbers"),
        ("dog 0.1 0.2 0.3 0.4", "line 7 has 4 numbers"),
        ("dog 0,1 0,2 0,3", "line 7 has a value"),
    ],
)
def test_a_wrong_row_names_its_line(tmp_path, row, message):
    (tmp_path / "v.txt").write_text(GLOVE + row)
    with pytest.raises(UserError, match=message):
        read_glove(tmp_path / "v.txt", {"dog"})


@pytest.mark.parametrize(("name", "pack", "ending"), [("v.bin", bytes, b"\n"), ("v.bin.gz", gzip.compress, b"")])
def test_binary_word2vec(tmp_path, name, pack, ending):
    rows = {"The": [9, 9], "the": [0.5, -1], "king_crab": [2, 10]}
    body = b"".join(f"{word} ".encode() + np.array(row, "<f4").tobytes() + ending for word, row in rows.items())
    (tmp_path / name).write_bytes(pack(b"3 2\n" + body))
    assert vectors_for(["the", "king_crab"], tmp_path / name)[0].tolist() == [[0.5, -1], [2, 10]]
    (tmp_path / name).write_bytes(pack(b"4 2\n" + body))
    with pytest.raises(UserError, match="ends at word 4 of 4"):
        read_glove(tmp_path / name, ())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        ("v.zip", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        ("v.txt", "the 1061396\nof 593677\n", "holds no word vectors"),
        ("v.txt", "<html lang=en class=x>\n<p>Not Found here</p>\n", "holds no word vectors"),
        ("v.txt", "0.1 0.2 0.3\n0.4 0.5 0.6\n", "without their words"),
        ("v.bin", "\x16O/\x0c\0\0\0", "neither text nor binary word2vec"),
    ],
)
def test_another_file_is_not_taken_for_vectors(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read_glove(tmp_path / name, ())


def test_an_archive_of_several_files_needs_a_choice(tmp_path):
    with pytest.raises(UserError, match=r"holds a\.txt, b\.txt\. Name one"):
        read_glove(zipped(tmp_path / "v.zip", a=GLOVE, b=GLOVE), {"the"})


SENTENCES = ["Dr. Who saw a zebra & ran.", "It was 3.5 m away, he said."]
PARAGRAPH = " ".join(SENTENCES)
BNC = """<bncDoc><teiHeader><s><w>Not text</w></s></teiHeader><wtext><p>
<s><w>Dr. </w><w>Who </w><w>saw </w><mw><w>a </w><w>zebra </w></mw><c>&amp; </c><w>ran</w><c>.</c></s>
<s><w>It </w><w>was </w><w>3.5 </w><w>m </w><w>away</w><c>, </c><w>he </w><w>said</w><c>.</c></s>
</p></wtext></bncDoc>"""
CORPORA = {
    "a.txt": PARAGRAPH + "\n",
    "lines.txt": "\r\n\r\n".join(SENTENCES),
    "wiki_00": f'<doc id="1" title="Zebra">\nZebra\n\n{PARAGRAPH.replace("&", "&amp;")}\n</doc>\n',
    "wiki_01": json.dumps({"title": "Zebra", "text": PARAGRAPH.replace("zebra", '&lt;a href="Z"&gt;zebra&lt;/a&gt;')}),
    "a.jsonl": "".join(json.dumps({"text": text}) + "\n" for text in [*SENTENCES, None]),
    "wiki_02": f'<doc id="1">\nZebra\n&lt;templatestyles src="a/b.css" /&gt;\n__NOTOC__\n{PARAGRAPH}\n</doc>\n',
    "marked.txt": "".join(f"<s> {text} </s>\n" for text in SENTENCES),
    "A00.xml": BNC,
}


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress)])
@pytest.mark.parametrize("name", CORPORA)
def test_every_corpus_format(tmp_path, name, suffix, pack):
    (path := tmp_path / (name + suffix)).write_bytes(pack(CORPORA[name].encode()))
    assert list(sentences(path, Corpus(path=""))) == SENTENCES


@pytest.mark.parametrize("form", ["auto", "text", "wikiextractor"])
def test_a_raw_wikipedia_dump_is_refused(tmp_path, form):
    (path := tmp_path / "enwiki.xml-p1p9.bz2").write_bytes(bz2.compress(b'<mediawiki version="0.10">\n<page>\n'))
    with pytest.raises(UserError, match="Run WikiExtractor"):
        list(sentences(path, Corpus(path="", format=form)))


def test_parquet_by_its_column(tmp_path):
    pq.write_table(pa.table({"id": [1, 2], "body": [PARAGRAPH, None]}), path := tmp_path / "a.parquet")
    assert list(sentences(path, Corpus(path="", column="body"))) == SENTENCES
    with pytest.raises(UserError, match=r"no text column 'text'.*: body"):
        list(sentences(path, Corpus(path="")))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.xml",
            b'<!DOCTYPE b [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><bncDoc>&b;</bncDoc>',
            "declares XML entities",
        ),
        ("a.xml", b"<bncDoc>" + b"<p>" * 100_000, "limit of 200 levels"),
        ("a.xml", b"<mediawiki></mediawiki>", "root <mediawiki>"),
        ("a.txt", b"{{Short description|Animal}}\nThe zebra is a [[mammal]].", "raw wiki markup"),
        ("a.pdf", b"%PDF-1.4\n", "is a PDF"),
        ("a.csv", b"id,text\n1,A zebra ran.\n", "is a table"),
        ("a.txt.gz", gzip.compress(PARAGRAPH.encode())[:-9], "Cannot read"),
        ("a.jsonl", b'{"text": "x"}\n{"text": \n', "line 2: not valid JSON"),
    ],
    ids=range(8),
)
def test_a_broken_corpus_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(sentences(tmp_path / name, Corpus(path="")))


def write_corpus(folder, form):
    paragraphs = [f"Café number {number} opens. It {'really ' * (number % 7)}closes late." for number in range(40)]
    if form == "parquet":
        pq.write_table(pa.table({"text": paragraphs}), path := folder / "text.parquet", row_group_size=6)
        return path
    lines = {
        "jsonl": [json.dumps({"text": text}) for text in paragraphs],
        "documents": [
            line for text in paragraphs for line in ('<doc id="1">', "The title of the page", "", text, "</doc>")
        ],
    }.get(form, paragraphs)
    ending = {"windows": "\r\n", "old mac": "\r"}.get(form, "\n")
    encoding = {"windows": "cp1252", "utf-16": "utf-16"}.get(form, "utf-8")
    (path := folder / "text").write_bytes(ending.join(lines).encode(encoding))
    return path


@pytest.mark.parametrize("form", ["text", "windows", "old mac", "utf-16", "jsonl", "documents", "parquet"])
@pytest.mark.parametrize("pieces", [2, 7, 500])
def test_a_file_read_in_pieces_gives_each_sentence_once(tmp_path, form, pieces):
    path, settings = write_corpus(tmp_path, form), Corpus(path="")
    parts = [list(sentences(path, settings, piece, pieces)) for piece in range(pieces)]
    whole = list(sentences(path, settings))
    assert len(whole) == 80 and whole[0] == "Café number 0 opens."
    assert [sentence for part in parts for sentence in part] == whole
    assert max(map(len, parts)) <= 50 or form in ("old mac", "utf-16")


def test_a_fault_in_a_later_piece_is_reported_with_its_line_in_the_file(tmp_path):
    path = write_corpus(tmp_path, "jsonl")
    path.write_text(path.read_text() + '\n{"text": \n')
    with pytest.raises(UserError, match="line 41: not valid JSON"):
        list(sentences(path, Corpus(path=""), 3, 4))
